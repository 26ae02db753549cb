// A deterministic automaton over code points, built by derivatives only where outputs go.
#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>
#include <vector>

#include "program/alphabet.h"
#include "program/expression.h"
#include "program/source.h"
#include "support/arena.h"
#include "support/deadline.h"
#include "support/hash.h"

namespace matcher {

// One thread builds it, and then any number may use its states.
class Automaton {
 public:
  using Node = const Expression*;

  // With `escaped`, its texts stand in JSON strings, where some characters take more bytes.
  // It has no transition that only characters outside `alphabet` could take.
  Automaton(bool escaped, std::shared_ptr<const Alphabet> alphabet);

  // These simplify, and give the same object for the same expression (expression.cpp).
  [[nodiscard]] Node nothing() const { return nothing_; }
  [[nodiscard]] Node empty() const { return empty_; }
  [[nodiscard]] Node any_text() const { return any_text_; }
  // `bounds` are in order, and hold [bounds[0], bounds[1]), [bounds[2], bounds[3]) and so on.
  Node set(std::span<const Symbol> bounds);
  // The start of the document `index`, which takes at least `cost` bytes, the first of them
  // one of `starts`.
  Node call(uint32_t index, Cost cost, const ByteSet& starts);
  // A text of the rule `index` of a `Grammar`, whose shortest text has this length.
  Node rule(uint32_t index, Length shortest);
  Node concat(Node head, Node tail);
  Node alt(std::span<const Node> items);
  Node both(std::span<const Node> items);
  Node negate(Node item);
  Node repeat(Node item, uint32_t low, uint32_t high);
  // The runs of `text` from a start to an end, which `flags` mark as for a `Source`.
  Node quote(const std::u32string& text, std::span<const uint8_t> flags);

  // Sets the start, and does at compile time the work that could otherwise stall a request. Raises
  // `LimitError` if there is too much. `others` are the bodies of a grammar's rules.
  void finish(Node start, std::span<const Node> others = {});
  // A character for want of which it has left out a transition, or `kNoSymbol`.
  [[nodiscard]] Symbol lacking() const { return lacking_.load(std::memory_order_relaxed); }
  // Whether some set has one of `kOddCases` by itself, as a letter does whose case is ignored.
  [[nodiscard]] bool has_odd_cases() const { return has_odd_cases_; }
  [[nodiscard]] size_t rule_count() const { return rule_count_; }
  [[nodiscard]] Node start() const { return start_; }
  [[nodiscard]] const ByteSet& call_starts() const { return call_starts_; }
  [[nodiscard]] size_t bytes() const { return bytes_.load(std::memory_order_relaxed); }

  // What `Expression` calls on first use.
  const Edges& compute_edges(Node node);
  Length compute_distance(Node node);
  const Run& compute_run(Node node);
  const Run& compute_widest_run(Node node);
  // The texts of a live state that have the fewest characters. Any thread may call it.
  Node shortest_texts(Node node);

 private:
  using Kind = Expression::Kind;

  // expression.cpp
  Node intern(Kind kind, std::span<const Node> parts, uint32_t low = 0, uint32_t high = 0);
  Expression& create(Kind kind, const Hash& key);
  Node pair(Node head, Node tail);
  Node chain(Node head, Node tail);
  Node rest_of_quote(uint32_t source, uint32_t state);
  bool is_lacking(Symbol first, Symbol last);
  void account();

  // derivatives.cpp. From here on, the lock is held.
  const Edges& edges_of(Node node);
  void append_edge(std::vector<Edge>& edges, const Edge& edge);
  std::vector<Edge> derive(Node node);
  std::vector<Edge> along_the_source(Node node);
  std::vector<Edge> followed_by(Node head, Node tail);
  std::vector<Edge> merged(std::span<const std::span<const Edge>> lists, Kind kind);
  std::vector<Edge> complement_of(std::span<const Edge> edges);

  // runs.cpp
  const Run& run_of(Node node);

  // distances.cpp
  Length distance_of(Node node);
  [[nodiscard]] Length length_of(const Edge& edge) const;
  [[nodiscard]] Length distance_from_parts(Node node) const;
  std::optional<Length> search(Node start, bool must_be_shortest);
  void explore(Node start);
  void unfold(Node start);

  const bool escaped_;
  const std::shared_ptr<const Alphabet> alphabet_;
  std::atomic<Symbol> lacking_{kNoSymbol};
  const uint64_t id_ = fresh_id();
  std::mutex lock_;
  Arena arena_;
  std::unordered_map<Hash, Node, HashHasher> interned_;
  // The length of the shortest text of each document and each rule, by its symbol.
  std::unordered_map<Symbol, Length> call_lengths_;
  size_t rule_count_ = 0;
  bool has_odd_cases_ = false;
  std::vector<Source> sources_;
  ByteSet call_starts_;
  std::atomic<size_t> bytes_{0};
  Node nothing_ = nullptr;
  Node empty_ = nullptr;
  Node any_text_ = nullptr;
  Node start_ = nullptr;
};

inline const Edges& Expression::edges() const {
  const Edges* known = known_edges.load(std::memory_order_acquire);
  return known != nullptr ? *known : automaton->compute_edges(this);
}

inline Length Expression::distance() const {
  const Length known = known_distance.load(std::memory_order_relaxed);
  return known != Length::unknown() ? known : automaton->compute_distance(this);
}

inline bool is_live(const Expression* state) {
  return state != nullptr && !state->distance().is_dead();
}

inline const Run& Expression::run() const {
  const Run* known = known_run.load(std::memory_order_acquire);
  return known != nullptr ? *known : automaton->compute_run(this);
}

inline const Run& Expression::widest_run() const {
  const Run* known = known_widest_run.load(std::memory_order_acquire);
  return known != nullptr ? *known : automaton->compute_widest_run(this);
}

}  // namespace matcher
