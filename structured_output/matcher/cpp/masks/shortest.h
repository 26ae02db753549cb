// The fewest tokens in which an output is known to fit, for admitting a budget.
#pragma once

#include "endings/finder.h"
#include "masks/context.h"

namespace matcher {

struct Shortest {
  // Without the stop token. Where no output was written out, it is an estimate.
  Cost count = 0;
  std::vector<Token> tokens;
};

// It starts from the text with the fewest bytes, which need not have the fewest tokens. With
// `is_thorough` it also tries a greedy choice: at each step, the token that leaves the fewest bytes
// to write.
Shortest shortest_output(const Context& context, const Program& program, const BadWords* bad_words,
                         bool is_thorough);

}  // namespace matcher
