// Steps the machine along every path of a trie that it accepts.
#pragma once

#include "machine/machine.h"
#include "machine/moves.h"
#include "masks/cover.h"

namespace matcher {

// What a walk asks of its visitor. A visitor hides the members that it wants to be different.
struct Visitor {
  using Threads = std::span<const Thread>;

  // Holds the bytes to try next. The others are passed over.
  static ByteSet bytes_to_try(const Thread& thread) { return possible_bytes(thread); }
  // The subtrees that this covers are given to `covered` whole, and not entered.
  static Cover cover(const Thread& /*thread*/) { return {}; }
  static void covered(const Thread& /*before*/, const Cover& /*cover*/,
                      const Trie::Node& /*node*/) {}
  // Whether to pass over a node, before its byte is stepped.
  static bool skips(Threads /*before*/, const Trie::Node& /*node*/) { return false; }
  // A node was accepted. Returns whether to go on to its children.
  static bool visit(Threads /*after*/, const Trie::Node& /*node*/) { return true; }
};

// Walks the descendants of `root`, which is by default that of the trie.
// Only the vocabulary's own trie has the summaries that covers need.
template <class Concrete>
void walk(Machine& machine, const Vocabulary& vocabulary, const Trie& trie, const Thread& start,
          Concrete& visitor, const Trie::Node* root = nullptr) {
  // Below these sizes, stepping is quicker than finding out how to avoid it.
  constexpr uint32_t kFewTokens = 4;
  constexpr uint32_t kFewChildren = 3;
  struct Level {
    std::span<const Trie::Node> children;
    // Its threads, as a range of the list.
    size_t first;
    size_t end;
    Arena::Mark mark;
    ByteSet bytes = ByteSet::all();
    Cover cover;
  };
  const ArenaScope scope(machine.arena());
  std::vector<Thread> threads;
  std::vector<Level> levels;
  threads.reserve(32);
  levels.reserve(32);
  const auto descend = [&](const Trie::Node& node, size_t first) {
    Level& level = levels.emplace_back(
        Level{trie.children(node), first, threads.size(), machine.arena().mark()});
    if (threads.size() != first + 1) return;
    if (node.children > kFewChildren) level.bytes = visitor.bytes_to_try(threads[first]);
    if (node.end - node.begin > kFewTokens && &trie == &vocabulary.trie()) {
      level.cover = visitor.cover(threads[first]);
    }
  };
  threads.push_back(start);
  descend(root == nullptr ? trie.nodes()[0] : *root, 0);
  while (!levels.empty()) {
    Level& level = levels.back();
    if (level.children.empty()) {
      levels.pop_back();
      continue;
    }
    const Trie::Node& node = level.children[0];
    level.children = level.children.subspan(1);
    if (!level.bytes.has(node.byte)) continue;
    if (level.cover.length > 0 && level.cover.holds(vocabulary.summary(node))) {
      visitor.covered(threads[level.first], level.cover, node);
      continue;
    }
    const size_t end = level.end;
    threads.erase(threads.begin() + static_cast<ptrdiff_t>(end), threads.end());
    machine.arena().rewind(level.mark);
    if (visitor.skips(std::span(threads).subspan(level.first), node)) continue;
    machine.step(threads, level.first, end, node.byte);
    if (threads.size() > end && visitor.visit(std::span(threads).subspan(end), node) &&
        node.children > 0) {
      descend(node, end);
    }
  }
}

}  // namespace matcher
