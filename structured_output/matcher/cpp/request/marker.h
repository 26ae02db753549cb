// Finds the marker that ends a model's thinking, however tokens split it.
#pragma once

#include <map>

#include "endings/speller.h"
#include "masks/context.h"

namespace matcher {

// The marker may have several spellings. A state stands for the start of one, and is 0 for none.
class Marker {
 public:
  static constexpr size_t kMaxSpellings = 16;
  // Each spelling has its own state for being finished, at the top of the range.
  static bool is_finished(uint32_t state) { return state > UINT32_MAX - kMaxSpellings; }

  // Where a token leads.
  struct Step {
    uint32_t state = 0;
    // What the token has left after the marker.
    std::string_view rest;
  };

  // The first spelling is the one that is forced, unless the model has begun another.
  // The last `openers` of them are also the start of the answer, as "<tool_call>" is. Those are
  // never forced.
  Marker(std::shared_ptr<const Context> context, const std::vector<std::vector<Symbol>>& spellings,
         size_t openers);

  [[nodiscard]] const Context& context() const { return *context_; }
  [[nodiscard]] uint32_t size() const { return static_cast<uint32_t>(fallbacks_.size()); }
  [[nodiscard]] Step step(uint32_t state, Token token) const;
  // It starts again after each marker that they hold.
  [[nodiscard]] uint32_t state_after(const std::vector<Symbol>& symbols) const;
  // Tokens that finish the marker. Empty if it cannot be spelled.
  [[nodiscard]] const std::vector<Token>& ending(uint32_t state) const {
    return endings_.at(state);
  }
  // The tokens that finish the marker and go on into the answer.
  [[nodiscard]] const std::vector<Token>& overshoots(uint32_t state) const {
    return overshoots_.at(state);
  }
  // For a finished state: tokens that spell its opener, or none if it is an ordinary end.
  [[nodiscard]] const std::vector<Token>& opener(uint32_t state) const {
    return openers_.at(UINT32_MAX - state);
  }
  // The tokens that are nothing but line breaks.
  [[nodiscard]] const std::vector<Token>& line_breaks() const { return line_breaks_; }
  // Empty if it cannot be spelled.
  [[nodiscard]] std::vector<Token> spell(std::string_view text) const;

 private:
  void add_states(const std::vector<std::vector<Symbol>>& spellings);
  void sort_tokens(const std::vector<std::vector<Symbol>>& spellings);
  [[nodiscard]] uint32_t advance(uint32_t state, Symbol symbol) const;

  std::shared_ptr<const Context> context_;
  Speller speller_;
  // For each state, the symbols that go on with a spelling, and where they lead.
  std::vector<std::map<Symbol, uint32_t>> edges_;
  // For each state, the longest earlier state that the same text also ends in.
  std::vector<uint32_t> fallbacks_;
  std::vector<std::vector<Token>> endings_;
  std::vector<std::vector<Token>> openers_;
  std::vector<std::vector<Token>> overshoots_;
  std::vector<Token> line_breaks_;
};

}  // namespace matcher
