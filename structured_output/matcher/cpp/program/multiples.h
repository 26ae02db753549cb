// `multipleOf`, by arithmetic on the digits that have been written.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "support/basics.h"

namespace matcher {

// All numbers here are scaled by 10 to the power of `places`, so that they are whole.
class Multiples {
 public:
  // Absolute values from `low` to `high`, as decimal digits. Both are empty for an empty range.
  struct Range {
    std::string low;
    std::string high;
  };

  // A number must be a multiple of `step`, and of none of `off_steps`. With a step of 1, its
  // `digits` on both sides of the point together may be limited.
  Multiples(uint64_t step, std::vector<uint64_t> off_steps, uint32_t places, Range positive,
            Range negative, std::optional<uint32_t> digits);

  // For the text of a number so far: 0 if it is a valid multiple, and otherwise a bound on the
  // characters that it needs to become one, or `kDead`.
  [[nodiscard]] Cost distance(std::string_view text) const;

 private:
  [[nodiscard]] bool has_one(std::string_view digits, size_t open, char highest, uint64_t step,
                             const Range& range) const;
  [[nodiscard]] uint64_t step_for(size_t decimals) const;

  uint64_t step_;
  std::vector<uint64_t> off_steps_;
  uint32_t places_;
  Range positive_;
  Range negative_;
  std::optional<uint32_t> digits_;
};

}  // namespace matcher
