// Brackets, items and keys.
#include <ranges>

#include "machine/machine.h"
#include "machine/ways.h"

namespace matcher {
namespace {

void add_shapes(const Value& value, const Form& form, bool is_check, std::vector<Way>& ways) {
  for (const Container* container : value.containers) {
    if (container->form == &form && container->cost < kDead) {
      ways.emplace_back(start_of(*container)).is_check = is_check;
    }
  }
}

bool has_a_bit(std::span<const uint64_t> bits) {
  return std::ranges::any_of(bits, [](uint64_t word) { return word != 0; });
}

// Adds the ways that await a member's value: one for its ordinary value, and one for its
// `breaching` value if the container still needs that.
void await_member(Way way, const Member& member, std::vector<Way>& ways) {
  if (cost_of(member.value) < kDead) ways.push_back(way);
  if (way.has_breached || cost_of(member.breaching) >= kDead) return;
  way.awaited = member.breaching;
  way.has_breached = true;
  ways.push_back(way);
}

}  // namespace

// Drops the ways that have failed a check, and the checks that no way needs any more.
// Returns whether any way is left.
bool Machine::settle_checks(const Frame& frame) {
  std::vector<Way>& ways = scratch_.ways;
  if (!frame.duties.needs_search) return !ways.empty();
  // A check comes before the ways that have it.
  ValueCosts& listed = scratch_.outer;
  const auto is_listed = [&](const Value* value) { return listed.get(*value) < kDead; };
  listed.clear(*frame.document);
  for (Way& way : ways) {
    if (std::ranges::all_of(way.container->checks, is_listed)) {
      listed.offer(way.container->owner->index, 0);
    } else {
      way.container = nullptr;
    }
  }
  listed.clear(*frame.document);
  for (Way& way : ways | std::views::reverse) {
    if (way.container != nullptr && way.is_check && !is_listed(way.container->owner))
      way.container = nullptr;
    if (way.container == nullptr) continue;
    for (const Value* check : way.container->checks) listed.offer(check->index, 0);
  }
  std::erase_if(ways, [](const Way& way) { return way.container == nullptr; });
  return !ways.empty();
}

// A copy of `model` with the ways that are in the scratch list.
Frame* Machine::with_ways(const Frame& model) {
  Frame* frame = arena_.make(model);
  frame->ways = arena_.copy<Way>(scratch_.ways);
  frame->is_hashed = false;
  frame->compares_items = false;
  frame->items_differ = true;
  frame->load = frame->ways.size() > 1 ? frame->parent->load : 0;
  Duties duties = frame->parent->duties;
  Cost surcharge = 0;
  Cost saving = kDead;
  for (const Way& way : frame->ways) {
    const Container& container = *way.container;
    const bool compares = container.items_differ || (container.needs_a_repeat && !way.has_breached);
    frame->compares_items = frame->compares_items || compares;
    frame->items_differ = frame->items_differ && (container.items_differ || way.is_check);
    frame->load += 1 + 3 * std::ssize(container.checks) + std::ssize(container.possible) / 8;
    duties.must_differ = duties.must_differ || container.items_differ;
    duties.must_repeat = duties.must_repeat || (container.needs_a_repeat && !way.has_breached);
    duties.needs_search = duties.needs_search || container.needs_search;
    duties.has_scarce_keys = duties.has_scarce_keys || container.has_listed_extras;
    const bool lacks_parts = way.count + way.missing < container.least ||
                             (compares && !container.states[way.position].can_close);
    duties.must_invent = duties.must_invent || ((compares || container.is_object) && lacks_parts);
    surcharge = std::max(surcharge, container.surcharge);
    saving = std::min(saving, way.missing_saving);
  }
  duties.is_compared = duties.is_compared || frame->compares_items;
  duties.has_scarce_keys = duties.has_scarce_keys && duties.needs_search;
  frame->duties = duties;
  frame->surcharge = add(frame->parent->surcharge, surcharge);
  frame->saving = add(frame->parent->saving, saving);
  return frame;
}

bool Machine::open(Reading& reading, const Form& form) {
  list_awaited(*reading.frame);
  scratch_.ways.clear();
  for (const Value* value : scratch_.values) add_shapes(*value, form, false, scratch_.ways);
  if (scratch_.ways.empty()) return false;
  push(reading, form);
  return true;
}

// Opens a frame for the ways in the scratch list. It adds ways for their checks, except for checks
// that `scratch_.inner` lists as already followed.
void Machine::push(Reading& reading, const Form& form) {
  std::vector<Way>& ways = scratch_.ways;
  bool has_checks = false;
  // NOLINTNEXTLINE(modernize-loop-convert): the list grows.
  for (size_t index = 0; index < ways.size(); ++index) {
    for (const Value* check : ways[index].container->checks) {
      has_checks = true;
      if (scratch_.inner.offer(check->index, 0)) add_shapes(*check, form, true, ways);
    }
  }
  if (has_checks) std::ranges::stable_sort(ways, {}, [](auto& way) { return way.container->rank; });
  const Frame& parent = *reading.frame;
  reading.frame = with_ways({.parent = &parent,
                             .document = parent.document,
                             .form = &form,
                             .depth = parent.depth + 1,
                             .is_object = form.has_keys(),
                             .serial = mix(reading.memory.digest, parent.depth)});
  reading.phase = Phase::kOpened;
}

bool Machine::close(Reading& reading) {
  const Frame& frame = *reading.frame;
  ValueCosts& accepted = scratch_.inner;
  accepted.clear(*frame.document);
  bool is_whole = false;
  for (const Way& way : frame.ways) {
    const auto passes = [&](const Value* check) { return accepted.get(*check) < kDead; };
    if (!can_close(way) || !std::ranges::all_of(way.container->checks, passes)) continue;
    accepted.offer(way.container->owner->index, 0);
    is_whole = true;
  }
  if (!is_whole) return false;
  reading.frame = frame.parent;
  const uint64_t identity = mix(frame.contents, frame.is_object ? '}' : ']');
  // An item that repeats another has the same containers at the same depths. So a container that is
  // new at its depth makes the whole item unique.
  if (frame.parent->duties.is_compared && mode_ != Mode::kShared &&
      !is_repeat(reading, mix(identity, frame.depth), true)) {
    reading.is_novel = true;
  }
  return end_value(reading, identity);
}

bool Machine::start_item(Reading& reading) {
  const Frame& frame = *reading.frame;
  scratch_.ways.clear();
  for (const Way& way : frame.ways) {
    const Container& array = *way.container;
    if (way.count >= array.most) continue;
    for (const auto& [value, next] : array.states[way.position].steps) {
      if (value->cost >= kDead || array.states[next].cost >= kDead) continue;
      Way& added = scratch_.ways.emplace_back(way);
      added.awaited = value;
      added.position = next;
      ++added.count;
    }
  }
  if (!settle_checks(frame)) return false;
  if (frame.compares_items) {
    // A first item has nothing to repeat, unless its array is itself inside a compared item.
    const bool is_first = frame.ways[0].count == 0;
    reading.is_novel = is_first && (reading.is_novel || !frame.parent->duties.is_compared);
  }
  reading.frame = with_ways(frame);
  reading.phase = Phase::kBeforeValue;
  return true;
}

bool Machine::can_take_a_key(const Frame& frame) {
  const ArenaScope scope(arena_);
  return std::ranges::any_of(frame.ways, [&](const Way& way) {
    return takes_extras(way) || has_a_bit(next_members(way, arena_));
  });
}

bool Machine::start_key(Reading& reading) {
  const Frame& frame = *reading.frame;
  std::vector<Candidate>& candidates = scratch_.candidates;
  candidates.clear();
  bool has_extras = false;
  for (uint32_t index = 0; index < frame.ways.size(); ++index) {
    const Way& way = frame.ways[index];
    const Container& object = *way.container;
    const auto allowed = next_members(way, arena_);
    if (has_a_bit(allowed) || (takes_extras(way) && !allowed.empty())) {
      candidates.emplace_back(Candidate::start(object.names, index)).allowed = allowed.data();
    }
    for (uint32_t extra = 0; takes_extras(way) && extra < object.extras.size(); ++extra) {
      if (cost_of(object.extras[extra]) >= kDead) continue;
      candidates.push_back(Candidate::start(*object.extras[extra].keys, index, extra));
      has_extras = true;
    }
  }
  const bool may_repeat =
      (has_extras && frame.has_extra_keys) || (frame.duties.is_compared && !reading.is_novel);
  return start_lexeme(reading, Phase::kKey, *frame.form, has_extras, may_repeat);
}

bool Machine::end_key(Reading& reading) {
  const Frame& frame = *reading.frame;
  std::vector<Way>& ways = scratch_.ways;
  ways.clear();
  bool is_extra = false;
  // Each way's named members come before its extras in the list, so a key that is a name is known
  // as one before any extra is tried.
  uint32_t way_that_names_it = kNoLimit;
  for (const Candidate& candidate : reading.lexer.candidates) {
    if (candidate.owner == way_that_names_it || !reading.lexer.is_whole(candidate)) continue;
    const Way& way = frame.ways[candidate.owner];
    const Container& object = *way.container;
    if (candidate.extra != Candidate::kNamed) {
      is_extra = true;
      const Extra& extra = object.extras[candidate.extra];
      await_member(after_key(way, extra, true), extra, ways);
      continue;
    }
    way_that_names_it = candidate.owner;
    if (!candidate.allows(candidate.first)) continue;
    const Member& member = object.members[candidate.first];
    Way next = after_key(way, member, false);
    if (object.order != Order::kFixed) {
      auto* seen = arena_.reserve<uint64_t>(bit_words(object));
      for (size_t word = 0; word < bit_words(object); ++word) {
        seen[word] = way.seen == nullptr ? 0 : way.seen[word];
      }
      seen[candidate.first / 64] |= uint64_t{1} << (candidate.first % 64);
      next.seen = seen;
    }
    await_member(next, member, ways);
  }
  if (!settle_checks(frame)) return false;
  Frame model = frame;
  if (is_extra || frame.duties.is_compared) model.key = remember_text(reading);
  const bool may_repeat = reading.may_repeat && frame.has_extra_keys;
  if (is_extra && is_repeat(reading, mix(frame.serial, model.key), may_repeat)) return false;
  model.has_extra_keys = frame.has_extra_keys || is_extra;
  reading.frame = with_ways(model);
  reading.phase = frame.form->is_styled() ? Phase::kBeforeValue : Phase::kBeforeColon;
  reading.lexer = {};
  reading.may_repeat = false;
  return true;
}

}  // namespace matcher
