#include "machine/ways.h"

namespace matcher {

namespace {

Cost breach_cost(const Way& way) {
  for (const auto& [cost, member] : way.container->breaches) {
    if (member == kNoLimit || !has_seen(way, member)) return cost;
  }
  return kDead;
}

}  // namespace

std::span<const uint64_t> next_members(const Way& way, Arena& arena) {
  const Container& object = *way.container;
  const std::span bits = arena.copy<uint64_t>(object.optional);
  const auto allow = [&](uint32_t index) { bits[index / 64] |= uint64_t{1} << (index % 64); };
  if (object.order == Order::kFixed || !has_room_for_optional(way)) std::ranges::fill(bits, 0);
  if (object.order == Order::kFixed) {
    const auto position = [&](uint32_t index) { return object.members[index].position; };
    auto next = std::ranges::lower_bound(object.possible, way.position, {}, position);
    for (; next != object.possible.end(); ++next) {
      // Passing over a member must leave enough of them to reach `least`.
      if (!object.has_extras && way.count + (object.possible.end() - next) < object.least) break;
      const bool is_required = object.members[*next].required;
      if (is_required || has_room_for_optional(way)) allow(*next);
      if (is_required) break;
    }
    return bits;
  }
  if (object.order == Order::kAny) {
    for (const uint32_t index : object.required) allow(index);
  } else if (way.missing > 0) {
    allow(object.required[object.required.size() - way.missing]);
  }
  for (size_t word = 0; way.seen != nullptr && word < bits.size(); ++word) {
    bits[word] &= ~way.seen[word];
  }
  return bits;
}

Way after_key(const Way& way, const Member& member, bool is_extra) {
  Way next = way;
  next.awaited = member.value;
  ++next.count;
  if (member.required) {
    --next.missing;
    next.missing_saving -= member.saving;
    next.missing_cost = std::max<Cost>(way.missing_cost - cost_of(member), 0);
  }
  if (way.container->order == Order::kFixed) {
    next.position = is_extra ? kNoLimit : member.position + 1;
  }
  return next;
}

Cost parts_cost(const Way& way, bool is_novel) {
  const Container& container = *way.container;
  if (container.is_object) {
    const uint32_t lacking = container.least - std::min(container.least, way.count + way.missing);
    const Cost breach = container.needs_a_breach && !way.has_breached ? breach_cost(way) : 0;
    return add(add(way.missing_cost, breach), times(lacking, container.filler_cost));
  }
  const auto last = static_cast<uint32_t>(container.states.size() - 1);
  uint32_t lacking = container.least - std::min(container.least, std::max(way.count, last));
  if (container.needs_a_repeat && !way.has_breached) {
    // The item that is under way may itself be the repeat.
    lacking = way.count == 0 ? 2 : (way.count > 1 && way.awaited != nullptr && !is_novel ? 0 : 1);
    if (way.count + lacking > container.most) return kDead;
  }
  return add(container.states[way.position].cost, times(lacking, container.filler_cost));
}

Price price_through(const Way& way, const Member& member, bool is_extra, Cost key) {
  Way next = after_key(way, member, is_extra);
  next.has_breached = true;
  const Cost rest = add(parts_cost(next), way.container->form->closing.cost);
  const auto with = [&](const Value* value, Cost breach) {
    const Cost current = add(key, cost_of(value));
    return Price{add(current, add(rest, breach)), current};
  };
  if (!way.container->needs_a_breach || way.has_breached) return with(member.value, 0);
  return std::min(with(member.breaching, 0), with(member.value, breach_cost(way)));
}

}  // namespace matcher
