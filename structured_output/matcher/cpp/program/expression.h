// Regular expressions with `and` and `not`. Each is also a state of its automaton: the state in
// which exactly its texts may still follow.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "support/basics.h"
#include "support/char_set.h"

namespace matcher {

class Automaton;
struct Expression;

// The length of a text. Lengths are ordered by their characters, and then by their bytes.
struct alignas(8) Length {
  static constexpr uint32_t kLongest = INT32_MAX;

  uint32_t characters = 0;
  uint32_t bytes = 0;

  static constexpr Length dead() { return {UINT32_MAX, 0}; }
  static constexpr Length unknown() { return {UINT32_MAX, 1}; }
  static uint32_t capped(uint64_t count) {
    return static_cast<uint32_t>(std::min<uint64_t>(count, kLongest));
  }

  [[nodiscard]] bool is_dead() const { return characters == UINT32_MAX; }
  Length operator+(Length other) const {
    if (is_dead() || other.is_dead()) return dead();
    return {capped(uint64_t{characters} + other.characters), capped(uint64_t{bytes} + other.bytes)};
  }
  Length operator*(uint32_t count) const {
    if (count != 0 && is_dead()) return dead();
    return {capped(uint64_t{characters} * count), capped(uint64_t{bytes} * count)};
  }
  auto operator<=>(const Length&) const = default;
};

struct Edge {
  Symbol first;
  Symbol last;
  const Expression* target;
};

// The transitions out of one state, in the order of their symbols.
struct Edges {
  std::span<const Edge> list;
  // Those of `list` that start documents.
  std::span<const Edge> calls;
  // For each ASCII character, one more than the index of its edge, or 0.
  std::array<uint8_t, 128> ascii{};
  // A bit for each ASCII character that has an edge.
  std::array<uint64_t, 2> ascii_bits{};

  // "Wide" characters are those past ASCII. `wide_target` is the state that most of them lead to,
  // and `wide_hash` a hash of that set of characters. `has_other_wide` says that some lead
  // elsewhere.
  const Expression* wide_target = nullptr;
  uint64_t wide_hash = 0;
  bool has_other_wide = false;

  // The edges from the first that could hold `symbol` on.
  [[nodiscard]] std::span<const Edge> from(Symbol symbol) const {
    return {std::ranges::lower_bound(list, symbol, {}, &Edge::last), list.end()};
  }
  // Whether every character past ASCII leads to `state`.
  [[nodiscard]] bool all_wide_lead_to(const Expression* state) const {
    Symbol next = 0x80;
    for (const Edge& edge : from(next)) {
      if (edge.first > next || edge.target != state) break;
      next = edge.last == 0xD7FF ? 0xE000 : edge.last + 1;
    }
    return next >= kControl;
  }
  [[nodiscard]] const Expression* target(Symbol symbol) const {
    if (symbol < ascii.size()) return ascii[symbol] == 0 ? nullptr : list[ascii[symbol] - 1].target;
    const auto rest = from(symbol);
    return !rest.empty() && rest[0].first <= symbol ? rest[0].target : nullptr;
  }
};

// A set of characters such that a state allows any text of up to `length` of them. Inside a string
// that is most of the vocabulary, and a walk allows it without looking at each token.
struct Run {
  CharSet characters;
  uint32_t length = 0;  // `kNoLimit` if the run ends in a loop.
  Length farthest;      // No state of the run is farther than this from an end.
  // If set, the run also has the characters that lead to these edges' `wide_target`, such as the
  // letters of `\w`. Unless it `has_other_wide`, none of its states takes any others past ASCII.
  const Edges* wide = nullptr;
  bool has_other_wide = false;
  // All its texts of one length lead to the same state.
  bool is_uniform = true;
  bool loops_at_once = false;
  bool can_always_end = true;

  // Higher for a run that spares a walk more work.
  [[nodiscard]] int breadth() const;
};

struct Expression {
  enum class Kind : uint8_t { kNothing, kEmpty, kSet, kConcat, kAlt, kAnd, kNot, kRepeat, kQuote };

  // Worked out on first use, under the automaton's lock, and read without it.
  mutable std::atomic<const Edges*> known_edges{nullptr};
  mutable std::atomic<Length> known_distance{Length::unknown()};
  mutable std::atomic<const Run*> known_run{nullptr};
  mutable std::atomic<const Run*> known_widest_run{nullptr};

  Automaton* automaton = nullptr;
  uint64_t id = 0;
  Kind kind = Kind::kNothing;
  bool nullable = false;
  bool is_text = true;      // It has no control token, document or rule.
  bool is_counted = false;  // It has a repeat with a bound.
  bool has_an_and = false;
  bool has_a_quote = false;
  // A repeat's counts. For a quote, the state and the number of its `Source`.
  uint32_t low = 0;
  uint32_t high = 0;
  // Bounds on the characters of its texts. A search raises `shortest` as it learns more.
  mutable uint32_t shortest = 0;
  uint32_t longest = 0;
  // No state that can follow is more characters than this from an end.
  uint32_t farthest = 0;
  // Equal for expressions that differ only in their counts.
  uint64_t skeleton = 0;
  std::span<const Expression* const> parts;
  std::span<const Edge> ranges;  // A set's symbols.

  [[nodiscard]] const Edges& edges() const;
  // The length of its shortest text.
  [[nodiscard]] Length distance() const;
  // `run` is always uniform. `widest_run` need not be, and so may have more characters.
  [[nodiscard]] const Run& run() const;
  [[nodiscard]] const Run& widest_run() const;
};

}  // namespace matcher
