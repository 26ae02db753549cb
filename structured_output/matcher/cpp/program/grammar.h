// A context-free grammar, whose rules have regular expressions for bodies.
//
// It holds the half of an Earley parser that does not depend on the stack: sets of items, and the
// transitions between them. As with an automaton, they are built only where outputs go, and every
// request shares them. `machine/parse.h` has the other half.
#pragma once

#include <deque>
#include <memory>

#include "program/automaton.h"

namespace matcher {

class Grammar;
struct Prediction;

// The bytes that it takes until one of the rules that were called has ended.
struct Return {
  // An index into the `calls` of the caller.
  uint32_t call;
  Cost cost;
};

// A rule that is under way.
struct Item {
  uint32_t rule = 0;
  // What is left of its body.
  const Expression* rest = nullptr;
  // The costs from the end of `rest` to the end of each call that this item is part of. The rule
  // was either called directly, or is the first part of a rule that was.
  std::span<const Return> returns;
  // In a rule with a limit on its tokens: those that have ended since it began.
  uint32_t tokens = 0;
};

// Items that began at the same place in the text. Where one of them ends a rule that others began
// with, those others are in the set too. So left recursion, and a chain of rules for the precedence
// of operators, take no room on the stack.
struct ItemSet {
  using Slot = std::atomic<const ItemSet*>;

  Grammar* grammar = nullptr;
  const Prediction* prediction = nullptr;
  uint64_t id = 0;
  // The items, except those that have ended and cannot go on.
  std::span<const Item> items;
  // The rules that may start here, in order.
  std::span<const uint32_t> calls;
  // For each call that the set can end, the lowest cost of doing so. At a cost of 0 it has ended.
  std::span<const Return> returns;
  // The bytes that may come next, and the highest symbol that may. `last_symbol` is unset if only a
  // rule, or nothing, can come next.
  ByteSet bytes;
  std::optional<Symbol> last_symbol;
  bool has_documents = false;
  // It has a rule with a limit on its tokens, and that rule has some text.
  bool counts_tokens = false;
  // False if no character past ASCII can follow, either at once or after some word characters. If
  // the automaton `has_odd_cases`, those do not count.
  bool reaches_wide = false;

  // Worked out on first use: a slot for each ASCII character of `bytes`, and one for each call.
  std::span<Slot> known_after_ascii;
  std::span<Slot> known_after_call;
  mutable Slot known_predicted{nullptr};
  mutable std::atomic<const Item*> known_widest{nullptr};

  // Null if the symbol cannot come.
  [[nodiscard]] const ItemSet* after(Symbol symbol) const;
  [[nodiscard]] const ItemSet& after_call(uint32_t call) const;
  // The starts of the rules that it calls. Sets with the same calls give the same object.
  [[nodiscard]] const ItemSet& predicted() const;
  // The item with the widest run. The set must have items.
  [[nodiscard]] const Item& widest() const;
};

// The rules that start at one place: those that were called, and all that they begin with.
struct Prediction {
  struct Rule {
    std::vector<Return> returns;
    // The rules that begin with this one, each with what is left of it afterwards.
    std::vector<std::pair<uint32_t, const Expression*>> users;
  };

  uint64_t id = fresh_id();
  std::unordered_map<uint32_t, Rule> rules;
};

class Grammar {
 public:
  // `max_tokens` has a limit, or `kNoLimit`, for each rule. One with a limit must be plain text.
  // The first rule is the whole text. The bodies belong to `automaton`, which is finished.
  Grammar(std::shared_ptr<Automaton> automaton, std::vector<const Expression*> bodies,
          std::vector<uint32_t> max_tokens);

  [[nodiscard]] const ItemSet& start() const { return *start_; }
  [[nodiscard]] const std::shared_ptr<Automaton>& automaton() const { return automaton_; }
  [[nodiscard]] size_t bytes() const {
    return automaton_->bytes() + bytes_.load(std::memory_order_relaxed);
  }

  // What `ItemSet` calls on first use. They raise `LimitError` once there are too many sets.
  const ItemSet* compute_after(const ItemSet& set, Symbol symbol);
  // At the end of a token. A rule that has had all its tokens takes the shortest way to its end.
  const ItemSet& after_token(const ItemSet& set);
  const ItemSet& compute_predicted(std::span<const uint32_t> calls);

 private:
  // From here on, the lock is held.
  void predict(Prediction& prediction, uint32_t call, uint32_t called);
  const ItemSet& intern(const Prediction& prediction, std::vector<Item> items,
                        bool has_text = true);
  void describe(ItemSet& set);
  bool reaches_wide(const Expression* start);
  std::span<ItemSet::Slot> slots(size_t count);
  void account(size_t entries);

  const std::shared_ptr<Automaton> automaton_;
  const std::vector<const Expression*> bodies_;
  const std::vector<uint32_t> max_tokens_;
  std::mutex lock_;
  Arena arena_;
  std::unordered_map<Hash, const ItemSet*, HashHasher> sets_;
  std::unordered_map<Hash, const ItemSet*, HashHasher> predicted_;
  std::deque<Prediction> predictions_;
  std::unordered_map<const Expression*, bool> reaches_wide_;
  size_t entries_ = 0;
  std::atomic<size_t> bytes_{0};
  const ItemSet* start_ = nullptr;
};

inline const ItemSet* ItemSet::after(Symbol symbol) const {
  if (symbol >= 0x80)
    return last_symbol >= symbol ? grammar->compute_after(*this, symbol) : nullptr;
  if (!bytes.has(symbol)) return nullptr;
  Slot& slot = known_after_ascii[bytes.ascii_below(symbol)];
  const ItemSet* next = slot.load(std::memory_order_acquire);
  if (next != nullptr) return next;
  next = grammar->compute_after(*this, symbol);
  slot.store(next, std::memory_order_release);
  return next;
}

inline const ItemSet& ItemSet::after_call(uint32_t call) const {
  const ItemSet* next = known_after_call[call].load(std::memory_order_acquire);
  if (next != nullptr) return *next;
  next = grammar->compute_after(*this, kRule + calls[call]);
  known_after_call[call].store(next, std::memory_order_release);
  return *next;
}

inline const ItemSet& ItemSet::predicted() const {
  const ItemSet* set = known_predicted.load(std::memory_order_acquire);
  if (set != nullptr) return *set;
  set = &grammar->compute_predicted(calls);
  known_predicted.store(set, std::memory_order_release);
  return *set;
}

}  // namespace matcher
