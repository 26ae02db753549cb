// The mask of a reading, as far as it is the same for every request.
#pragma once

#include "machine/machine.h"
#include "masks/context.h"

namespace matcher {

// What `Entry::rise` is measured in. Only requests with a budget need it, and they can count on
// the savings of tokens only if they may use every token.
enum class Measure : uint8_t { kNothing, kBytes, kTokens };

class SharedMasks {
 public:
  SharedMasks(const Context& context, const Program& program, Scratch& scratch, Measure measure)
      : context_(context),
        machine_(program, context.vocabulary->reach(), Machine::Mode::kShared, scratch,
                 scratch.arena),
        measure_(measure) {
    machine_.counts_savings = measure == Measure::kTokens;
  }

  EntryPtr entry_of(const Reading& reading);
  // Looks the reading up in the cache, and computes nothing on a miss.
  Shortcut shortcut_to(const Reading& reading);
  [[nodiscard]] Machine& machine() { return machine_; }

 private:
  class Collector;
  struct TextVisitor;

  Hash key_of(const Reading& reading, uint32_t frames);
  [[nodiscard]] bool measures() const { return measure_ != Measure::kNothing; }
  Cost bound_of(const Reading& reading) { return measures() ? machine_.base_of_rise(reading) : 0; }
  EntryPtr find(const Reading& reading);
  EntryPtr compute(const Reading& reading, const Entry* without_words);
  EntryPtr compute_in_rounds(const Reading& reading);
  EntryPtr compute_round(const Reading& reading, const Entry* last_round);
  EntryPtr finish(const Reading& reading, Collector& collector);
  void walk_string(const Reading& reading, Collector& collector);
  void walk_text(const Reading& reading, Collector& collector, const Entry* last_round = nullptr);
  void try_token_sets(const Reading& reading, Collector& collector);
  void try_control_tokens(const Reading& reading, Collector& collector);

  const Context& context_;
  Machine machine_;
  Measure measure_;
};

}  // namespace matcher
