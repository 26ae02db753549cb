// A tokenizer's tokens as bytes, with what a walk over them needs to know in advance.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "support/char_set.h"
#include "vocabulary/mask.h"
#include "vocabulary/trie.h"

namespace matcher {

class Vocabulary {
 public:
  // What the tokens of a subtree hold, from the byte of its root on.
  struct Summary {
    CharSet characters;
    uint32_t longest = 0;  // In characters.
  };

  // A control token has no text. `size` is the width of the logits.
  Vocabulary(std::vector<std::string> texts, uint32_t size);
  Vocabulary(const Vocabulary&) = delete;
  Vocabulary& operator=(const Vocabulary&) = delete;

  [[nodiscard]] uint32_t size() const { return size_; }
  [[nodiscard]] size_t words() const { return (size_t{size_} + 31) / 32; }
  // The bytes of the longest token.
  [[nodiscard]] uint32_t reach() const { return reach_; }
  [[nodiscard]] std::string_view text(Token token) const {
    if (token + 1 >= starts_.size()) return {};
    return std::string_view(bytes_).substr(starts_[token], starts_[token + 1] - starts_[token]);
  }

  [[nodiscard]] const Trie& trie() const { return trie_; }
  [[nodiscard]] const Summary& summary(const Trie::Node& node) const {
    return summaries_[static_cast<size_t>(&node - trie_.nodes().data())];
  }
  [[nodiscard]] std::span<const Token> tokens_of_byte(uint8_t byte) const;

  // Every token that has a text; and those together with the control tokens.
  [[nodiscard]] const Mask& ordinary() const { return ordinary_; }
  [[nodiscard]] const Mask& everything() const { return everything_; }

  // The longest token that only repeats this byte. An ending is padded with the best such byte.
  [[nodiscard]] uint32_t longest_run(uint8_t byte) const { return longest_runs_[byte]; }

 private:
  void summarise();

  uint32_t size_;
  uint32_t reach_ = 1;
  std::string bytes_;
  std::vector<uint32_t> starts_;
  Trie trie_;
  std::vector<Summary> summaries_;
  Mask ordinary_;
  Mask everything_;
  std::array<uint32_t, 256> longest_runs_{};
};

}  // namespace matcher
