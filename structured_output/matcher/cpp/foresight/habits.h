// What a model's earlier outputs chose, where their constraints listed the options.
//
// That is structure alone: keys, punctuation, enum values and whitespace. A string or a number that
// a model made up never comes here, so the time that one request takes cannot tell of another's.
#pragma once

#include <unordered_map>

#include "foresight/sight.h"

namespace matcher {

// Python sets these. See `decoding/drafting/habits.py`.
struct Policy {
  std::array<double, kRoles> weights{};
  double key_decay = 0;
  double prior = 0;
  double each_token = 0;
  double least_odds = 0;
};

// One manager's. The caller holds the GIL.
class Habits {
 public:
  explicit Habits(const Policy& given) : policy(given) {}

  void learn(uint64_t place, std::string_view chosen);
  // One of the options of `sight`, and its probability. It has at least one.
  [[nodiscard]] std::pair<const Option*, double> likeliest(const Sight& sight) const;
  [[nodiscard]] size_t size() const { return recent_.size() + older_.size(); }

  const Policy policy;
  // Those of the output that ended last.
  Layout layout;
  Token stop = 0;

 private:
  struct Count {
    // A hash of the option's text.
    size_t option;
    double times;
  };
  using Places = std::unordered_map<uint64_t, std::vector<Count>>;

  // When `recent_` is full it takes the place of `older_`, so unused places are forgotten.
  Places recent_;
  Places older_;
};

}  // namespace matcher
