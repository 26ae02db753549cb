// How far each state is from an end. A state with no end is dead, and no output may enter it.
//
// For most expressions that is arithmetic on their parts. `and` and `not` need a search.
#include <queue>
#include <unordered_set>

#include "program/automaton.h"

namespace matcher {
namespace {

constexpr size_t kSearchedStates = 4000;
// A pattern with several look-aheads is explored at compile time, up to this many new expressions.
// If that does not reach a depth of `kMinExploredDepth` characters, a single mask would need as
// many, so the pattern is refused.
constexpr size_t kExploredExpressions = 60000;
constexpr uint32_t kMinExploredDepth = 8;
constexpr size_t kMinExploredParts = 3;
constexpr size_t kManyExpressions = 10'000;
constexpr size_t kUnfoldedStates = 100'000;

Length known_distance_of(const Expression* node) {
  return node->known_distance.load(std::memory_order_relaxed);
}

bool is_measured(const Expression* node) { return known_distance_of(node) != Length::unknown(); }

// How much is left to do, counting each condition of an `and` by itself.
uint64_t effort_of(const Expression* node) {
  if (node->kind != Expression::Kind::kAnd) return node->shortest;
  uint64_t sum = 0;
  for (const Expression* part : node->parts) sum += part->shortest;
  return sum;
}

}  // namespace

Length Automaton::length_of(const Edge& edge) const {
  if (edge.first >= kCall) {
    const auto found = call_lengths_.find(edge.first);
    require(found != call_lengths_.end() && edge.first == edge.last,
            "a set names an unknown document or rule");
    return found->second;
  }
  uint32_t bytes = width(edge.first, escaped_);
  for (Symbol code = edge.first; bytes > 1 && code <= std::min(edge.last, 0x7FU); ++code) {
    bytes = std::min(bytes, width(code, escaped_));
  }
  return {1, bytes};
}

Length Automaton::distance_from_parts(Node node) const {
  Length length = known_distance_of(node->parts[0]);
  if (node->kind == Kind::kRepeat) return length * node->low;
  for (const Node part : node->parts.subspan(1)) {
    const Length other = known_distance_of(part);
    length = node->kind == Kind::kConcat ? length + other : std::min(length, other);
  }
  return length;
}

Length Automaton::compute_distance(Node node) {
  const std::scoped_lock guard(lock_);
  return distance_of(node);
}

Automaton::Node Automaton::shortest_texts(Node node) {
  const std::scoped_lock guard(lock_);
  const uint32_t count = distance_of(node).characters;
  const Node shortest = both(std::array{node, repeat(any_text_->parts[0], count, count)});
  return distance_of(shortest).is_dead() ? node : shortest;
}

Length Automaton::distance_of(Node node) {
  if (is_measured(node)) return known_distance_of(node);
  std::vector<Node> stack{node};
  while (!stack.empty()) {
    const Node top = stack.back();
    Deadline::check();
    if (is_measured(top)) {
      stack.pop_back();
    } else if (top->kind == Kind::kAnd || top->kind == Kind::kNot) {
      std::optional<Length> found = search(top, true);
      if (!found) found = search(top, false);
      // If neither search finds an end, treat the state as dead. That may lose valid texts, but
      // never leads an output into a dead end.
      top->known_distance = found.value_or(Length::dead());
    } else if (std::ranges::all_of(top->parts, is_measured)) {
      top->known_distance = distance_from_parts(top);
    } else {
      stack.insert(stack.end(), top->parts.begin(), top->parts.end());
    }
  }
  return known_distance_of(node);
}

// A* to a state whose distance is known or, unless it `must_be_shortest`, a greedy search.
// Gives nothing if it runs out of steps.
std::optional<Length> Automaton::search(Node start, bool must_be_shortest) {
  struct Visit {
    Node node;
    size_t previous;
    Length travelled;
    Length step;
  };
  using Rank = std::tuple<uint64_t, uint64_t, uint32_t, size_t>;
  std::vector<Visit> visits{{start, 0, {}, {}}};
  std::unordered_map<Node, uint32_t> best{{start, 0}};
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> queue;
  queue.emplace(0, 0, 0, 0);
  size_t fuel = kSearchedStates + 2 * size_t{start->shortest};
  // The only quote that matches a pattern may be anywhere in its source.
  for (const Source& source : sources_) fuel += start->has_a_quote ? 2 * source.states() : 0;
  for (; !queue.empty(); --fuel) {
    if (fuel == 0) return std::nullopt;
    size_t index = std::get<3>(queue.top());
    queue.pop();
    const Visit visit = visits[index];
    if (is_measured(visit.node)) {
      Length rest = known_distance_of(visit.node);
      for (; index != 0; index = visits[index].previous) {
        rest = rest + visits[index].step;
        visits[visits[index].previous].node->known_distance = rest;
      }
      // No state on the way was nearer to an end, or the search would have gone through it.
      // NOLINTNEXTLINE(*-pointer-iteration-order): each state is updated by itself.
      for (const auto& [node, travelled] : best) {
        if (must_be_shortest && rest.characters > travelled) {
          node->shortest = std::max(node->shortest, rest.characters - travelled);
        }
      }
      return rest;
    }
    std::vector<Edge> edges(edges_of(visit.node).list.begin(), edges_of(visit.node).list.end());
    Deadline::check(1 + edges.size());
    std::ranges::stable_sort(edges, {}, [&](const Edge& edge) { return length_of(edge); });
    for (const Edge& edge : edges) {
      const Node next = edge.target;
      const Length travelled = visit.travelled + length_of(edge);
      if (known_distance_of(next) == Length::dead()) continue;
      const auto [entry, is_new] = best.try_emplace(next, travelled.characters);
      if (!is_new && (!must_be_shortest || entry->second <= travelled.characters)) continue;
      entry->second = travelled.characters;
      const uint64_t left = is_measured(next) ? known_distance_of(next).characters : next->shortest;
      const uint64_t effort = is_measured(next) ? 0 : effort_of(next);
      queue.emplace(must_be_shortest ? travelled.characters + left : 0, effort, travelled.bytes,
                    visits.size());
      visits.push_back({next, index, travelled, length_of(edge)});
    }
  }
  for (const Visit& visit : visits) visit.node->known_distance = Length::dead();
  return Length::dead();
}

// Lists every state after `start` and, if they are few enough, measures them all at once.
void Automaton::explore(Node start) {
  const size_t limit = interned_.size() + kExploredExpressions;
  std::vector<std::pair<Node, uint32_t>> order{{start, 0}};
  std::unordered_map<Node, std::vector<std::pair<Node, Length>>> sources{{start, {}}};
  for (size_t index = 0; index < order.size(); ++index) {
    const auto [node, depth] = order[index];
    Deadline::check();
    if (interned_.size() > limit) {
      if (depth >= kMinExploredDepth) return;
      throw LimitError("a pattern combines too many look-aheads");
    }
    for (const Edge& edge : edges_of(node).list) {
      const auto [entry, is_new] = sources.try_emplace(edge.target);
      auto& ways_in = entry->second;
      if (ways_in.empty() || ways_in.back().first != node)
        ways_in.emplace_back(node, Length::dead());
      ways_in.back().second = std::min(ways_in.back().second, length_of(edge));
      if (is_new) order.emplace_back(edge.target, depth + 1);
    }
  }
  using Rank = std::tuple<Length, uint64_t, Node>;
  std::priority_queue<Rank, std::vector<Rank>, std::greater<>> queue;
  for (const auto& [node, depth] : order) {
    if (node->nullable) queue.emplace(Length{}, node->id, node);
    node->known_distance = Length::dead();
  }
  while (!queue.empty()) {
    const auto [length, id, node] = queue.top();
    queue.pop();
    if (!known_distance_of(node).is_dead()) continue;
    node->known_distance = length;
    for (const auto& [source, step] : sources[node]) {
      if (known_distance_of(source).is_dead()) queue.emplace(length + step, source->id, source);
    }
  }
}

void Automaton::finish(Node start, std::span<const Node> others) {
  const std::scoped_lock guard(lock_);
  start_ = start;
  std::vector<Node> stack(others.begin(), others.end());
  stack.push_back(start);
  std::unordered_set<Node> seen;
  const size_t limit = interned_.size() + 4 * kExploredExpressions;
  while (!stack.empty()) {
    const Node node = stack.back();
    stack.pop_back();
    if (!node->has_an_and || !seen.insert(node).second) continue;
    if (node->kind == Kind::kAnd && node->parts.size() >= kMinExploredParts && !node->has_a_quote) {
      if (interned_.size() < limit) explore(node);
    } else {
      stack.insert(stack.end(), node->parts.begin(), node->parts.end());
    }
  }
  distance_of(start);
  if (interned_.size() > kManyExpressions && start->longest < Length::kLongest &&
      !start->has_an_and && !start->is_counted)
    unfold(start);
}

// Builds the states of a long list of texts. Its first mask would need most of them.
void Automaton::unfold(Node start) {
  std::vector<Node> order{start};
  std::unordered_set<Node> seen{start};
  for (size_t index = 0; index < std::min(order.size(), kUnfoldedStates); ++index) {
    for (const Edge& edge : edges_of(order[index]).list) {
      if (seen.insert(edge.target).second) order.push_back(edge.target);
    }
  }
}

}  // namespace matcher
