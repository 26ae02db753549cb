// The mask of a thread, as far as it is the same for every request.
#pragma once

#include "machine/machine.h"
#include "masks/context.h"

namespace matcher {

class SharedMasks {
 public:
  // `measures` makes it compute `Entry::rise`, which only requests with a budget need.
  SharedMasks(const Context& context, const Program& program, Scratch& scratch, bool measures)
      : context_(context),
        machine_(program, context.vocabulary->reach(), Machine::Mode::kShared, scratch,
                 scratch.arena),
        measures_(measures) {}

  EntryPtr entry_of(const Thread& thread);
  // Looks the thread up in the cache, and computes nothing on a miss.
  Shortcut shortcut_to(const Thread& thread);
  [[nodiscard]] Machine& machine() { return machine_; }

 private:
  class Collector;
  struct TextVisitor;

  Hash key_of(const Thread& thread, uint32_t frames);
  Cost bound_of(const Thread& thread) { return measures_ ? machine_.base_of_rise(thread) : 0; }
  EntryPtr find(const Thread& thread);
  EntryPtr compute(const Thread& thread, const Entry* without_words);
  EntryPtr compute_in_rounds(const Thread& thread);
  EntryPtr compute_round(const Thread& thread, const Entry* last_round);
  EntryPtr finish(const Thread& thread, Collector& collector);
  void walk_string(const Thread& thread, Collector& collector);
  void walk_text(const Thread& thread, Collector& collector, const Entry* last_round = nullptr);
  void try_token_sets(const Thread& thread, Collector& collector);
  void try_control_tokens(const Thread& thread, Collector& collector);

  const Context& context_;
  Machine machine_;
  bool measures_;
};

}  // namespace matcher
