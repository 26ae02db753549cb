// What one walk over the vocabulary found. It holds for every request in the same state.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "vocabulary/mask.h"
#include "vocabulary/trie.h"

namespace matcher {

// Tokens that end a string in the same way, whatever they hold before its closing quote.
struct Exit {
  // What one of them holds before the quote.
  std::string example;
  // Each from the quote on.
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

// A node of the vocabulary's trie, whose byte comes after some text of a cover.
struct FrontierNode {
  uint32_t index;
  // The whole characters of that text.
  uint32_t depth;
  uint32_t bytes;
  uint8_t byte;
  // The text ends inside a character.
  bool is_partial;
  // It has nothing but word characters.
  bool is_a_word;
};

struct Entry {
  MaskPtr mask;
  // No allowed token raises the cost of finishing by more than this. It is measured only for
  // requests with a budget.
  Cost rise = 0;
  // The allowed tokens that one request may have to ban: those that only end the key that is under
  // way, and all the others that could repeat something or lead to a dead end.
  std::vector<Token> closers;
  std::vector<Token> risky;
  // How many frames the walk read.
  uint32_t frames = 0;

  // Whether a request with room to spare can use the mask as it is, and it allows something.
  bool is_final = false;

  // Only the entries of interiors, of groups and of slices have these. For a round of a `Horizon`,
  // the frontier has the subtrees that it left to the next.
  std::vector<Exit> exits;
  std::vector<Group> groups;
  std::vector<FrontierNode> frontier;
  uint32_t frontier_depth = 0;

  // Without `mask`, which entries share.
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
