// The rules of one array or object: what may come next, and what finishing it costs.
#pragma once

#include "machine/state.h"

namespace matcher {

// What finishing a container costs, and how much of that is the member or item that is under way.
struct Price {
  Cost total = kDead;
  Cost current = 0;

  auto operator<=>(const Price&) const = default;
};

inline Way start_of(const Container& container) {
  return {.container = &container,
          .missing_cost = container.required_cost,
          .missing_saving = container.required_saving,
          .missing = static_cast<uint32_t>(container.required.size())};
}

inline size_t bit_words(const Container& object) { return (object.members.size() + 63) / 64; }

inline bool has_seen(const Way& way, uint32_t member) {
  return way.seen != nullptr && (way.seen[member / 64] >> (member % 64) & 1U) != 0;
}

inline bool can_close(const Way& way) {
  const Container& container = *way.container;
  const bool lacks_a_breach =
      (container.needs_a_breach || container.needs_a_repeat) && !way.has_breached;
  return way.count >= container.least && !lacks_a_breach &&
         (container.is_object ? way.missing == 0 : container.states[way.position].can_close);
}

inline bool has_room_for_optional(const Way& way) {
  return uint64_t{way.count} + way.missing < way.container->most;
}

inline bool takes_extras(const Way& way) {
  const Container& object = *way.container;
  return object.has_extras && has_room_for_optional(way) &&
         (object.order == Order::kAny || way.missing == 0);
}

// A bit for each member that may come next.
std::span<const uint64_t> next_members(const Way& way, Arena& arena);

// The way after a key. The caller must set the member's bit in `seen`, which costs do not need.
Way after_key(const Way& way, const Member& member, bool is_extra);

// The bytes of all that must still come before the closing bracket, each part with a comma.
// With `is_novel`, the item that is under way is unlike all the earlier ones.
Cost parts_cost(const Way& way, bool is_novel = false);

// The lowest price from inside this member's key up to the closing bracket. `key` is the bytes that
// are left of the key itself.
Price price_through(const Way& way, const Member& member, bool is_extra, Cost key);

}  // namespace matcher
