// A hash table of cache entries. With open addressing, a look-up mostly reads one line of memory.
#pragma once

#include <utility>

#include "masks/entry.h"

namespace matcher {

// The mask of a state, if it is the same for every request in that state. It is stored in the slot,
// so that most steps never read the entry.
struct Shortcut {
  // Null if there is no such entry, or if requests may have to narrow its mask.
  MaskPtr mask;
  // For a budget: enough tokens to finish the output after any token of the mask.
  Cost ceiling = 0;
};

class Slots {
 public:
  struct alignas(64) Slot {
    Hash key;
    EntryPtr entry;
    Shortcut shortcut;
    bool was_used = false;
  };

  Slot* find(const Hash& key) {
    if (slots_.empty()) return nullptr;
    Slot& slot = slots_[place_of(key)];
    return slot.entry ? &slot : nullptr;
  }

  // Its key must be new.
  void insert(Slot slot) {
    if (2 * ++count_ > slots_.size()) {
      auto old = std::exchange(slots_, std::vector<Slot>(std::max(2 * slots_.size(), kFirstSize)));
      for (Slot& each : old) {
        if (each.entry) slots_[place_of(each.key)] = std::move(each);
      }
    }
    slots_[place_of(slot.key)] = std::move(slot);
  }

  // Moves later slots back into the gap, so that every key can still be reached from its home.
  void erase(Slot& slot) {
    --count_;
    const size_t last = slots_.size() - 1;
    auto gap = static_cast<size_t>(&slot - slots_.data());
    for (size_t next = (gap + 1) & last; slots_[next].entry; next = (next + 1) & last) {
      if (((next - slots_[next].key.high) & last) < ((next - gap) & last)) continue;
      slots_[gap] = std::move(slots_[next]);
      gap = next;
    }
    slots_[gap] = {};
  }

 private:
  static constexpr size_t kFirstSize = 16;

  [[nodiscard]] size_t place_of(const Hash& key) const {
    const size_t last = slots_.size() - 1;
    size_t place = key.high & last;
    while (slots_[place].entry && slots_[place].key != key) place = (place + 1) & last;
    return place;
  }

  std::vector<Slot> slots_;
  size_t count_ = 0;
};

}  // namespace matcher
