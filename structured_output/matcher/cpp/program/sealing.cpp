// Sealing a document: working out the bytes that it takes to write each of its parts.
#include "program/document.h"
#include "support/deadline.h"

namespace matcher {
namespace {

// What it may take to make an item or a key differ from all the earlier ones.
constexpr Cost kItemDodge = 24;
constexpr Cost kKeyDodge = 3;

Cost breaching_cost_of(const Member& member) {
  return add(member.key_cost, cost_of(member.breaching));
}

Cost scalar_cost(const Value& value) {
  Cost cost = kDead;
  for (const auto* lexemes : {&value.strings, &value.scalars}) {
    for (const Lexeme* each : *lexemes)
      cost = std::min(cost, add(each->cost, each->form->around()));
  }
  return cost;
}

// What finishing one of its texts may take, from the worst place in it.
Cost dearest_of(const Lexeme& lexeme) {
  if (lexeme.cost >= kDead) return 0;
  if (!lexeme.pattern) return std::ranges::max(lexeme.word_bytes);
  const uint32_t farthest = lexeme.pattern->start()->farthest;
  return farthest < Length::kLongest ? std::max<Cost>(farthest, lexeme.cost) : lexeme.cost;
}

// The same for the most expensive part of a container, which may be needed once the cheaper ones
// are used up.
Cost dearest_part_of(const Container& container) {
  Cost dearest = 0;
  const auto consider = [&](const Value* value, Cost key) {
    if (cost_of(value) < kDead) dearest = std::max(dearest, add(key, value->dearest));
  };
  for (const ArrayState& state : container.states) {
    for (const auto& step : state.steps) consider(step.value, container.form->next.cost);
  }
  for (const Member& member : container.members) consider(member.value, member.key_cost);
  for (const Extra& extra : container.extras) {
    consider(extra.value, add(extra.key_cost, dearest_of(*extra.keys)));
  }
  return dearest;
}

void measure_dearest(Value& value) {
  value.dearest = 0;
  const auto consider = [&](Cost cost) { value.dearest = std::max(value.dearest, cost); };
  for (const auto* lexemes : {&value.strings, &value.scalars}) {
    for (const Lexeme* each : *lexemes) consider(add(dearest_of(*each), each->form->around()));
  }
  for (const Container* container : value.containers) {
    if (container->cost < kDead) consider(add(container->cost, dearest_part_of(*container)));
  }
}

// What it may take beyond the cheapest part to write one that has not come before.
Cost dodge_of(const Container& container) {
  if (container.items_differ) return add(kItemDodge, dearest_part_of(container));
  Cost cheapest = kDead;
  Cost dearest = 0;
  for (const Extra& extra : container.extras) {
    if (cost_of(extra) >= kDead) continue;
    cheapest = std::min(cheapest, cost_of(extra));
    dearest = std::max(dearest, add(cost_of(extra), dearest_of(*extra.keys) - extra.keys->cost));
  }
  return cheapest < kDead ? add(kKeyDodge, dearest - cheapest) : 0;
}

// The bytes of the items that must come, each with a comma.
Cost measure_array(Container& array) {
  const Cost comma = array.form->next.cost;
  Cost repeated = kDead;
  // No step leads to an earlier state.
  for (size_t index = array.states.size(); index-- > 0;) {
    ArrayState& state = array.states[index];
    state.cost = state.can_close ? 0 : kDead;
    for (const auto& [value, next] : state.steps) {
      if (next == index && index + 1 == array.states.size())
        repeated = std::min(repeated, value->cost);
      if (next > index) {
        state.cost = std::min(state.cost, add(add(value->cost, comma), array.states[next].cost));
      }
    }
  }
  array.filler_cost = add(repeated, comma);
  if (array.least > array.most) return kDead;
  const auto last = static_cast<uint32_t>(array.states.size() - 1);
  const uint32_t more = array.needs_a_repeat ? 2 : array.least - std::min(array.least, last);
  return add(array.states[0].cost, times(more, array.filler_cost));
}

void list_members(Container& object) {
  object.possible.clear();
  object.required.clear();
  object.optional.assign((object.members.size() + 63) / 64, 0);
  for (uint32_t index = 0; index < object.members.size(); ++index) {
    const Member& member = object.members[index];
    if (member.required) object.required.push_back(index);
    if (cost_of(member) >= kDead) continue;
    object.possible.push_back(index);
    if (!member.required) object.optional[index / 64] |= uint64_t{1} << (index % 64);
  }
  object.breaches.clear();
  for (uint32_t index = 0; object.needs_a_breach && index < object.members.size(); ++index) {
    object.breaches.emplace_back(breaching_cost_of(object.members[index]), index);
  }
  for (const Extra& extra : object.extras) {
    if (object.needs_a_breach) object.breaches.emplace_back(breaching_cost_of(extra), kNoLimit);
  }
  std::ranges::sort(object.breaches);
  const auto position = [&](uint32_t index) { return object.members[index].position; };
  std::ranges::sort(object.possible, {}, position);
  std::ranges::sort(object.required, {}, position);
}

// An upper bound on the cost of each of `needed` optional members, which are added only to reach
// `least`.
Cost filler_cost_of(const Container& object, uint32_t needed) {
  Cost extra = kDead;
  for (const Extra& each : object.extras) extra = std::min(extra, add(cost_of(each), kKeyDodge));
  std::vector<Cost> costs;
  for (const Member& member : object.members) {
    if (!member.required && cost_of(member) < kDead) costs.push_back(cost_of(member));
  }
  if (costs.size() < needed) {
    return costs.empty() ? extra : std::max(extra, std::ranges::max(costs));
  }
  std::ranges::sort(costs);
  // In a fixed order the cheap ones may have been passed over.
  return std::min(extra, object.order == Order::kFixed ? costs.back() : costs[needed - 1]);
}

Cost measure_object(Container& object) {
  object.required_cost = 0;
  uint32_t required = 0;
  Cost breach = object.needs_a_breach ? kDead : 0;
  for (const Member& member : object.members) {
    if (member.required) object.required_cost = add(object.required_cost, cost_of(member));
    required += member.required ? 1 : 0;
    breach = std::min(breach, breaching_cost_of(member));
  }
  object.has_extras = false;
  for (const Extra& extra : object.extras) {
    object.has_listed_extras = object.has_listed_extras || !extra.keys->pattern;
    object.has_extras = object.has_extras || cost_of(extra) < kDead;
    breach = std::min(breach, breaching_cost_of(extra));
  }
  if (std::max(object.least, required) > object.most) return kDead;
  const uint32_t needed = object.least - std::min(object.least, required);
  if (needed > 0) object.filler_cost = filler_cost_of(object, needed);
  return add(add(object.required_cost, breach), times(needed, object.filler_cost));
}

Cost measure(Container& container) {
  const Cost parts = container.is_object ? measure_object(container) : measure_array(container);
  const Form& form = *container.form;
  Cost cost = add(form.from_the_first(parts), form.around());
  for (const Value* check : container.checks) {
    Cost cheapest = kDead;
    for (const Container* other : check->containers) {
      if (other->form == &form) cheapest = std::min(cheapest, other->cost);
    }
    cost = add(cost, cheapest >= kDead ? kDead : cheapest - form.around());
  }
  container.surcharge = std::max<Cost>(container.proven_cost - cost, 0);
  return std::max(cost, container.proven_cost);
}

}  // namespace

void Document::rank_containers() {
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (Container& container : containers_) {
      for (const Value* check : container.checks) {
        Deadline::check(check->containers.size());
        for (const Container* other : check->containers) {
          if (other->form != container.form || other->rank < container.rank) continue;
          container.rank = other->rank + 1;
          require(container.rank <= containers_.size(), "a value is a check of itself");
          has_changed = true;
        }
      }
    }
  }
}

void Document::seal() {
  check_forms();
  rank_containers();
  for (Value& value : values_) value.cost = scalar_cost(value);
  for (Container& container : containers_) container.cost = kDead;
  // Costs only fall. Inner values come later, so going backwards settles most in the first round.
  for (bool has_changed = true; has_changed;) {
    has_changed = false;
    for (size_t index = containers_.size(); index-- > 0;) {
      Container& container = containers_[index];
      Deadline::check(1 + container.members.size() + container.states.size());
      const Cost cost = measure(container);
      if (cost >= container.cost) continue;
      container.cost = cost;
      Value& owner = values_[container.owner->index];
      owner.cost = std::min(owner.cost, cost);
      has_changed = true;
    }
  }
  for (Container& container : containers_) {
    if (container.is_object) list_members(container);
  }
  for (size_t index = values_.size(); index-- > 0;) measure_dearest(values_[index]);
  for (Container& container : containers_) {
    container.surcharge = add(container.surcharge, dodge_of(container));
    // The proofs may have ruled out all extras but those with a finite list of keys, which can run
    // out.
    const auto is_limited = [](const Extra& extra) {
      return !extra.keys->pattern || cost_of(extra) >= kDead;
    };
    if (container.has_extras && std::ranges::all_of(container.extras, is_limited)) {
      container.needs_search = true;
    }
  }
  count_bytes();
}

}  // namespace matcher
