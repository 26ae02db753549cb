// The runs of a state: sets of characters of which any text can follow.
#include "program/automaton.h"

namespace matcher {
namespace {

constexpr uint32_t kMaxRunSteps = 24;
constexpr size_t kMaxTriedParts = 32;
// A run whose texts lead to different states is dearer to use, so it must be wider by this much.
constexpr int kUniformBonus = 3;
constexpr int kWideBonus = 32;

// The characters that lead to `target`.
CharSet leading_to(const Edges& edges, const Expression* target) {
  CharSet found;
  for (const Edge& edge : edges.list) {
    if (edge.first >= 0x80) break;
    if (edge.target == target) found = found | CharSet::between(edge.first, edge.last);
  }
  if (edges.all_wide_lead_to(target)) {
    found.insert(CharSet::kNonAscii);
    found.insert(CharSet::kUnfinished);
  }
  return found;
}

// Whether the characters that lead to the `wide_target` of `model` all lead to `target`. `edges`
// may take more of them, as the rest of an identifier takes more than its first letter.
bool takes_wide(const Edges& edges, const Edges& model, const Expression* target) {
  if (edges.wide_target != target) return false;
  return edges.wide_hash == model.wide_hash ||
         std::ranges::all_of(model.from(0x80), [&](const Edge& edge) {
           if (edge.target != model.wide_target || edge.first >= kControl) return true;
           const Symbol first = std::max(edge.first, 0x80U);
           const auto own = edges.from(first);
           return !own.empty() && own[0].first <= first && own[0].last >= edge.last &&
                  own[0].target == target;
         });
}

// The state that most of `characters` lead to. Small letters count for more, as most tokens are
// made of them.
const Expression* busiest_target(const Edges& edges, const CharSet& characters) {
  std::vector<std::pair<const Expression*, int>> votes;
  const Expression* best = nullptr;
  int most = 0;
  for (const Edge& edge : edges.list) {
    if (edge.first >= 0x80) break;
    auto vote = std::ranges::find(votes, edge.target, [](const auto& each) { return each.first; });
    if (vote == votes.end()) vote = votes.insert(vote, {edge.target, 0});
    const CharSet own = characters & CharSet::between(edge.first, edge.last);
    vote->second += own.size() + 7 * (own & CharSet::between('a', 'z')).size();
    if (vote->second > most) {
      most = vote->second;
      best = edge.target;
    }
  }
  return best;
}

}  // namespace

int Run::breadth() const {
  const int size = characters.size() + (wide == nullptr ? 0 : kWideBonus);
  return size * static_cast<int>(std::min(length, 8U)) + (is_uniform ? 8 * kUniformBonus : 0);
}

const Run& Automaton::compute_run(Node node) {
  const std::scoped_lock guard(lock_);
  return run_of(node);
}

// A run of one alternative is a run of the whole state, and so is a run of a sequence's head. In
// `.*[0-9a-f]{32}` that gives all text, although a digit and a space lead to different states.
const Run& Automaton::compute_widest_run(Node node) {
  const std::scoped_lock guard(lock_);
  Run best = run_of(node);
  // Each with the length of what follows it.
  std::vector<std::pair<Node, Length>> parts;
  if (node->is_text || rule_count_ > 0) parts.emplace_back(node, Length{});
  for (size_t index = 0; index < std::min(parts.size(), kMaxTriedParts); ++index) {
    const auto [part, after] = parts[index];
    Run run = run_of(part);
    run.farthest = run.farthest + after;
    run.is_uniform = false;
    if (!run.farthest.is_dead() && run.breadth() > best.breadth()) best = run;
    if (part->kind == Kind::kAlt) {
      for (const Node option : part->parts.first(std::min(part->parts.size(), kMaxTriedParts)))
        parts.emplace_back(option, after);
    } else if (part->kind == Kind::kConcat) {
      parts.emplace_back(part->parts[0], distance_of(part->parts[1]) + after);
      if (part->parts[0]->nullable && rule_count_ > 0) parts.emplace_back(part->parts[1], after);
    }
  }
  const Run* stored = arena_.make(best);
  node->known_widest_run.store(stored, std::memory_order_release);
  return *stored;
}

const Run& Automaton::run_of(Node node) {
  if (const Run* known = node->known_run.load(std::memory_order_relaxed)) return *known;
  Run run;
  run.characters = {{UINT64_MAX, UINT64_MAX}};
  run.farthest = distance_of(node);
  run.can_always_end = node->nullable;
  for (Node state = node; run.length < kMaxRunSteps && edges_of(state).calls.empty();) {
    const Node next = busiest_target(edges_of(state), run.characters);
    if (next == nullptr || distance_of(next).is_dead() || !edges_of(next).calls.empty()) break;
    const CharSet kept = run.characters & leading_to(edges_of(state), next);
    if (run.length > 0 && 2 * kept.size() < run.characters.size()) break;
    run.characters = kept;
    if (run.length == 0) run.wide = &edges_of(node);
    if (run.wide != nullptr && !takes_wide(edges_of(state), *run.wide, next)) run.wide = nullptr;
    run.has_other_wide =
        run.has_other_wide || edges_of(state).wide_hash != edges_of(node).wide_hash;
    run.farthest.characters = std::max(run.farthest.characters, distance_of(next).characters);
    run.farthest.bytes = std::max(run.farthest.bytes, distance_of(next).bytes);
    run.can_always_end = run.can_always_end && next->nullable;
    run.loops_at_once = next == node && run.length == 0;
    run.length = next == state ? kNoLimit : run.length + 1;
    run.has_other_wide = run.has_other_wide || edges_of(state).has_other_wide;
    // Literal text is not worth following.
    if (kept.size() < 2) break;
    state = next;
  }
  const Run* stored = arena_.make(run);
  node->known_run.store(stored, std::memory_order_release);
  return *stored;
}

}  // namespace matcher
