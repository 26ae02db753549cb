// The characters that a vocabulary can spell.
#pragma once

#include <vector>

#include "support/basics.h"

namespace matcher {

class Alphabet {
 public:
  // It lacks [gaps[0], gaps[1]), [gaps[2], gaps[3]) and so on.
  explicit Alphabet(std::vector<Symbol> gaps) : gaps_(std::move(gaps)) {
    require(gaps_.size() % 2 == 0 && std::ranges::is_sorted(gaps_), "the gaps must rise, in pairs");
  }

  // Whether it has none of the characters from `first` to `last`.
  [[nodiscard]] bool lacks(Symbol first, Symbol last) const {
    const auto end = std::ranges::upper_bound(gaps_, first);
    return (end - gaps_.begin()) % 2 == 1 && last < *end;
  }

 private:
  std::vector<Symbol> gaps_;
};

}  // namespace matcher
