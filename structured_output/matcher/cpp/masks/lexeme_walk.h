// A quicker walk, over the tokens that stay inside one string or one stretch of text.
//
// It meets few different states, and most of them thousands of times. So it numbers them, and asks
// the machine for each transition only once.
#pragma once

#include <unordered_map>

#include "machine/machine.h"
#include "machine/moves.h"
#include "masks/cover.h"

namespace matcher {

class LexemeWalk {
 public:
  struct State {
    Thread thread;
    // In text: a document may start here, so what follows is not this walk's business.
    bool has_calls = false;
    // Where its transitions are in the table, and the byte of the first.
    uint32_t transitions = 0;
    uint32_t first_byte = 0;
    uint32_t last_byte = UINT8_MAX;
    std::optional<Cover> cover;
    // For the visitor's own use.
    uint32_t tag = kNoLimit;
  };

  // `start` has no words. Its candidates are numbered, as their owners, so that a visitor can tell
  // which of them a state has left.
  LexemeWalk(Machine& machine, const Vocabulary& vocabulary, const Thread& start)
      : machine_(machine), vocabulary_(vocabulary), scope_(machine.arena()) {
    Thread first = start;
    const std::span candidates = machine.arena().copy(start.lexer.candidates);
    for (uint32_t index = 0; index < candidates.size(); ++index) candidates[index].owner = index;
    first.lexer.candidates = candidates;
    first.lexer.keeps_text = first.may_repeat = false;
    number_of(first);
  }

  [[nodiscard]] const std::vector<State>& states() const { return states_; }

  // The visitor has four methods:
  //   cover(thread): what may be taken at once from there.
  //   covered(state, node): a subtree was, from that state.
  //   tokens(state, tokens): these tokens lead to that state.
  //   exit(state, node, depth): in a string, `node` is the closing quote after that state; in text,
  //     it leads to a state with calls. `depth` bytes come before it.
  template <class Concrete>
  void run(Concrete& visitor) {
    const Trie& trie = vocabulary_.trie();
    std::vector<Level> levels{level_of(trie.nodes()[0], 0, visitor)};
    while (!levels.empty()) {
      Level& level = levels.back();
      if (level.next == level.end) {
        levels.pop_back();
        continue;
      }
      const Trie::Node& node = *level.next++;
      if (node.byte < level.first_byte || node.byte > level.last_byte) continue;
      const uint32_t slot = level.transitions + node.byte - level.first_byte;
      if (table_[slot] == kRejected) continue;
      if (level.has_cover && states_[level.state].cover->holds(vocabulary_.summary(node))) {
        visitor.covered(states_[level.state], node);
        continue;
      }
      if (table_[slot] == kUnknown) {
        const uint32_t found = follow(level.state, node.byte);
        table_[slot] = found;
      }
      const uint32_t next = table_[slot];
      if (next == kCloses) visitor.exit(states_[level.state], node, levels.size() - 1);
      if (next >= kCloses) continue;
      if (node.has_tokens) visitor.tokens(states_[next], trie.own_tokens(node));
      if (node.children == 0) continue;
      if (states_[next].has_calls) {
        visitor.exit(states_[next], node, levels.size() - 1);
      } else {
        levels.push_back(level_of(node, next, visitor));
      }
    }
  }

 private:
  static constexpr uint32_t kUnknown = UINT32_MAX;
  static constexpr uint32_t kRejected = UINT32_MAX - 1;
  static constexpr uint32_t kCloses = UINT32_MAX - 2;
  // A smaller subtree is quicker to walk than a cover is to work out.
  static constexpr uint32_t kTokensWorthACover = 128;

  struct Level {
    const Trie::Node* next;
    const Trie::Node* end;
    uint32_t state;
    uint32_t transitions;
    uint8_t first_byte;
    uint8_t last_byte;
    bool has_cover;
  };

  template <class Concrete>
  Level level_of(const Trie::Node& node, uint32_t number, Concrete& visitor) {
    State& state = states_[number];
    if (!state.cover && node.end - node.begin > kTokensWorthACover)
      state.cover = visitor.cover(state.thread);
    const auto children = vocabulary_.trie().children(node);
    return {children.data(),
            children.data() + children.size(),
            number,
            state.transitions,
            static_cast<uint8_t>(state.first_byte),
            static_cast<uint8_t>(state.last_byte),
            state.cover && state.cover->length > 0};
  }

  uint32_t follow(uint32_t number, uint8_t byte) {
    const Thread& from = states_[number].thread;
    if (from.is_in_string() && byte == from.closer() && !from.lexer.spelling.is_partial())
      return kCloses;
    threads_.assign(1, from);
    machine_.step(threads_, 0, 1, byte);
    return threads_.size() == 1 ? kRejected : number_of(threads_[1]);
  }

  uint32_t number_of(const Thread& thread) {
    const auto [entry, is_new] =
        numbers_.try_emplace(machine_.local_key(thread), static_cast<uint32_t>(states_.size()));
    if (!is_new) return entry->second;
    const Spelling& spelling = thread.lexer.spelling;
    State state{.thread = thread, .transitions = static_cast<uint32_t>(table_.size())};
    state.has_calls = thread.phase == Phase::kText && !spelling.is_partial() &&
                      !thread.text->edges().calls.empty();
    if (spelling.is_partial() && !spelling.is_escape()) {
      state.first_byte = 0x80;
      state.last_byte = 0xBF;
    }
    // Most bytes can be ruled out without a step.
    const ByteSet possible = possible_bytes(thread);
    table_.resize(table_.size() + state.last_byte - state.first_byte + 1, kRejected);
    possible.for_each(
        [&](uint32_t byte) { table_[state.transitions + byte - state.first_byte] = kUnknown; });
    states_.push_back(state);
    return entry->second;
  }

  Machine& machine_;
  const Vocabulary& vocabulary_;
  ArenaScope scope_;
  std::vector<State> states_;
  std::vector<uint32_t> table_;
  std::unordered_map<Hash, uint32_t, HashHasher> numbers_;
  std::vector<Thread> threads_;
};

}  // namespace matcher
