// A request's mask at one point.
#include "masks/steering.h"
#include "request/request.h"

namespace matcher {
namespace {

template <class Change>
MaskPtr changed(const MaskPtr& mask, Change change) {
  auto copy = std::make_shared<Mask>(*mask);
  change(*copy);
  return *copy == *mask ? mask : copy;
}

}  // namespace

// Most masks are cached and final. Looking now, while the state is in the processor's cache, leaves
// the batch nothing to do but copy.
void Request::look_up_view() {
  const Point& current = point();
  if (!is_plain_ || current.readings.size() != 1 || current.gap > 0 || current.may_open()) return;
  SharedMasks shared(*context_, *program_, Scratch::of_this_thread(), measure());
  Shortcut found = shared.shortcut_to(current.readings[0]);
  if (!found.mask || (max_tokens_ && found.ceiling > Cost{*max_tokens_} - current.length - 2))
    return;
  view_ = {.point = &current, .history = current.history, .mask = std::move(found.mask)};
}

// NOLINTNEXTLINE(misc-no-recursion): thinking calls on the answer, but never the other way.
const Request::View& Request::view_at(const Point& point) {
  if (view_.is_of(point)) return view_;
  View view{.point = &point, .history = point.history, .gap = point.gap};
  try {
    point.is_thinking() ? view_thinking(point, view) : view_answer(point, view);
    if (point.may_open() && !view.has_error()) allow_the_opening(point, view);
    if (point.gap > 0 && !view.has_error()) allow_a_gap(point, view);
  } catch (const LimitError& error) {
    view.rare().error = error.what();
    fail(point, view.rarities->error);
  }
  view_ = std::move(view);
  return view_;
}

void Request::allow_the_opening(const Point& point, View& view) const {
  view.mask = changed(view.mask, [&](Mask& copy) {
    for (const Opening::Edge& edge : settings_->opening->edges(point.opening)) {
      if (copy.allows(edge.token) || !leaves_room_to_think(point, edge)) continue;
      copy.allow(edge.token);
      view.rare().outside.push_back(edge.token);
    }
  });
}

// A line break that the answer can start with belongs to the answer.
void Request::allow_a_gap(const Point& point, View& view) const {
  const MaskPtr usable = without_bad_words(point, context_->no_stops);
  std::vector<Token>& gap = view.rare().outside;
  for (const Token token : settings_->marker->line_breaks()) {
    const bool fits = context_->vocabulary->text(token).size() <= point.gap;
    if (fits && usable->allows(token) && !view.mask->allows(token)) gap.push_back(token);
  }
  view.mask = changed(view.mask, [&](Mask& copy) {
    for (const Token token : gap) copy.allow(token);
  });
}

MaskPtr Request::without_bad_words(const Point& point, MaskPtr mask) const {
  if (!settings_->bad_words) return mask;
  std::vector<Token> banned;
  for_each_banned(point, [&](Token token) {
    if (mask->allows(token)) banned.push_back(token);
  });
  return banned.empty() ? mask : changed(mask, [&](Mask& copy) { copy.ban(banned); });
}

// NOLINTNEXTLINE(misc-no-recursion): thinking calls on the answer, but never the other way.
void Request::view_thinking(const Point& point, View& view) {
  if (const auto forced = forced_marker(point); !forced.empty() || point.may_open()) {
    auto only = std::make_shared<Mask>(context_->vocabulary->words());
    if (!forced.empty()) only->allow(forced[0]);
    view.mask = only;
    return;
  }
  std::vector<Token> banned;
  for (const Token token : settings_->marker->overshoots(point.marker)) {
    const ArenaScope scope(arena_);
    if (advance_thinking(point, token, arena_) == nullptr) banned.push_back(token);
  }
  view.mask = without_bad_words(point, context_->no_stops);
  if (!banned.empty()) view.mask = changed(view.mask, [&](Mask& copy) { copy.ban(banned); });
}

void Request::view_answer(const Point& point, View& view) {
  const Settings& settings = *settings_;
  const Cost room = settings.max_tokens ? Cost{*settings.max_tokens} - point.length - 2 : kHuge;
  const bool is_last = room < 0;
  Steering steering(*context_, *settings.program,
                    {.room = settings.max_tokens && !is_last ? std::optional(room) : std::nullopt,
                     .measure = measure(),
                     .bad_words = settings.bad_words.get(),
                     .carried = point.ending,
                     .speller = [this]() -> const Speller& { return speller(); }});
  MaskPtr mask = steering.mask_of(point.readings[0]);
  for (const Reading& reading : point.readings.subspan(1)) {
    mask = changed(mask, [&](Mask& copy) { copy.allow(*steering.mask_of(reading)); });
  }
  view.is_forced = steering.is_forced();
  const bool had_tokens = !settings.bad_words || !mask->is_empty();
  mask = without_bad_words(point, mask);

  if (steering.is_undecided()) note_undecided(point);
  if (auto finder = steering.take_finder()) view.rare().finder = std::move(finder);
  // A search may miss the ending that allowed the last token, so its next token is always allowed.
  const Ending* ending = is_last ? nullptr : way_out(point, steering.own_ending(), *mask, view);
  if (ending != nullptr && !mask->allows(ending->token))
    mask = changed(mask, [&](Mask& copy) { copy.allow(ending->token); });
  if (ending != nullptr && ending != point.ending) view.rare().ending = ending;
  if (follower_) mask = changed(mask, [&](Mask& copy) { copy.keep_only(*follower_mask(point)); });
  view.mask =
      is_last ? changed(mask, [&](Mask& copy) { copy.keep_only(*context_->only_stops); }) : mask;
  view.is_forced = view.is_forced || view.mask != mask;
  if (!view.mask->is_empty()) return;
  const std::string length = std::to_string(point.length);
  if (is_last) {
    view.rare().error =
        "the output is not complete after max_tokens=" + std::to_string(*settings.max_tokens);
  } else if (settings.bad_words && had_tokens) {
    view.rare().error = "bad_words ban every token that could follow the first " + length;
  } else {
    view.rare().error = "no token can continue the output after " + length + " tokens";
  }
}

// The backend's mask is cached by this matcher's state. That is sound because the backend allows a
// superset of what this matcher does, and the two masks are intersected.
Hash Request::follower_key(const Point& point) {
  Machine own = machine(arena_);
  Hash key = Hash(context_->key).add(settings_->program->id);
  for (const Reading& reading : point.readings) key.add(own.mask_key(reading));
  return key;
}

std::optional<Follower::Question> Request::question_at(const Point& point) {
  if (!follower_ || has_failed() || point.is_thinking() || point.has_stopped) return std::nullopt;
  if (answer_ && answer_->first == point.history) return std::nullopt;
  if (const EntryPtr known = context_->cache->find(follower_key(point))) {
    answer_ = {point.history, {known->mask, {}}};
    return std::nullopt;
  }
  return follower_->move_to(point);
}

void Request::take_answer(const Point& point, Follower::Answer answer) {
  if (answer.mask && answer.mask->words().size() != context_->vocabulary->words()) {
    answer = {nullptr, "the backend gave a row of the wrong width"};
  } else if (!answer.mask) {
    follower_->restart();
  } else {
    answer.mask = context_->cache->share(*answer.mask);
    context_->cache->insert(follower_key(point),
                            std::make_shared<const Entry>(Entry{.mask = answer.mask}));
  }
  answer_ = {point.history, std::move(answer)};
}

MaskPtr Request::follower_mask(const Point& point) {
  if (const auto question = question_at(point))
    take_answer(point, follower_->ask({&*question, 1}).at(0));
  if (!answer_ || !answer_->second.mask) throw LimitError(answer_ ? answer_->second.error : error_);
  return answer_->second.mask;
}

}  // namespace matcher
