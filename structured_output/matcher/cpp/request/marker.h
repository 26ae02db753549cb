// Finds the marker that ends a model's thinking, however tokens split it.
#pragma once

#include "endings/speller.h"
#include "masks/context.h"

namespace matcher {

// A state is how many of the marker's symbols have come.
class Marker {
 public:
  // Where a token leads. If it finishes the marker, `state` is `size()`.
  struct Step {
    uint32_t state = 0;
    // What the token has left after the marker.
    std::string_view rest;
  };

  Marker(std::shared_ptr<const Context> context, std::vector<Symbol> symbols);

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(symbols_.size()); }
  [[nodiscard]] Step step(uint32_t state, Token token) const;
  // Tokens that finish the marker. Empty if it cannot be spelled.
  [[nodiscard]] const std::vector<Token>& ending(uint32_t state) const {
    return endings_.at(state);
  }
  // The tokens that finish the marker and go on into the answer.
  [[nodiscard]] const std::vector<Token>& overshoots(uint32_t state) const {
    return overshoots_.at(state);
  }
  // Empty if it cannot be spelled.
  [[nodiscard]] std::vector<Token> spell(std::string_view text) const;

 private:
  [[nodiscard]] uint32_t advance(uint32_t state, Symbol symbol) const;

  std::shared_ptr<const Context> context_;
  Speller speller_;
  std::vector<Symbol> symbols_;
  // For each state, the longest earlier state that the same text also ends in.
  std::vector<uint32_t> fallbacks_;
  std::vector<std::vector<Token>> endings_;
  std::vector<std::vector<Token>> overshoots_;
};

}  // namespace matcher
