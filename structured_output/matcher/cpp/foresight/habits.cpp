#include "foresight/habits.h"

#include <cmath>

namespace matcher {
namespace {

constexpr size_t kRecentPlaces = 16'384;
constexpr size_t kMostCounts = 16;
// A place's counts are halved when one passes this, so that they follow a change of habit.
constexpr double kHighestCount = 64;

// Whitespace before an option is the layout's.
size_t hash_of_option(std::string_view text) {
  const size_t start = text.find_first_not_of(" \t\r\n");
  return std::hash<std::string_view>()(start == std::string_view::npos ? text : text.substr(start));
}

}  // namespace

void Habits::learn(uint64_t place, std::string_view chosen) {
  if (recent_.size() >= kRecentPlaces) older_ = std::exchange(recent_, {});
  if (auto known = older_.extract(place)) recent_.insert(std::move(known));
  std::vector<Count>& counts = recent_[place];
  const size_t option = hash_of_option(chosen);
  const auto found = std::ranges::find(counts, option, &Count::option);
  if (found == counts.end()) {
    if (counts.size() == kMostCounts)
      counts.erase(std::ranges::min_element(counts, {}, &Count::times));
    counts.push_back({option, 1});
  } else if (++found->times > kHighestCount) {
    for (Count& each : counts) each.times /= 2;
  }
}

std::pair<const Option*, double> Habits::likeliest(const Sight& sight) const {
  const auto weight_of = [&](const Option& option) {
    return policy.weights.at(static_cast<size_t>(option.role)) *
           std::pow(policy.key_decay, option.rank);
  };
  std::span<const Count> counts;
  for (const Places* places : {&older_, &recent_}) {
    if (const auto found = places->find(sight.place); found != places->end())
      counts = found->second;
  }
  double weights = 0;
  for (const Option& option : sight.options) weights += weight_of(option);
  std::pair<const Option*, double> best(sight.options.data(), 0);
  double total = 0;
  for (const Option& option : sight.options) {
    const auto found = std::ranges::find(counts, hash_of_option(option.text), &Count::option);
    const double times =
        policy.prior * weight_of(option) / weights + (found == counts.end() ? 0 : found->times);
    if (times > best.second) best = {&option, times};
    total += times;
  }
  return {best.first, best.second / total};
}

}  // namespace matcher
