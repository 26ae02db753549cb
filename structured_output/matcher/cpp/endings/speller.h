// Splits a text into the fewest tokens, working from its end to its start.
#pragma once

#include <array>

#include "endings/bad_words.h"
#include "support/arena.h"
#include "support/hash.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

// The state from which an ending starts: its `Machine::ending_key` and its `Machine::likeness`.
struct Place {
  Hash key;
  uint64_t likeness = 0;
};

// A text that finishes an output, as a list of symbols. Endings share their tails.
//
// The list may stop early, at a state that is sure to have an ending. Its last node then has only
// `tokens`, as an upper bound.
struct Ending {
  static constexpr uint32_t kUnspellable = 1U << 30U;

  Symbol symbol = kNoSymbol;
  const Ending* next = nullptr;
  uint32_t bytes = 0;
  // How many tokens it takes, the first of them, and what is left after that one.
  uint32_t tokens = 0;
  Token token = 0;
  const Ending* rest = nullptr;
  // It is written out to the end of the output.
  bool is_whole = true;
  // It belongs to a request, and not to the finder of one mask.
  bool is_kept = false;
  Place place;
  // Once it is kept: a hash of all its symbols and places.
  uint64_t hash = 0;

  static const Ending* empty();
  [[nodiscard]] std::vector<Token> spelled() const;
};

// The one with fewer tokens, or else the first. Either may be null.
inline const Ending* shorter(const Ending* first, const Ending* second) {
  return first == nullptr || (second != nullptr && second->tokens < first->tokens) ? second : first;
}

class Speller {
 public:
  // The tokens that it picks include no stop token, even one with text, and form no bad word.
  Speller(const Vocabulary& vocabulary, std::span<const Token> stops, const BadWords* bad_words);

  // `symbol` and then `next`. With `first_tokens`, the first token must be one of those.
  [[nodiscard]] Ending prepend(Symbol symbol, const Ending* next,
                               const Mask* first_tokens = nullptr) const;
  const Ending* spell(std::span<const Symbol> symbols, Arena& arena) const;

  // Whether some usable token is just this byte.
  [[nodiscard]] bool can_spell(Symbol symbol) const {
    return symbol >= kControl || usable_.has(symbol);
  }
  // Bad words can make an ending take more tokens than it has bytes, or be split in another way.
  // This is what a bound must leave for that.
  static Cost margin_for(const BadWords* bad_words) { return bad_words == nullptr ? 0 : 32; }
  [[nodiscard]] Cost margin() const { return margin_for(bad_words_); }
  [[nodiscard]] bool has_token(Token token) const { return token < vocabulary_.size(); }
  [[nodiscard]] bool is_stop(Token token) const {
    return std::ranges::find(stops_, token) != stops_.end();
  }
  // An order of preference among bytes, for where an ending may use any: the best has rank 0.
  // Printable bytes with long repeating tokens come first, as they fill a length in few tokens.
  [[nodiscard]] std::span<const uint8_t, 256> ranks() const { return ranks_; }

 private:
  [[nodiscard]] bool can_use(Token token, const Ending* rest) const;

  const Vocabulary& vocabulary_;
  std::span<const Token> stops_;
  const BadWords* bad_words_;
  ByteSet usable_;
  std::array<uint8_t, 256> ranks_{};
};

}  // namespace matcher
