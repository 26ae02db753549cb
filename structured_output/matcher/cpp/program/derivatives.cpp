// The transitions of a state, from those of its parts.
#include <array>

#include "program/automaton.h"

namespace matcher {
namespace {

std::span<const Edge> known_edges_of(const Expression* node) {
  return node->known_edges.load(std::memory_order_relaxed)->list;
}

void describe_wide_edges(Edges& edges) {
  const std::span wide(edges.from(0x80).begin(), edges.from(kControl).begin());
  if (wide.empty()) return;
  // Classes such as `\w` and `\S` have their longest ranges among the ideographs.
  const auto size = [](const Edge& edge) {
    return std::min(edge.last, 0xD7FFU) - std::min(edge.first, 0xD7FFU);
  };
  edges.wide_target = std::ranges::max(wide, {}, size).target;
  for (const Edge& edge : wide) {
    if (edge.target == edges.wide_target) {
      edges.wide_hash =
          mix(edges.wide_hash, uint64_t{std::max(edge.first, 0x80U)} << 32U | edge.last);
    } else {
      edges.has_other_wide = true;
    }
  }
}

}  // namespace

void Automaton::append_edge(std::vector<Edge>& edges, const Edge& edge) {
  if (edge.target->kind == Expression::Kind::kNothing || is_lacking(edge.first, edge.last)) return;
  // Each document and each rule keeps an edge of its own.
  if (!edges.empty() && edges.back().target == edge.target && edges.back().last + 1 == edge.first &&
      edge.first < kControl) {
    edges.back().last = edge.last;
  } else {
    edges.push_back(edge);
  }
}

const Edges& Automaton::compute_edges(Node node) {
  const std::scoped_lock guard(lock_);
  return edges_of(node);
}

const Edges& Automaton::edges_of(Node node) {
  if (const Edges* known = node->known_edges.load(std::memory_order_relaxed)) return *known;
  std::vector<Node> stack{node};
  while (!stack.empty()) {
    const Node top = stack.back();
    Deadline::check(1 + top->parts.size());
    const size_t height = stack.size();
    const bool head_only = top->kind == Kind::kConcat && !top->parts[0]->nullable;
    for (const Node part : head_only ? top->parts.first(1) : top->parts) {
      if (part->known_edges.load(std::memory_order_relaxed) == nullptr) stack.push_back(part);
    }
    if (stack.size() > height) continue;
    stack.pop_back();
    if (top->known_edges.load(std::memory_order_relaxed) != nullptr) continue;
    Edges edges;
    edges.list = top->kind == Kind::kSet ? top->ranges : arena_.copy<Edge>(derive(top));
    edges.calls = {edges.from(kCall).begin(), edges.from(kRule).begin()};
    uint8_t number = 0;
    for (const Edge& edge : edges.list) {
      if (edge.first >= 0x80) break;
      ++number;
      for (Symbol code = edge.first; code <= std::min(edge.last, 0x7FU); ++code) {
        edges.ascii[code] = number;
        edges.ascii_bits[code / 64] |= uint64_t{1} << (code % 64);
      }
    }
    describe_wide_edges(edges);
    top->known_edges.store(arena_.make(edges), std::memory_order_release);
    account();
  }
  return *node->known_edges.load(std::memory_order_relaxed);
}

std::vector<Edge> Automaton::derive(Node node) {
  const auto parts = node->parts;
  switch (node->kind) {
    case Kind::kConcat: {
      std::vector<Edge> edges = followed_by(parts[0], parts[1]);
      if (!parts[0]->nullable) return edges;
      return merged(std::array<std::span<const Edge>, 2>{edges, known_edges_of(parts[1])},
                    Kind::kAlt);
    }
    case Kind::kRepeat: {
      const uint32_t high = node->high == kNoLimit ? kNoLimit : node->high - 1;
      return followed_by(parts[0], repeat(parts[0], std::max(node->low, 1U) - 1, high));
    }
    case Kind::kAlt:
    case Kind::kAnd: {
      std::vector<std::span<const Edge>> lists;
      for (const Node part : parts) lists.push_back(known_edges_of(part));
      return merged(lists, node->kind);
    }
    case Kind::kNot:
      return complement_of(known_edges_of(parts[0]));
    case Kind::kQuote:
      return along_the_source(node);
    default:
      return {};
  }
}

std::vector<Edge> Automaton::along_the_source(Node node) {
  std::vector<Edge> edges;
  for (const Source::Transition& each : sources_[node->high].transitions(node->low)) {
    const Node target = rest_of_quote(node->high, each.target);
    if (!edges.empty() && edges.back().first == each.code()) {
      edges.back().target = alt(std::array{edges.back().target, target});
    } else {
      edges.push_back({each.code(), each.code(), target});
    }
  }
  return edges;
}

std::vector<Edge> Automaton::followed_by(Node head, Node tail) {
  std::vector<Edge> edges;
  edges.reserve(known_edges_of(head).size());
  Node from = nullptr;
  Node to = nullptr;
  for (const Edge& edge : known_edges_of(head)) {
    if (edge.target != from) to = concat(from = edge.target, tail);
    append_edge(edges, {edge.first, edge.last, to});
  }
  return edges;
}

// Sweeps over the symbols, keeping the edges that hold the current one.
std::vector<Edge> Automaton::merged(std::span<const std::span<const Edge>> lists, Kind kind) {
  std::vector<Edge> waiting;
  for (const auto list : lists) waiting.insert(waiting.end(), list.begin(), list.end());
  std::ranges::sort(waiting, std::greater{}, &Edge::first);
  std::vector<Edge> edges;
  std::vector<Edge> open;
  std::vector<Node> targets;
  std::vector<Node> previous_targets;
  Node target = nothing_;
  for (Symbol first = 0; !waiting.empty() || !open.empty();) {
    if (open.empty()) first = waiting.back().first;
    for (; !waiting.empty() && waiting.back().first == first; waiting.pop_back()) {
      open.push_back(waiting.back());
    }
    Deadline::check(open.size());
    Symbol last = waiting.empty() ? kNoSymbol : waiting.back().first - 1;
    targets.clear();
    for (const Edge& edge : open) {
      last = std::min(last, edge.last);
      targets.push_back(edge.target);
    }
    if (kind == Kind::kAlt && targets.size() == 1) {
      append_edge(edges, {first, last, targets[0]});
    } else if (kind == Kind::kAlt || targets.size() == lists.size()) {
      if (targets != previous_targets) target = kind == Kind::kAlt ? alt(targets) : both(targets);
      previous_targets = targets;
      append_edge(edges, {first, last, target});
    }
    std::erase_if(open, [&](const Edge& edge) { return edge.last == last; });
    first = last + 1;
  }
  return edges;
}

std::vector<Edge> Automaton::complement_of(std::span<const Edge> edges) {
  std::vector<Edge> result;
  Symbol next = 0;
  const auto fill_up_to = [&](Symbol end) {
    for (const Edge& valid : any_text_->parts[0]->ranges) {
      const Symbol first = std::max(next, valid.first);
      if (first < end && first <= valid.last) {
        append_edge(result, {first, std::min(end - 1, valid.last), any_text_});
      }
    }
  };
  for (const Edge& edge : edges) {
    fill_up_to(edge.first);
    append_edge(result, {edge.first, edge.last, negate(edge.target)});
    next = edge.last + 1;
  }
  fill_up_to(kControl);
  return result;
}

}  // namespace matcher
