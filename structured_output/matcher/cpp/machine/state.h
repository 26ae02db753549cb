// Where an output stands in its program.
//
// A state has a `Reading` for each way to read the text so far, such as whether a document has
// started. A reading has a stack of frames, one for each open array or
// object. The alternatives of an `anyOf` open and close on the same brackets, so they share one
// frame, which has a `Way` for each. A stack thus never forks, however many alternatives a schema
// nests.
//
// Frames never change once a step has returned, so states share them.
#pragma once

#include "machine/lexer.h"
#include "machine/memory.h"
#include "machine/text_state.h"

namespace matcher {

inline bool is_whitespace(Symbol symbol) {
  return symbol == ' ' || symbol == '\n' || symbol == '\t' || symbol == '\r';
}

enum class Phase : uint8_t {
  kFree,  // There is no constraint.
  kText,  // Outside documents.
  kBeforeValue,
  kString,
  kScalar,
  kAfterValue,
  kOpened,  // After an opening bracket.
  kBeforeKey,
  kKey,
  kBeforeColon,
  kMark,  // In the punctuation of a document that is not JSON.
  kDone,  // After a document that nothing follows.
};

// How far an array or an object has got as one of its shapes.
struct Way {
  const Container* container = nullptr;  // None at the root of a document.
  // The value that is under way. The other fields are as they will be after it.
  const Value* awaited = nullptr;
  // A bit for each member that has come. Null in a fixed order, and before the first member.
  const uint64_t* seen = nullptr;
  // What the required members that have not come cost and save, and how many they are.
  Cost missing_cost = 0;
  Cost missing_saving = 0;
  uint32_t missing = 0;
  uint32_t count = 0;
  // An array's state or, in a fixed order, the position of the first member that may still come.
  uint32_t position = 0;
  // The container's `needs_a_breach` or `needs_a_repeat` has been met.
  bool has_breached = false;
  // It is followed only as a check of other ways.
  bool is_check = false;
};

// A cost that is worked out on first use, by whichever threads get there. A copy starts unknown.
class LazyCost {
 public:
  static constexpr Cost kUnknown = -1;

  LazyCost() = default;
  LazyCost(const LazyCost& /*other*/) {}
  LazyCost& operator=(const LazyCost&) = delete;

  [[nodiscard]] Cost get() const { return value_.load(std::memory_order_relaxed); }
  void set(Cost cost) const { value_.store(cost, std::memory_order_relaxed); }

 private:
  mutable std::atomic<Cost> value_{kUnknown};
};

// Conditions that make finishing an output harder than following costs. A frame inherits those of
// the frames around it.
struct Duties {
  bool needs_search = false;
  // It is, or is inside, an array whose items are compared.
  bool is_compared = false;
  // The items of such an array must all differ, or two must be equal.
  bool must_differ = false;
  bool must_repeat = false;
  // To reach a minimum count, more distinct keys or items must be made up.
  bool must_invent = false;
  // The unnamed keys come from a finite list, so a search depends on which have been used.
  bool has_scarce_keys = false;

  [[nodiscard]] uint32_t bits() const {
    return (needs_search ? 1U : 0U) | (is_compared ? 2U : 0U) | (must_differ ? 4U : 0U) |
           (must_invent ? 8U : 0U) | (has_scarce_keys ? 16U : 0U) | (must_repeat ? 32U : 0U);
  }
};

struct Frame {
  const Frame* parent = nullptr;
  const Document* document = nullptr;
  // The form, which all its ways share. Null at the root.
  const Form* form = nullptr;
  // At the root: the state of the text after the document, if any follows.
  TextState after;
  std::span<const Way> ways;
  uint32_t depth = 0;
  bool is_object = false;
  bool compares_items = false;
  // No way of it, checks apart, takes an item twice.
  bool items_differ = false;
  bool has_extra_keys = false;
  Duties duties;
  // The sum of `Container::surcharge` over this frame and those around it.
  Cost surcharge = 0;
  // The same for the least `Way::missing_saving` of each.
  Cost saving = 0;
  // About how many ways, checks and members one step or one cost looks at.
  int64_t load = 0;

  // Mixed into the hashes of its keys or items in `Memory`, to keep them apart from those of other
  // containers.
  uint64_t serial = 0;
  // Inside compared items: hashes of its parts so far, and of the key that is under way.
  uint64_t contents = 0;
  uint64_t key = 0;

  // With a single way: what finishing the output costs after the awaited value.
  LazyCost tail;

  // Filled in by `Machine::hash_frames`, before any other thread can see the frame.
  mutable bool is_hashed = false;
  mutable Hash own_hash;
  mutable Hash stack_hash;
  mutable uint64_t stack_contents = 0;
};

struct Reading {
  const Frame* frame = nullptr;
  TextState text;  // In `kText`.
  // In `kMark`. The other fields are as they will be after it, but for the phase.
  const Expression* mark = nullptr;
  Lexer lexer;
  Memory memory;
  // While the string so far is a prefix of remembered texts: the tree of their next characters.
  const Memory::Node* rivals = nullptr;
  Phase phase = Phase::kFree;
  Phase resumed_phase = Phase::kFree;
  uint8_t whitespace = 0;
  // The string that is under way may yet turn out to be an earlier one.
  bool may_repeat = false;
  // The current item is sure to be unique, as it has a part that no earlier item has.
  bool is_novel = false;
  // Some text was left out of the memory, so no string can be known to be new.
  bool has_gaps = false;
  // For a walk: whether the string that it started in has ended, and how many tests for a repeat
  // `Mode::kShared` has skipped.
  bool has_left_lexeme = false;
  uint8_t lookups = 0;
  // For a walk: the next symbol must end the string, even if the string could hold it.
  bool must_leave = false;

  [[nodiscard]] bool is_in_string() const {
    return phase == Phase::kString || phase == Phase::kKey;
  }

  [[nodiscard]] bool needs_search() const { return frame != nullptr && frame->duties.needs_search; }

  [[nodiscard]] bool is_among_marks() const {
    return phase == Phase::kMark || (frame != nullptr && frame->document->is_styled());
  }

  // In `kMark`: the reading after the mark.
  [[nodiscard]] Reading resumed() const {
    Reading next = *this;
    next.phase = resumed_phase;
    next.mark = nullptr;
    return next;
  }

  [[nodiscard]] Phase phase_after_marks() const {
    return phase == Phase::kMark ? resumed_phase : phase;
  }

  [[nodiscard]] bool is_complete() const {
    return phase == Phase::kFree || phase == Phase::kDone ||
           (phase == Phase::kText && text.is_complete() && !lexer.spelling.is_partial());
  }
};

}  // namespace matcher
