// The suffix automaton of a text that strings must quote. Its paths spell the text's substrings.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "program/alphabet.h"
#include "program/expression.h"

namespace matcher {

class Source {
 public:
  // Whether a quote may start with a character of the text, and whether it may end with it.
  static constexpr uint32_t kStarts = 1;
  static constexpr uint32_t kEnds = 2;
  static constexpr size_t kMaxCharacters = 1'000'000;
  // The state before a quote's first character.
  static constexpr uint32_t kRoot = 0;

  // A label is a character with its two flags, so the same character can have several transitions.
  struct Transition {
    uint32_t label;
    uint32_t target;

    [[nodiscard]] Symbol code() const { return label >> 2U; }
  };

  // `flags` has one byte for each character. The rest is as for an `Automaton`.
  Source(const std::u32string& text, std::span<const uint8_t> flags, bool escaped,
         const Alphabet& alphabet);

  // The transitions after which a quote can still end, in the order of their characters.
  [[nodiscard]] std::span<const Transition> transitions(uint32_t state) const {
    return states_[state].transitions;
  }
  // To the nearest end of a quote.
  [[nodiscard]] Length distance(uint32_t state) const { return states_[state].distance; }
  // No state is more characters than this from an end.
  [[nodiscard]] uint32_t farthest() const { return farthest_; }
  [[nodiscard]] size_t states() const { return states_.size(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  static constexpr uint32_t kNoState = UINT32_MAX;

  // It stands for the substrings that end at the same places. All of them end in the same label.
  struct State {
    std::vector<Transition> transitions;
    // The length of its longest substring, and the state of the longest suffix that it lacks.
    uint32_t longest = 0;
    uint32_t suffix = kNoState;
    Length distance = Length::dead();
  };

  uint32_t extend(uint32_t last, uint32_t label);
  std::vector<Transition>::iterator place_of(uint32_t state, uint32_t label);
  void measure(bool escaped, const Alphabet& alphabet);

  std::vector<State> states_;
  uint32_t farthest_ = 0;
  size_t bytes_ = 0;
};

}  // namespace matcher
