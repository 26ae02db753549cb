// Steps the machine along every path of a trie that it accepts.
#pragma once

#include "machine/machine.h"
#include "machine/moves.h"
#include "masks/slices.h"

namespace matcher {

// The callbacks of a walk, with their defaults. A visitor derives from this, and redefines those
// that it needs. They are resolved at compile time.
struct Visitor {
  using Readings = std::span<const Reading>;

  // The bytes to try next. Children with any other byte are skipped.
  static ByteSet bytes_to_try(const Reading& reading) { return possible_bytes(reading); }
  // The subtrees that this covers are given to `covered` whole, and not entered.
  static Cover cover(const Reading& /*reading*/) { return {}; }
  static void covered(const Reading& /*before*/, const Cover& /*cover*/,
                      const Trie::Node& /*node*/) {}
  // The same for the tokens of a slice.
  static void sliced(const Reading& /*before*/, const Cover& /*cover*/, const MaskPtr& /*mask*/) {}
  // Whether to pass over a node, before its byte is stepped.
  static bool skips(Readings /*before*/, const Trie::Node& /*node*/) { return false; }
  // A node was accepted. Returns whether to go on to its children.
  static bool visit(Readings /*after*/, const Trie::Node& /*node*/) { return true; }
};

template <class Concrete>
class Walk {
 public:
  // Only the vocabulary's own trie has the summaries that covers need.
  Walk(Machine& machine, const Context& context, const Trie& trie, Concrete& visitor)
      : machine_(machine), context_(context), trie_(trie), visitor_(visitor) {
    readings_.reserve(kUsualDepth);
    levels_.reserve(kUsualDepth);
  }

  // Visits the descendants of `root`, from the state after it.
  void run(const Reading& start, const Trie::Node& root) {
    const ArenaScope scope(machine_.arena());
    readings_.assign(1, start);
    descend(root, 0);
    while (!levels_.empty()) {
      Level& level = levels_.back();
      while (!level.children.empty() && !level.bytes.has(level.children[0].byte))
        level.children = level.children.subspan(1);
      while (!level.frontier.empty() && !level.bytes.has(level.frontier[0].byte))
        level.frontier = level.frontier.subspan(1);
      if (!level.frontier.empty()) {
        const FrontierNode next = level.frontier[0];
        level.frontier = level.frontier.subspan(1);
        visit(level, level.first + next.depth, 1, trie_.nodes()[next.index]);
      } else if (!level.children.empty()) {
        const Trie::Node& node = level.children[0];
        level.children = level.children.subspan(1);
        if (level.cover.length > 0 && level.cover.holds(context_.vocabulary->summary(node))) {
          visitor_.covered(readings_[level.first], level.cover, node);
        } else {
          visit(level, level.first, level.end - level.first, node);
        }
      } else {
        levels_.pop_back();
      }
    }
  }

 private:
  static constexpr size_t kUsualDepth = 16;
  // Below these sizes, stepping is quicker than finding out how to avoid it.
  static constexpr uint32_t kFewTokens = 2;
  static constexpr uint32_t kFewChildren = 1;

  struct Level {
    // What is left to visit: children or, after a slice, its frontier.
    std::span<const Trie::Node> children;
    std::span<const FrontierNode> frontier;
    // Its readings, as a range of the list. After a slice, there is one for each depth.
    size_t first = 0;
    size_t end = 0;
    Arena::Mark mark;
    ByteSet bytes = ByteSet::all();
    Cover cover;
  };

  void visit(const Level& level, size_t first, size_t count, const Trie::Node& node) {
    const size_t end = level.end;
    readings_.erase(readings_.begin() + static_cast<ptrdiff_t>(end), readings_.end());
    machine_.arena().rewind(level.mark);
    if (visitor_.skips(std::span(readings_).subspan(first, count), node)) return;
    machine_.step(readings_, first, first + count, node.byte);
    if (readings_.size() > end && visitor_.visit(std::span(readings_).subspan(end), node) &&
        node.children > 0) {
      descend(node, end);
    }
  }

  void descend(const Trie::Node& node, size_t first) {
    Level& level = levels_.emplace_back();
    level.children = trie_.children(node);
    level.first = first;
    if (readings_.size() == first + 1) {
      if (node.children > kFewChildren) level.bytes = visitor_.bytes_to_try(readings_[first]);
      if (node.end - node.begin > kFewTokens && &trie_ == &context_.vocabulary->trie()) {
        level.cover = visitor_.cover(readings_[first]);
        if (level.cover.is_uniform && is_worth_a_slice(node, level.cover)) slice(node, level);
      }
    }
    level.end = readings_.size();
    level.mark = machine_.arena().mark();
  }

  void slice(const Trie::Node& node, Level& level) {
    level.cover.wide = nullptr;  // So that the frontier comes after whole characters.
    EntryPtr slice = slice_of(context_, node, level.cover);
    for (size_t depth = 0; depth < slice->frontier_depth; ++depth) {
      machine_.step(readings_, level.first + depth, level.first + depth + 1, level.cover.example());
      if (readings_.size() != level.first + depth + 2) {
        readings_.resize(level.first + 1);  // The text has several readings.
        return;
      }
      if (!level.cover.ends_there) level.bytes.insert(visitor_.bytes_to_try(readings_.back()));
    }
    visitor_.sliced(readings_[level.first], level.cover, slice->mask);
    level.children = {};
    level.frontier = slice->frontier;
    slices_.push_back(std::move(slice));
  }

  Machine& machine_;
  const Context& context_;
  const Trie& trie_;
  Concrete& visitor_;
  std::vector<Reading> readings_;
  std::vector<Level> levels_;
  std::vector<EntryPtr> slices_;
};

template <class Concrete>
void walk(Machine& machine, const Context& context, const Trie& trie, const Reading& start,
          Concrete& visitor) {
  Walk(machine, context, trie, visitor).run(start, trie.nodes()[0]);
}

}  // namespace matcher
