// The top of a parse's stack, down to some depth.
//
// Most tokens end no rule, or only the innermost few. So a mask is worked out in rounds: each looks
// deeper into the stack, and only for the tokens that the last could not decide. A round is cached
// by the part that it can see, and so serves every output that agrees on that part.
#pragma once

#include "machine/parse.h"
#include "support/local_memory.h"

namespace matcher {

class Horizon {
 public:
  // At first it has the parse's own heads, and no caller.
  explicit Horizon(const Parse& parse) : parse_(parse) {
    key_.add(parse.is_complete ? 1 : 0);
    note(parse.heads);
  }

  [[nodiscard]] const Hash& key() const { return key_; }

  // Adds one more level of callers. From a depth of 4 on, it grows by half each time.
  void deepen() {
    for (size_t count = std::max<size_t>(depth_ / 2, 1); count > 0; --count, ++depth_) {
      for (const size_t end = origins_.size(); opened_ < end; ++opened_) {
        note(origins_[opened_]->callers);
      }
    }
  }

  // A copy of the parse with only the part that `key` covers. Its origins have their costs set to
  // 0, so a cost that is measured from it is at most `Parse::dearest` below the real one.
  const Parse* copy(Arena& arena) const {
    const std::span copies(arena.reserve<Origin>(origins_.size()), origins_.size());
    const auto relinked = [&](std::span<const Head> heads) {
      const std::span own = arena.copy(heads);
      for (Head& each : own) each.origin = &copies[numbers_.at(each.origin->hash)];
      return own;
    };
    const auto is_cut = [&](size_t index) {
      return index >= opened_ && !origins_[index]->callers.empty();
    };
    bool is_incomplete = false;
    for (size_t index = opened_; index < origins_.size(); ++index) is_incomplete |= is_cut(index);
    for (size_t index = 0; index < origins_.size(); ++index) {
      const Origin& origin = *origins_[index];
      const std::span costs = arena.copy(origin.costs);
      std::ranges::fill(costs, 0);
      std::construct_at(&copies[index], Origin{.callers = relinked(origin.callers.first(
                                                   is_cut(index) ? 0 : origin.callers.size())),
                                               .costs = costs,
                                               .hash = Hash().add(index),
                                               .reaches_wide = origin.reaches_wide,
                                               .is_cut = is_cut(index),
                                               .is_incomplete = is_incomplete});
    }
    Parse top{relinked(parse_.heads), key_, 0, parse_.is_complete};
    top.is_cut = top.lacks_the_stack_of_a_document();
    return arena.make(top);
  }

 private:
  void note(std::span<const Head> heads) {
    key_.add(heads.size());
    for (const auto& [set, origin] : heads) {
      const auto [number, is_new] = numbers_.try_emplace(origin->hash, origins_.size());
      if (is_new) origins_.push_back(origin);
      key_.add(set->id).add(number->second);
      key_.add(origin->reaches_wide ? 1 : 0, origin->callers.empty() ? 1 : 0);
    }
  }

  const Parse& parse_;
  Hash key_;
  LocalMemory<4U << 10U> memory_;
  // In the order in which they were met. The callers of those before `opened_` are in the key.
  std::pmr::vector<const Origin*> origins_{&memory_};
  std::pmr::unordered_map<Hash, size_t, HashHasher> numbers_{&memory_};
  size_t opened_ = 0;
  size_t depth_ = 0;
};

}  // namespace matcher
