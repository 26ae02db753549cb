// What one walk over the vocabulary found. It holds for every request in the same state.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "vocabulary/mask.h"
#include "vocabulary/trie.h"

namespace matcher {

// Tokens that close a string, such as `a",` and `b"}`, and whose text before the quote completes
// the same candidates. Only the rest of each depends on what surrounds the string.
struct Exit {
  // The text before the quote, from any one of the tokens.
  std::string example;
  // The tokens, by their text from the quote on.
  Trie endings;
};

// Tokens after which an output can be finished in the same way.
struct Group {
  Token example = 0;
  // How many more tokens an ending may take after the others than after the example.
  uint32_t spread = 0;
  std::vector<Token> tokens;
  // In place of `tokens`, where that is smaller.
  std::optional<Mask> mask;
};

// A node of the vocabulary's trie from which a walk must go on: the first byte of some tokens that
// a slice, or a round, did not decide.
struct FrontierNode {
  uint32_t index;
  // The length of the text before that byte, in whole characters and in bytes.
  uint32_t depth;
  uint32_t bytes;
  uint8_t byte;
  // The text ends inside a character.
  bool is_partial;
  // It has nothing but word characters.
  bool is_a_word;
  // The byte may start one of `kOddCases`.
  bool may_be_an_odd_case;
};

struct Entry {
  MaskPtr mask;
  // No allowed token raises the cost of finishing by more than this. It is measured only for
  // requests with a budget.
  Cost rise = 0;
  // Allowed tokens that a request must test for itself. `closers` end the current key, and are
  // banned only if it repeats an earlier one. `risky` are all others that could repeat something or
  // lead to a dead end.
  std::vector<Token> closers;
  std::vector<Token> risky;
  // How many frames the walk read.
  uint32_t frames = 0;

  // The mask is not empty, and is the same for every request whose budget does not bind.
  bool is_final = false;
  // It may ban a valid token, since readings were dropped or a search gave up.
  bool is_undecided = false;

  // The cache also holds intermediate results. `interior_of` sets `exits`, `groups_of` sets
  // `groups`, and `slice_of` sets `frontier`. A round of a `Horizon` puts in `frontier` the
  // subtrees that it leaves to the next round.
  std::vector<Exit> exits;
  std::vector<Group> groups;
  std::vector<FrontierNode> frontier;
  uint32_t frontier_depth = 0;

  // The entry's size, without `mask`, which entries share.
  [[nodiscard]] size_t bytes() const {
    size_t total = sizeof(Entry) + (closers.capacity() + risky.capacity()) * sizeof(Token);
    total += frontier.capacity() * sizeof(FrontierNode);
    for (const Exit& exit : exits) total += sizeof(Exit) + exit.endings.bytes();
    for (const Group& group : groups) {
      total += sizeof(Group) + group.tokens.capacity() * sizeof(Token);
      total += group.mask ? group.mask->bytes() : 0;
    }
    return total;
  }
};

using EntryPtr = std::shared_ptr<const Entry>;

}  // namespace matcher
