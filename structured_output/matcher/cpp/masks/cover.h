// Taking whole subtrees of the vocabulary at once.
#pragma once

#include "machine/state.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

// Texts that are sure to be allowed from some state: those of up to `length` of these characters.
struct Cover {
  CharSet characters;
  uint32_t length = 0;
  // The most bytes that the candidate can need after any of them.
  Cost farthest = 0;

  [[nodiscard]] bool holds(const Vocabulary::Summary& summary) const {
    return summary.longest <= length && characters.covers(summary.characters);
  }
};

// What the widest run of any of the thread's patterns covers, among the runs that `suits` takes.
template <class Suits>
Cover cover_of(const Thread& thread, Suits suits) {
  Cover best;
  if (thread.lexer.spelling.is_partial()) return best;
  const auto consider = [&](const Expression& state, uint32_t room) {
    const Run& run = state.run();
    const uint32_t length = std::min(run.length, room - std::min(room, run.farthest.characters));
    if (length == 0 || run.characters.size() <= best.characters.size() || !suits(run)) return;
    // A token may end inside a character, which then has up to three bytes to come.
    best = {run.characters, length, Cost{run.farthest.bytes} + 3};
  };
  if (thread.phase == Phase::kText) consider(*thread.text, kNoLimit);
  for (const Candidate& each : thread.lexer.candidates) {
    if (each.state != nullptr && !each.lexeme->multiples)
      consider(*each.state, thread.lexer.room(each));
  }
  if (thread.is_in_string()) {
    if (thread.closer() < 0x80) best.characters.erase(thread.closer());
    if (thread.frame->document->syntax().has_escapes) {
      best.characters.erase('\\');
      for (uint32_t code = CharSet::kFirstOrdinary; code < ' '; ++code) best.characters.erase(code);
    }
  }
  return best;
}

inline Cover cover_of(const Thread& thread) {
  return cover_of(thread, [](const Run& /*run*/) { return true; });
}

// Allows whole subtrees of the vocabulary. Where they hold most of it, it clears what lies between
// them from a full mask instead.
class Subtrees {
 public:
  // In the order of the trie.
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

  void allow_in(Mask& mask, const Vocabulary& vocabulary) const {
    const auto tokens = vocabulary.trie().tokens();
    if (count_ <= tokens.size() / 2) {
      for_each(vocabulary, [&](auto range) { mask.allow(range); });
      return;
    }
    Mask most = vocabulary.ordinary();
    uint32_t next = 0;
    for (const auto& [begin, end] : ranges_) {
      most.ban(tokens.subspan(next, begin - next));
      next = end;
    }
    most.ban(tokens.subspan(next));
    mask.allow(most);
  }

 private:
  std::vector<std::pair<uint32_t, uint32_t>> ranges_;
  size_t count_ = 0;
};

}  // namespace matcher
