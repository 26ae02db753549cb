// Taking whole subtrees of the vocabulary at once.
#pragma once

#include "machine/state.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

// A set of texts that a state is sure to allow: any `length` or fewer of these characters. In a
// long number, for example, it is runs of digits.
struct Cover {
  CharSet characters;
  uint32_t length = 0;
  // The most bytes that it can take to finish the pattern after any of those texts.
  Cost farthest = 0;
  // All those of one length lead to the same state.
  bool is_uniform = false;
  // No longer text of these characters is allowed.
  bool ends_there = false;
  // As in `Run`.
  const Edges* wide = nullptr;
  bool has_other_wide = false;

  // One of its ASCII characters, if it has any.
  [[nodiscard]] Symbol example() const {
    const uint64_t low = characters.words[0] >> CharSet::kFirstOrdinary << CharSet::kFirstOrdinary;
    return low != 0 ? std::countr_zero(low) : 64 + std::countr_zero(characters.words[1]);
  }

  [[nodiscard]] bool holds(const Vocabulary::Summary& summary) const {
    return summary.longest <= length && characters.covers(summary.characters);
  }
};

// Which run of a pattern to use. It may give none.
using RunChoice = const Run* (*)(const Expression&);

inline const Run* widest_run(const Expression& state) { return &state.widest_run(); }

// The widest cover among the reading's patterns. Between JSON values, it is whitespace.
Cover cover_of(const Reading& reading, RunChoice choose = widest_run);

// Collects subtrees of the vocabulary's trie, to allow them in a mask. If they hold most tokens, it
// is quicker to start from a full mask and ban the others.
class Subtrees {
 public:
  void add(const Trie::Node& node) {
    count_ += node.end - node.begin;
    if (!ranges_.empty() && ranges_.back().second == node.begin) {
      ranges_.back().second = node.end;
    } else {
      ranges_.emplace_back(node.begin, node.end);
    }
  }

  [[nodiscard]] size_t count() const { return count_; }

  template <class Visit>
  void for_each(const Vocabulary& vocabulary, Visit visit) const {
    for (const auto& [begin, end] : ranges_)
      visit(vocabulary.trie().tokens().subspan(begin, end - begin));
  }

  void allow_in(Mask& mask, const Vocabulary& vocabulary) {
    const auto tokens = vocabulary.trie().tokens();
    if (count_ <= tokens.size() / 2) {
      for_each(vocabulary, [&](auto range) { mask.allow(range); });
      return;
    }
    std::ranges::sort(ranges_);
    Mask most = vocabulary.ordinary();
    uint32_t next = 0;
    for (const auto& [begin, end] : ranges_) {
      if (begin > next) most.ban(tokens.subspan(next, begin - next));
      next = std::max(next, end);
    }
    most.ban(tokens.subspan(next));
    mask.allow(most);
  }

 private:
  std::vector<std::pair<uint32_t, uint32_t>> ranges_;
  size_t count_ = 0;
};

}  // namespace matcher
