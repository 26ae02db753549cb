// The ending that an output carries from token to token.
//
// Each token was allowed because some ending followed it. Keeping that ending with the point means
// that the output can always finish, and gives the searches for the next mask a path to join.
#include "request/request.h"

namespace matcher {
namespace {

// For the one search that is made when nothing else is left.
constexpr int64_t kLastResortFuel = 50'000'000;

bool has_a_token(const Ending* ending) { return ending != nullptr && ending->rest != nullptr; }

bool keeps_text(const Reading& reading) { return reading.lexer.keeps_text; }

}  // namespace

std::vector<Ending> listed_ending(std::span<const Token> tokens) {
  std::vector<Ending> nodes(tokens.size());
  for (size_t index = 0; index < tokens.size(); ++index) {
    nodes[index] = {.tokens = static_cast<uint32_t>(tokens.size() - index),
                    .token = tokens[index],
                    .rest = index + 1 < tokens.size() ? &nodes[index + 1] : Ending::empty(),
                    .is_kept = true};
  }
  return nodes;
}

const Speller& Request::speller() {
  if (!speller_) {
    speller_ = std::make_unique<Speller>(*context_->vocabulary, context_->stops,
                                         settings_->bad_words.get());
  }
  return *speller_;
}

Measure Request::measure() const {
  if (!max_tokens_) return Measure::kNothing;
  const bool has_bad_words = !is_plain_ && settings_->bad_words;
  return has_bad_words || context_->stops_have_text ? Measure::kBytes : Measure::kTokens;
}

// The tokens that may come between `point` and the stop token.
Cost Request::room_at(const Point& point) const {
  return max_tokens_ ? Cost{*max_tokens_} - point.length - 1 : kHuge;
}

Machine Request::trial_machine() const {
  Scratch& scratch = Scratch::of_this_thread();
  Machine trial(*program_, context_->vocabulary->reach(), Machine::Mode::kTrial, scratch,
                scratch.arena);
  trial.counts_savings = measure() == Measure::kTokens;
  return trial;
}

// States share an ending even if they differ in a key or an item that is already unlike all earlier
// ones. But that ending may go on to make up the very same text.
bool Request::is_sound(const Point& point, const Ending* ending) const {
  const auto may_invent = [](const Reading& reading) {
    return reading.frame != nullptr && reading.frame->duties.bits() != 0;
  };
  if (ending == point.ending || std::ranges::none_of(point.readings, may_invent)) return true;
  Machine trial = trial_machine();
  Fuel fuel{0};
  return takes_ending(trial, point.readings, ending, fuel);
}

// The ending whose first token the mask at `point` must allow: the carried one, or one that was
// `found` for that mask. If `mask` is empty and there is neither, a longer search follows.
const Ending* Request::way_out(const Point& point, const Ending* found, const Mask& mask,
                               View& view) {
  if (point.ending == nullptr && found == nullptr && !mask.is_empty()) return nullptr;
  const MaskPtr usable = without_bad_words(point, context_->free->mask);
  const Cost room = room_at(point);
  const auto if_usable = [&](const Ending* ending) {
    return has_a_token(ending) && usable->allows(ending->token) ? ending : nullptr;
  };
  const Ending* carried = if_usable(point.ending);
  if (shorter(if_usable(found), carried) == found && found != nullptr && found->tokens <= room &&
      is_sound(point, found))
    return found;
  if (carried != nullptr || !mask.is_empty()) return carried;

  EndingFinder& finder = *(view.rare().finder = std::make_unique<EndingFinder>(speller()));
  Machine trial = trial_machine();
  Ending& best = view.rarities->respelled;
  for (const Reading& reading : point.readings) {
    Fuel fuel{kLastResortFuel};
    const Ending* ending = finder.find(trial, reading, EndingFinder::kWhole, fuel);
    if (ending == nullptr || ending->next == nullptr) continue;
    const Ending own = speller().prepend(ending->symbol, ending->next, usable.get());
    if (has_a_token(&own) && (!has_a_token(&best) || own.tokens < best.tokens)) best = own;
  }
  return if_usable(&best);
}

// The ending for `next`, which follows `point` by a token that `view` allows.
const Ending* Request::carry(const Point& point, const View& view, const Point& next,
                             Arena& arena) {
  const View::Rarities* rarities = view.rarities.get();
  const EndingFinder* earlier = rarities != nullptr ? rarities->finder.get() : nullptr;
  const Ending* known =
      rarities != nullptr && rarities->ending != nullptr ? rarities->ending : point.ending;
  const bool is_needed =
      earlier != nullptr || std::ranges::any_of(next.readings, &Reading::needs_search);
  const bool follows = has_a_token(known) && known->token == next.token;
  if (follows && known->rest->is_kept) return has_a_token(known->rest) ? known->rest : nullptr;
  if (!follows && !is_needed) return nullptr;
  EndingFinder finder(speller(), earlier);
  if (follows) return finder.keep(known->rest, arena);

  Machine trial = trial_machine();
  const Cost room = room_at(next);
  const auto best_of = [&](EndingFinder& own) {
    const Ending* best = nullptr;
    for (const Reading& reading : next.readings) {
      Fuel fuel{2 * kMaskFuel};
      // A whole ending gives later masks more to join, and is quick to get where it needs no
      // search.
      const bool wants_whole = earlier != nullptr && Machine::is_routine(reading);
      best =
          shorter(best, own.find(trial, reading, wants_whole ? EndingFinder::kWhole : room, fuel));
    }
    return has_a_token(best) && best->tokens <= room ? best : nullptr;
  };
  if (earlier == nullptr) finder.learn(known);
  const Ending* ending = best_of(finder);
  if (ending == nullptr) return nullptr;
  const bool is_unchanged = ending == known && std::ranges::none_of(next.readings, keeps_text);
  if (is_unchanged || is_sound(next, ending)) return finder.keep(ending, arena);
  EndingFinder afresh(speller());
  ending = best_of(afresh);
  return ending == nullptr ? nullptr : afresh.keep(ending, arena);
}

}  // namespace matcher
