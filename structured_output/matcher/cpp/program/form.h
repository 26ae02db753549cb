// How a value is set off from what surrounds it.
//
// JSON's punctuation is built into the machine. Any other style gives its own as marks, which are
// automata over bytes and control tokens:
//
//   a string or a scalar:  opening text closing
//   an array:              opening [first item (next item)*] closing
//   an object:             opening [first key key_end value (next key key_end value)*] closing
#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "program/automaton.h"

namespace matcher {

struct Mark {
  // None in JSON.
  std::shared_ptr<Automaton> automaton;
  Cost cost = 0;

  [[nodiscard]] const Expression* start() const { return automaton->start(); }
  [[nodiscard]] bool may_be_empty() const { return cost == 0; }
};

struct Form {
  uint64_t id = fresh_id();
  Mark opening;
  Mark closing;
  Mark first;
  Mark next;
  Mark key_end;
  // Its strings, or its keys, have JSON's escapes.
  bool has_escapes = false;
  // The bytes with which the mark after a string or a key can start.
  ByteSet closers;
  // The text itself cannot hold those bytes, so one of them is sure to end it.
  bool closers_are_final = true;

  [[nodiscard]] bool is_styled() const { return opening.automaton != nullptr; }
  [[nodiscard]] bool has_keys() const { return !key_end.may_be_empty(); }
  [[nodiscard]] Cost around() const { return opening.cost + closing.cost; }
  // `parts` is the cost of a container's items or members, each counted with a `next` before it.
  // Returns that cost with `first` before the first one instead.
  [[nodiscard]] Cost from_the_first(Cost parts) const {
    return parts == 0 ? 0 : add(parts < kDead ? parts - next.cost : kDead, first.cost);
  }

  // `key_end` is empty but for an object, and `first` and `next` for a string or a scalar.
  static Form of_marks(std::array<std::shared_ptr<Automaton>, 5> marks, bool has_escapes);
};

// The bytes with which a JSON value can start.
constexpr std::string_view kValueStarts = "\"[{-0123456789tfn";

extern const Form kJsonString;
extern const Form kJsonScalar;
extern const Form kJsonArray;
extern const Form kJsonObject;

// The bytes that can come next in a mark.
ByteSet bytes_after(const Expression& mark);

// The symbols that it takes to finish a mark that must take at least one more.
Cost rest_of(const Expression& mark);

}  // namespace matcher
