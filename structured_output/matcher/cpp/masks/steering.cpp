#include "masks/steering.h"

#include "masks/interior.h"
#include "masks/walk.h"

namespace matcher {
namespace {

// A case gets at least this much, and enough to search for an ending as long as the carried one.
constexpr int64_t kLeastFuel = 10'000;
constexpr int64_t kFuelForAByte = 400;
// Only a group's example is tested. Another of its tokens may spell the very value that the ending
// makes up later, which then takes a little more to differ.
constexpr Cost kInventionMargin = 2;
constexpr Cost kUnfinishedWordMargin = 4;
constexpr uint32_t kManyWords = 2000;
// No other key of the cache starts with this.
constexpr uint64_t kKindOfSteeredKey = UINT64_MAX - 3;

// Whether a string can always go on, so that only its end can make it a repeat.
bool is_open_ended(const Candidate& each) {
  return each.is_free() && each.lexeme->longest == kNoLimit;
}

bool is_a_long_list(const Candidate& each) { return each.end - each.first > kManyWords; }

// Whether the string could still equal an earlier one after `text`. It errs towards true.
bool follows_a_rival(const Reading& reading, std::string_view text) {
  const Memory::Node* rivals = reading.rivals;
  if (reading.lexer.spelling.is_partial()) return true;
  for (const char each : text) {
    const auto byte = static_cast<uint8_t>(each);
    if (reading.lexer.may_end_at(byte) || byte == '\\' || byte >= 0x80) break;
    const Memory::Node* rival = Memory::find(rivals, byte);
    if (rival == nullptr) return false;
    rivals = rival->next;
  }
  return true;
}

}  // namespace

// Finds the tokens that stay inside a string and are not like the rest of their group: those that
// go on with one of its words, or with an earlier string.
class Steering::Guide : public Visitor {
 public:
  Guide(Steering& steering, const Reading& start, bool wants_all)
      : steering_(steering), start_(start), wants_all_(wants_all) {}

  static ByteSet bytes_to_try(const Reading& reading) {
    return reading.may_repeat ? possible_bytes(reading) : word_bytes(reading);
  }

  // In a loop a string can always go on, so there it cannot be led into a dead end.
  [[nodiscard]] Cover cover(const Reading& reading) const {
    if (wants_all_) return {};
    Cover cover = cover_of(reading, [](const Expression& state) {
      return state.run().loops_at_once ? &state.run() : nullptr;
    });
    cover.is_uniform = false;  // Its characters differ in which earlier strings they follow.
    return cover.length > Length::kLongest ? cover : Cover{};
  }

  static bool skips(Readings before, const Trie::Node& node) {
    const Reading& reading = before[0];
    if (!reading.is_in_string() || reading.has_left_lexeme) return true;
    if (reading.lexer.spelling.is_partial()) return false;
    const auto byte = static_cast<char>(node.byte);
    return reading.lexer.must_end_at(node.byte) ||
           (!reading.lexer.has_words() && !follows_a_rival(reading, {&byte, 1}));
  }

  bool visit(Readings after, const Trie::Node& node) {
    if (!after[0].may_repeat && !(wants_all_ && after[0].lexer.has_words())) return false;
    for (const Token token : steering_.context_.vocabulary->trie().own_tokens(node)) {
      steering_.consider(start_, after, token);
    }
    return true;
  }

 private:
  Steering& steering_;
  const Reading& start_;
  bool wants_all_;
};

Steering::Steering(const Context& context, const Program& program, Terms terms)
    : context_(context),
      terms_(std::move(terms)),
      shared_(context, program, Scratch::of_this_thread(), terms_.measure),
      machine_(program, context.vocabulary->reach(), Machine::Mode::kTrial,
               Scratch::of_this_thread(), shared_.machine().arena()) {
  machine_.counts_savings = shared_.machine().counts_savings;
}

MaskPtr Steering::mask_of(const Reading& reading) {
  const EntryPtr entry = shared_.entry_of(reading);
  is_undecided_ = is_undecided_ || entry->is_undecided;
  if (reading.phase == Phase::kFree) return entry->mask;
  const Cost margin = Speller::margin_for(terms_.bad_words);
  if (terms_.room && add(machine_.base_of_rise(reading), entry->rise + margin) > *terms_.room)
    return within_the_budget(reading, *entry);
  if (!reading.needs_search() && !reading.may_repeat && entry->risky.empty()) return entry->mask;
  const EntryPtr steered = without_dead_ends(reading, *entry);
  if (terms_.room && steered->rise > *terms_.room) return within_the_budget(reading, *entry);
  is_undecided_ = is_undecided_ || steered->is_undecided;
  return steered->mask;
}

// Its `rise` is the most tokens that an ending takes after any token that was in doubt.
EntryPtr Steering::without_dead_ends(const Reading& reading, const Entry& entry) {
  is_tight_ = false;
  roomy_finder_.reset();
  // Under checks every step needs many searches, and other requests will make the same ones.
  if (!reading.needs_search() || reading.frame->duties.is_compared || terms_.bad_words != nullptr)
    return std::make_shared<const Entry>(steer(reading, entry));
  Hash key = Hash().add(kKindOfSteeredKey).add(context_.key).add(machine_.program().id);
  key.add(machine_.mask_key(reading)).add(reading.memory.digest).add(hash_of(reading.lexer.text));
  key.add(terms_.carried == nullptr ? 0 : terms_.carried->hash)
      .add(machine_.counts_savings ? 1 : 0);
  EntryPtr steered = context_.cache->find(key);
  if (!steered)
    context_.cache->insert(key, steered = std::make_shared<const Entry>(steer(reading, entry)));
  return steered;
}

MaskPtr Steering::within_the_budget(const Reading& reading, const Entry& entry) {
  is_tight_ = true;
  // Most endings join this one after a few bytes.
  Fuel fuel{kMaskFuel};
  own_ending_ = shorter(own_ending_, finder().find(machine_, reading, EndingFinder::kWhole, fuel));
  const Entry steered = steer(reading, entry);
  is_undecided_ = is_undecided_ || steered.is_undecided;
  return steered.mask;
}

EndingFinder& Steering::finder() {
  std::unique_ptr<EndingFinder>& finder = is_tight_ ? tight_finder_ : roomy_finder_;
  if (!finder) {
    finder = std::make_unique<EndingFinder>(terms_.speller());
    finder->learn(terms_.carried);
  }
  return *finder;
}

Entry Steering::steer(const Reading& reading, const Entry& entry) {
  const ArenaScope scope(machine_.arena());
  const bool wants_all = is_tight_ || reading.needs_search();
  cases_.clear();
  case_numbers_.clear();
  decided_.clear();
  longest_ending_ = 0;
  wants_all ? consider_all(reading, entry) : consider_risky(reading, entry);
  fuel_ = kMaskFuel;
  judge_cases();
  if (needs_a_guide(reading, wants_all)) {
    Guide guide(*this, reading, wants_all);
    Reading start = reading;
    start.has_left_lexeme = false;
    walk(machine_, context_, context_.vocabulary->trie(), start, guide);
    judge_cases();
  }
  return apply_verdicts(entry.mask);
}

bool Steering::needs_a_guide(const Reading& reading, bool wants_all) const {
  if (!reading.is_in_string()) return false;
  if (!wants_all)
    return reading.may_repeat && std::ranges::none_of(reading.lexer.candidates, is_open_ended);
  if (plain_.lexer.candidates.empty() || !(reading.may_repeat || reading.lexer.has_words()))
    return false;
  // In free text, one more character makes any string differ from every word and earlier string. So
  // if all groups are allowed, so are the exceptions.
  const auto is_fine = [](const Case& each) {
    return each.group == nullptr || each.verdict == Verdict::kAllowed;
  };
  return !std::ranges::all_of(plain_.lexer.candidates, is_open_ended) ||
         !std::ranges::all_of(cases_, is_fine);
}

void Steering::consider_all(const Reading& reading, const Entry& entry) {
  Mask singles = *entry.mask;
  plain_ = without_words(reading, machine_.arena());
  if (reading.phase == Phase::kText ||
      (reading.is_in_string() && !plain_.lexer.candidates.empty())) {
    // The groups assume that the string already differs from every word and every earlier string.
    plain_.is_novel = plain_.is_novel || (plain_.may_repeat && plain_.frame->duties.is_compared);
    plain_.may_repeat = false;
    const bool invents = plain_.frame != nullptr &&
                         (plain_.frame->duties.must_invent || plain_.frame->duties.must_repeat);
    // A token for which that is not so may need one more character.
    const Cost margin = (invents ? kInventionMargin : 0) +
                        (reading.may_repeat || reading.lexer.has_words() ? 1 : 0);
    groups_ = groups_of(context_, shared_.machine(), plain_);
    for (const Group& group : groups_->groups) {
      cases_.push_back({&plain_, group.example, margin + group.spread, &group, {}});
    }
    singles.ban(*groups_->mask);
  }
  if (is_tight_ && terms_.bad_words != nullptr) {
    for (const Token token : terms_.bad_words->unfinished())
      singles.set(token, entry.mask->allows(token));
  }
  // Common tokens have low ids, and so get fuel first. But a long list of words is read far quicker
  // in the order of the tokens' texts.
  if (std::ranges::any_of(reading.lexer.candidates, is_a_long_list)) {
    for (const Token token : context_.vocabulary->trie().tokens()) {
      if (singles.allows(token)) consider(reading, token);
      singles.ban(token);
    }
  }
  singles.all_of([&](Token token) {
    consider(reading, token);
    return true;
  });
}

void Steering::consider_risky(const Reading& reading, const Entry& entry) {
  for (const Token token : entry.risky) consider(reading, token);
  for (const Token token : entry.closers) {
    if (follows_a_rival(reading, context_.vocabulary->text(token))) consider(reading, token);
  }
}

void Steering::consider(const Reading& from, Token token) {
  const ArenaScope scope(machine_.arena());
  readings_.assign(1, from);
  machine_.step_token(readings_, token, context_.vocabulary->text(token));
  consider(from, readings_, token);
}

void Steering::consider(const Reading& from, std::span<const Reading> after, Token token) {
  if (context_.is_stop(token)) return;
  const bool is_unfinished =
      is_tight_ && terms_.bad_words != nullptr && terms_.bad_words->unfinished().contains(token);
  const Cost margin = is_unfinished ? kUnfinishedWordMargin : 0;
  if (after.empty() ||
      std::ranges::any_of(after, [&](auto& each) { return is_plainly_fine(each, margin); })) {
    decided_.emplace_back(token, !after.empty());
    return;
  }
  Hash key = Hash().add(static_cast<uint64_t>(margin));
  for (const Reading& reading : after) key.add(machine_.ending_key(reading));
  const auto [number, is_new] = case_numbers_.try_emplace(key, cases_.size());
  if (is_new) cases_.push_back({&from, token, margin, nullptr, {}});
  cases_[number->second].tokens.push_back(token);
}

bool Steering::is_plainly_fine(const Reading& reading, Cost margin) {
  if (!is_tight_ && !Machine::needs_proof(reading)) return true;
  if (machine_.is_in_doubt(reading)) return false;
  const Cost tokens = add(machine_.bound(reading), margin + Speller::margin_for(terms_.bad_words));
  if (tokens > (is_tight_ ? terms_.room.value_or(kHuge) : kHuge)) return false;
  longest_ending_ = std::max(longest_ending_, tokens);
  return true;
}

Steering::Verdict Steering::judge(const Reading& reading, Cost margin, Fuel& fuel) {
  const Cost cost = machine_.cost(reading);
  if (cost >= kDead) return Verdict::kDead;
  const Cost room = is_tight_ ? terms_.room.value_or(kHuge) - margin : kHuge;
  if (room < 0 || cost / context_.vocabulary->reach() > room) return Verdict::kTooLong;
  const Ending* ending = finder().find(machine_, reading, room, fuel);
  if (ending == nullptr) return fuel.is_spent() ? Verdict::kUnknown : Verdict::kDead;
  longest_ending_ = std::max(longest_ending_, ending->tokens + margin);
  return ending->tokens <= room ? Verdict::kAllowed : Verdict::kTooLong;
}

Steering::Verdict Steering::judge(const Case& each, Fuel& fuel) {
  const ArenaScope scope(machine_.arena());
  readings_.assign(1, *each.from);
  machine_.step_token(readings_, each.example, context_.vocabulary->text(each.example));
  Verdict verdict = Verdict::kDead;
  for (const Reading& reading : readings_) {
    const Verdict own = judge(reading, each.margin, fuel);
    if (own == Verdict::kAllowed) return own;
    verdict = std::max(verdict, own);
  }
  return verdict;
}

// In rounds, so that a few hopeless cases cannot use up the fuel that the easy ones need.
void Steering::judge_cases() {
  auto open = std::ranges::count(cases_, Verdict::kUnknown, &Case::verdict);
  const int64_t known = terms_.carried == nullptr ? 0 : terms_.carried->bytes;
  const int64_t least = std::clamp(known * kFuelForAByte, kLeastFuel, kMaskFuel / 8);
  for (int64_t share = 0; open > 0;) {
    const int64_t next_share = std::max(least, fuel_ / (open + 1));
    if (next_share < 2 * share || (share > 0 && fuel_ <= 0)) break;
    share = next_share;
    for (Case& each : cases_) {
      if (each.verdict != Verdict::kUnknown) continue;
      // With no fuel, a case whose ending is known is still decided.
      Fuel fuel{fuel_ > 0 ? share : 0};
      const int64_t given = fuel.left;
      each.verdict = judge(each, fuel);
      fuel_ -= given - fuel.left;
      open -= each.verdict == Verdict::kUnknown ? 0 : 1;
    }
  }
}

Entry Steering::apply_verdicts(const MaskPtr& shared) {
  Entry steered{.mask = shared, .rise = longest_ending_};
  const auto is_allowed = [](const Case& each) { return each.verdict == Verdict::kAllowed; };
  if (std::ranges::all_of(cases_, is_allowed) &&
      std::ranges::all_of(decided_, &std::pair<Token, bool>::second)) {
    return steered;
  }
  Mask mask = *shared;
  // The groups come first, and single tokens override them.
  for (const Case& each : cases_) {
    for (const Token token : each.tokens) mask.set(token, is_allowed(each));
    if (each.group != nullptr && !is_allowed(each)) {
      each.group->mask ? mask.ban(*each.group->mask) : mask.ban(each.group->tokens);
    }
    is_forced_ = is_forced_ || each.verdict == Verdict::kTooLong ||
                 (is_tight_ && each.verdict == Verdict::kUnknown);
    steered.is_undecided = steered.is_undecided || each.verdict == Verdict::kUnknown;
  }
  for (const auto& [token, allowed] : decided_) mask.set(token, allowed);
  for (const Token stop : context_.stops) mask.set(stop, shared->allows(stop));
  mask.keep_only(*shared);
  steered.mask = context_.cache->share(mask);
  return steered;
}

}  // namespace matcher
