// A quicker walk, over the tokens that stay inside one string or one stretch of text.
//
// It meets few different states, and most of them thousands of times. So it numbers them, and asks
// the machine for each transition only once.
#pragma once

#include <unordered_map>

#include "machine/machine.h"
#include "machine/moves.h"
#include "masks/slices.h"
#include "support/local_memory.h"

namespace matcher {

class LexemeWalk {
 public:
  struct State {
    Reading reading;
    // In text: a document may start here, so the visitor must hand the subtree to the general
    // `Walk`.
    bool has_calls = false;
    // The bytes that have not been ruled out. Most can be without a step.
    ByteSet bytes;
    // Where the table has its transition for byte 0, or would have.
    int64_t transitions = 0;
    std::optional<Cover> cover;
    // For the visitor's own use.
    uint32_t tag = kNoLimit;
  };

  // `start` must have no candidates that are lists of words. Each candidate's `owner` is replaced
  // by its index, so that a visitor can tell which of them are still alive in a state.
  LexemeWalk(Machine& machine, const Context& context, const Reading& start)
      : machine_(machine),
        context_(context),
        vocabulary_(*context.vocabulary),
        scope_(machine.arena()),
        holds_closers_(start.is_in_string() && !start.lexer.form->closers_are_final),
        can_pass_over_text_(start.text.parse == nullptr || machine.program().documents.empty()) {
    Reading first = start;
    const std::span candidates = machine.arena().copy(start.lexer.candidates);
    for (uint32_t index = 0; index < candidates.size(); ++index) candidates[index].owner = index;
    first.lexer.candidates = candidates;
    first.lexer.keeps_text = first.may_repeat = false;
    levels_.reserve(kUsualLevels);
    states_.reserve(kUsualStates);
    table_.reserve(kUsualStates * 128);
    number_of(first);
  }

  [[nodiscard]] std::span<const State> states() const { return states_; }

  // The visitor has these methods:
  //   cover(reading): what may be taken at once from there.
  //   covered(state, node): a subtree was, from that state.
  //   sliced(mask): the same for the tokens of a slice, if it `kTakesSlices`.
  //   tokens(state, tokens): these tokens lead to that state.
  //   exit(state, node, depth): in a string, `node` may close it after that state; in text, it
  //     leads to a state with calls. `depth` bytes come before it.
  // Where a string can also hold such a byte, the walk goes on only if the visitor
  // `kPassesClosers`.
  template <class Concrete>
  void run(Concrete& visitor) {
    descend(vocabulary_.trie().nodes()[0], 0, 0, visitor);
    finish(visitor);
  }

  // The same for only the subtrees that an earlier walk left `undecided`.
  template <class Concrete>
  void resume(std::span<const FrontierNode> subtrees, Concrete& visitor) {
    for (const FrontierNode& next : subtrees) {
      if (next.index != 0) schedule(next, replay(0, next, 0), 0);
    }
    finish(visitor);
  }

  // The subtrees whose tokens depend on a part of a grammar's stack that the start does not have.
  std::vector<FrontierNode> undecided;

 private:
  template <class Concrete>
  void finish(Concrete& visitor) {
    while (!levels_.empty()) {
      Level& level = levels_.back();
      const std::span<const Trie::Node> rest = level.children;
      const State& state = states_[level.state];
      const auto next = std::ranges::find_if(
          rest, [&](const Trie::Node& node) { return may_take(state, node.byte); });
      if (next == rest.end()) {
        levels_.pop_back();
        continue;
      }
      level.children = {next + 1, rest.end()};
      if (state.cover && state.cover->length > 0 &&
          state.cover->holds(vocabulary_.summary(*next))) {
        visitor.covered(states_[level.state], *next);
      } else {
        visit(level.state, *next, level.depth, visitor);
      }
    }
  }

  static constexpr uint32_t kUnknown = UINT32_MAX;
  static constexpr uint32_t kRejected = UINT32_MAX - 1;
  static constexpr uint32_t kCloses = UINT32_MAX - 2;
  static constexpr size_t kUsualStates = 32;
  static constexpr size_t kUsualLevels = 512;
  // A smaller subtree is quicker to walk than a cover is to work out.
  static constexpr uint32_t kTokensWorthACover = 128;

  // Nodes that are left to visit from one state, after `depth` bytes.
  struct Level {
    std::span<const Trie::Node> children;
    uint32_t state;
    uint32_t depth;
  };

  static bool may_take(const State& state, uint32_t byte) { return state.bytes.has(byte); }

  uint32_t after(uint32_t number, uint32_t byte) {
    const auto slot = static_cast<size_t>(states_[number].transitions + byte);
    if (table_[slot] == kUnknown) {
      const uint32_t found = follow(number, static_cast<uint8_t>(byte));
      table_[slot] = found;
      if (found == kRejected) states_[number].bytes.erase(byte);
    }
    return table_[slot];
  }

  template <class Concrete>
  void visit(uint32_t number, const Trie::Node& node, uint32_t depth, Concrete& visitor) {
    const uint32_t next = after(number, node.byte);
    const bool is_shared = holds_closers_ && states_[number].reading.lexer.may_end_at(node.byte);
    if (next == kCloses || is_shared) visitor.exit(states_[number], node, depth);
    if (next >= kCloses || (is_shared && !Concrete::kPassesClosers)) return;
    if (node.has_tokens) visitor.tokens(states_[next], vocabulary_.trie().own_tokens(node));
    if (node.children == 0) return;
    if (states_[next].reading.text.is_cut()) {
      const auto index = static_cast<uint32_t>(&node - vocabulary_.trie().nodes().data());
      undecided.push_back({.index = index, .bytes = depth, .byte = node.byte});
      return;
    }
    states_[next].has_calls ? visitor.exit(states_[next], node, depth)
                            : descend(node, next, depth + 1, visitor);
  }

  template <class Concrete>
  bool wants_a_slice(const Trie::Node& node, uint32_t number, Concrete& visitor) {
    const bool is_a_parse = states_[number].reading.text.parse != nullptr;
    const uint32_t least = is_a_parse ? kTokensWorthASliceOfAParse : kTokensWorthASlice;
    if (!can_pass_over_text_ || node.end - node.begin < least) return false;
    const Cover cover = states_[number].cover.value_or(Cover{});
    if (!is_worth_a_slice(node, cover, least)) return false;
    if (is_a_parse || !may_take(states_[number], cover.example())) return true;
    // After the `<` of `<tool_call>`, a cover has no `t`, and a slice would leave every token with
    // one to be walked. One character later, the cover has all the letters again.
    const uint32_t next = after(number, cover.example());
    if (next >= kCloses || states_[next].has_calls) return true;
    if (!states_[next].cover) states_[next].cover = visitor.cover(states_[next].reading);
    const CharSet letters = CharSet::between('a', 'z');
    const CharSet later = states_[next].cover.value_or(Cover{}).characters;
    return cover.characters.covers(letters) || !later.covers(letters);
  }

  template <class Concrete>
  void descend(const Trie::Node& node, uint32_t number, uint32_t depth, Concrete& visitor) {
    const Trie& trie = vocabulary_.trie();
    if (!states_[number].cover && node.end - node.begin > kTokensWorthACover) {
      states_[number].cover = visitor.cover(states_[number].reading);
    }
    if (!Concrete::kTakesSlices || !wants_a_slice(node, number, visitor)) {
      levels_.push_back({trie.children(node), number, depth});
      return;
    }
    const Cover cover = states_[number].cover.value_or(Cover{});
    const EntryPtr slice = slice_of(context_, node, cover);
    visitor.sliced(slice->mask);
    std::vector<uint32_t> chain{number};
    while (cover.is_uniform && chain.size() <= slice->frontier_depth) {
      const uint32_t last = chain.back();
      chain.push_back(states_[last].reading.text.is_cut() ? last : after(last, cover.example()));
    }
    // Thousands of tokens are ASCII letters followed by an accented one. Most grammars allow none
    // of them, so skip them all at once.
    const Parse* parse = states_[number].reading.text.parse;
    const bool skips_wide = parse != nullptr && !parse->reaches_wide();
    const bool has_odd_cases = skips_wide && machine_.program().text->has_odd_cases();
    for (const FrontierNode& next : slice->frontier) {
      const bool is_odd = has_odd_cases && next.may_be_an_odd_case;
      if (skips_wide && next.is_a_word && next.byte >= 0x80 && !is_odd) continue;
      const bool is_chained = cover.is_uniform && !next.is_partial;
      schedule(next, is_chained ? chain[next.depth] : replay(number, next, depth), depth);
    }
  }

  // The state before the byte of `next`, from the state after the first `depth` bytes of its
  // tokens.
  uint32_t replay(uint32_t state, const FrontierNode& next, uint32_t depth) {
    const Trie& trie = vocabulary_.trie();
    const Token below = trie.tokens()[trie.nodes()[next.index].begin];
    for (const char byte : vocabulary_.text(below).substr(depth, next.bytes)) {
      if (state >= kCloses || states_[state].reading.text.is_cut()) break;
      const auto code = static_cast<uint8_t>(byte);
      state = may_take(states_[state], code) ? after(state, code) : kRejected;
    }
    return state;
  }

  void schedule(const FrontierNode& next, uint32_t state, uint32_t depth) {
    if (state >= kCloses) return;
    if (states_[state].reading.text.is_cut()) {
      undecided.push_back({.index = next.index, .bytes = depth + next.bytes, .byte = next.byte});
    } else if (may_take(states_[state], next.byte)) {
      levels_.push_back(
          {vocabulary_.trie().nodes().subspan(next.index, 1), state, depth + next.bytes});
    }
  }

  uint32_t follow(uint32_t number, uint8_t byte) {
    const Reading& from = states_[number].reading;
    if (from.is_in_string()) {
      if (Reading next = from; machine_.extend(next, byte)) return number_of(next);
      return from.lexer.may_end_at(byte) ? kCloses : kRejected;
    }
    const auto step = [&] {
      readings_.assign(1, from);
      machine_.step(readings_, 0, 1, byte);
      return readings_.size() == 1 ? kRejected : number_of(readings_[1]);
    };
    if (from.text.parse == nullptr || byte >= 0x80) return step();
    // Most letters leave the same few heads of a parse, and those decide all the rest.
    const auto [known, is_new] = by_heads_.try_emplace(from.text.parse->key_after(byte));
    return is_new ? known->second = step() : known->second;
  }

  uint32_t number_of(const Reading& reading) {
    const auto [entry, is_new] =
        numbers_.try_emplace(machine_.local_key(reading), static_cast<uint32_t>(states_.size()));
    if (!is_new) return entry->second;
    const Spelling& spelling = reading.lexer.spelling;
    State state{.reading = reading};
    state.has_calls =
        reading.phase == Phase::kText && !spelling.is_partial() && reading.text.has_documents();
    // Where the text is cut, another round goes on from here, so this walk needs no transitions.
    if (!reading.text.is_cut()) {
      state.bytes = possible_bytes(reading);
      const auto [first, end] = state.bytes.span();
      state.transitions = std::ssize(table_) - first;
      table_.resize(table_.size() + end - first, kUnknown);
    }
    states_.push_back(state);
    return entry->second;
  }

  Machine& machine_;
  const Context& context_;
  const Vocabulary& vocabulary_;
  ArenaScope scope_;
  bool holds_closers_;
  // In a grammar, a document could start anywhere in the text of a slice.
  bool can_pass_over_text_;
  LocalMemory<64U << 10U> memory_;
  std::pmr::vector<Level> levels_{&memory_};
  std::pmr::vector<State> states_{&memory_};
  std::pmr::vector<uint32_t> table_{&memory_};
  std::pmr::unordered_map<Hash, uint32_t, HashHasher> numbers_{kUsualStates, &memory_};
  std::pmr::unordered_map<Hash, uint32_t, HashHasher> by_heads_{&memory_};
  std::vector<Reading> readings_;
};

}  // namespace matcher
