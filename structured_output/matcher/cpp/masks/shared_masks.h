// The mask of a thread, as far as it is the same for every request.
#pragma once

#include "machine/machine.h"
#include "masks/context.h"

namespace matcher {

class SharedMasks {
 public:
  // With `measures`, entries have their `rise`.
  SharedMasks(const Context& context, const Program& program, Scratch& scratch, bool measures)
      : context_(context),
        machine_(program, context.vocabulary->reach(), Machine::Mode::kShared, scratch,
                 scratch.arena),
        measures_(measures) {}

  EntryPtr entry_of(const Thread& thread);
  [[nodiscard]] Machine& machine() { return machine_; }

 private:
  class Collector;

  Hash key_of(const Thread& thread, uint32_t frames);
  EntryPtr find(const Thread& thread);
  EntryPtr compute(const Thread& thread, const Entry* without_words);
  void walk_string(const Thread& thread, Collector& collector);
  void walk_text(const Thread& thread, Collector& collector);
  void try_control_tokens(const Thread& thread, Collector& collector);

  const Context& context_;
  Machine machine_;
  bool measures_;
};

}  // namespace matcher
