#include "masks/shortest.h"

#include "masks/interior.h"
#include "masks/shared_masks.h"

namespace matcher {
namespace {

constexpr int64_t kShortestFuel = 50'000'000;
// A search with bad words is made for one request, and is not cached.
constexpr int64_t kFuelWithBadWords = 5'000'000;
// An output of more bytes than this is not written out.
constexpr Cost kLongestWritten = 1U << 19U;
constexpr size_t kMaxGreedyTokens = 32;

// The allowed tokens, with one standing for each group.
std::vector<Token> different_tokens(const Context& context, SharedMasks& shared,
                                    const Reading& reading) {
  const MaskPtr allowed = shared.entry_of(reading)->mask;
  Mask singles = *allowed;
  if (reading.phase == Phase::kText || (reading.is_in_string() && !reading.lexer.has_words())) {
    const EntryPtr groups = groups_of(context, shared.machine(), reading);
    singles.ban(*groups->mask);
    for (const Group& group : groups->groups)
      singles.set(group.example, allowed->allows(group.example));
  }
  singles.ban(context.stops);
  std::vector<Token> tokens;
  singles.all_of([&](Token token) {
    tokens.push_back(token);
    return true;
  });
  return tokens;
}

}  // namespace

Shortest shortest_output(const Context& context, const Program& program, const BadWords* bad_words,
                         bool is_thorough) {
  const Vocabulary& vocabulary = *context.vocabulary;
  Scratch& scratch = Scratch::of_this_thread();
  Arena arena;
  Machine machine(program, vocabulary.reach(), Machine::Mode::kCommit, scratch, arena);
  SharedMasks shared(context, program, scratch, Measure::kNothing);
  const Speller speller(vocabulary, context.stops, bad_words);
  EndingFinder finder(speller);
  Reading reading = machine.start();
  Shortest best{.count = machine.bound(reading)};
  if (best.count > kLongestWritten) return best;
  Fuel fuel{bad_words == nullptr ? kShortestFuel : kFuelWithBadWords};
  std::vector<Token> taken;
  std::vector<Reading> after;
  const auto reading_after = [&](Token token) -> std::optional<Reading> {
    after.assign(1, reading);
    if (!machine.step_token(after, token, vocabulary.text(token))) return std::nullopt;
    return std::ranges::min(after, {}, [&](const Reading& each) { return machine.cost(each); });
  };
  for (bool is_written = false;;) {
    const Ending* ending = finder.find(machine, reading, EndingFinder::kWhole, fuel);
    if (ending == nullptr || ending->tokens >= Ending::kUnspellable) return best;
    const auto count = static_cast<Cost>(taken.size() + ending->tokens);
    if (!is_written || count < best.count) {
      best = {count, taken};
      std::ranges::copy(ending->spelled(), std::back_inserter(best.tokens));
      is_written = true;
    }
    if (!is_thorough || bad_words != nullptr || ending->tokens <= 1 ||
        taken.size() == kMaxGreedyTokens) {
      return best;
    }
    const ArenaScope scope(scratch.arena);
    machine.hash_frames(reading.frame);
    const auto cost_after = [&](Token token) {
      const ArenaScope trial(arena);
      const std::optional<Reading> next = reading_after(token);
      return next ? machine.cost(*next) : kDead;
    };
    std::pair<Cost, Token> cheapest{cost_after(ending->token), ending->token};
    for (const Token token : different_tokens(context, shared, reading)) {
      if (const Cost cost = cost_after(token); cost < cheapest.first) cheapest = {cost, token};
    }
    const std::optional<Reading> next = reading_after(cheapest.second);
    if (!next) return best;
    taken.push_back(cheapest.second);
    reading = *next;
  }
}

}  // namespace matcher
