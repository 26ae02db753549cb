// What finishing an output costs, summed from the innermost frame outwards.
#include "machine/machine.h"
#include "machine/ways.h"

namespace matcher {
namespace {

// An array has at most a million items. So a value that can be completed in more than 2 ** 21 ways
// can always be made unique.
constexpr uint32_t kPlentyBits = 21;
// Past this many characters, further digits may no longer change the double that a number is.
constexpr uint32_t kMaxTellingCharacters = 8;

bool has_plenty_of_endings(const Reading& reading) {
  const Lexer& lexer = reading.lexer;
  if (lexer.spelling.is_partial()) return false;
  if (reading.phase_after_marks() == Phase::kScalar && lexer.characters > kMaxTellingCharacters)
    return false;
  return std::ranges::any_of(lexer.candidates, [&](const Candidate& candidate) {
    if (candidate.state == nullptr || candidate.lexeme->multiples) return false;
    const Run& run = candidate.state->run();
    const uint32_t room = lexer.room(candidate);
    const uint64_t length = std::min(run.length, room - std::min(room, run.farthest.characters));
    const auto size = static_cast<uint32_t>(std::max(run.characters.size(), 1));
    return length * (std::bit_width(size) - 1) >= kPlentyBits;
  });
}

// Whether it is in a string that is a whole item of a unique array, and may yet be an earlier one.
bool is_a_unique_string(const Reading& reading) {
  return reading.may_repeat && reading.frame->items_differ &&
         reading.phase_after_marks() == Phase::kString;
}

// How many fewer tokens than bytes its shortest ending is sure to have.
Cost saving_of(const Reading& reading) {
  const Frame& frame = *reading.frame;
  const Phase phase = reading.phase_after_marks();
  const bool awaits_a_value = phase == Phase::kBeforeValue || phase == Phase::kBeforeColon;
  // A key that has started, or that has no comma, is not the text that was counted.
  const bool is_at_a_key =
      phase == Phase::kOpened || phase == Phase::kBeforeKey || phase == Phase::kKey;
  if (!awaits_a_value && !is_at_a_key) return frame.saving;
  Cost least = kDead;
  for (const Way& way : frame.ways) {
    const Cost change = awaits_a_value ? way.awaited->saving : -way.container->key_saving;
    least = std::min(least, std::max<Cost>(way.missing_saving + change, 0));
  }
  return least + (frame.parent == nullptr ? 0 : frame.parent->saving);
}

Cost text_cost(const Reading& reading) {
  const Spelling& spelling = reading.lexer.spelling;
  if (!spelling.is_partial()) return reading.text.cost();
  Cost best = kDead;
  reading.text.for_each_edge(spelling.first(), spelling.last(),
                             [&](const Edge& /*edge*/, Cost after) {
                               best = std::min(best, after + spelling.fewest_bytes());
                             });
  return best;
}

}  // namespace

bool Machine::needs_proof(const Reading& reading) {
  const Frame* frame = reading.frame;
  if (frame == nullptr) return false;
  if (frame->duties.needs_search) return true;
  const Phase phase = reading.phase_after_marks();
  const bool is_between = phase == Phase::kAfterValue || phase == Phase::kOpened;
  const bool is_in_an_item = (is_between ? frame->parent : frame)->duties.is_compared;
  return (reading.may_repeat || (is_in_an_item && !reading.is_novel)) &&
         !has_plenty_of_endings(reading);
}

bool Machine::is_routine(const Reading& reading) {
  const Frame* frame = reading.frame;
  return frame == nullptr || (frame->duties.bits() == 0 && !reading.may_repeat &&
                              !(reading.phase == Phase::kBeforeKey && frame->has_extra_keys));
}

Cost Machine::bound(const Reading& reading, Cost cost) const {
  if (reading.frame == nullptr) return cost;
  const Cost bytes = add(cost, reading.frame->surcharge);
  return counts_savings && bytes < kHuge ? bytes - saving_of(reading) : bytes;
}

bool Machine::counts_unused_words(const Reading& reading) const {
  return mode_ != Mode::kShared && is_a_unique_string(reading) &&
         !reading.frame->duties.needs_search && !reading.frame->parent->duties.is_compared &&
         std::ranges::none_of(reading.lexer.candidates, &Candidate::state);
}

Cost Machine::cost(const Reading& reading) {
  if (reading.phase != Phase::kMark) return cost_past_marks(reading);
  return add(rest_of(*reading.mark), cost_past_marks(reading.resumed()));
}

Cost Machine::cost_past_marks(const Reading& reading) {
  if (reading.frame == nullptr) return reading.phase == Phase::kText ? text_cost(reading) : 0;
  const Frame& frame = *reading.frame;
  scratch_.inner.clear(*frame.document);
  if (reading.phase == Phase::kString || reading.phase == Phase::kScalar) {
    price_lexeme(reading);
    return climb(&frame, reading.is_novel);
  }
  if (reading.phase == Phase::kBeforeValue || reading.phase == Phase::kBeforeColon) {
    for (const Way& way : frame.ways) scratch_.inner.offer(way.awaited->index, way.awaited->cost);
    return add(climb(&frame, reading.is_novel), reading.phase == Phase::kBeforeColon ? 1 : 0);
  }
  std::vector<Price>& prices = scratch_.way_costs;
  prices.assign(frame.ways.size(), {});
  for (size_t index = 0; index < prices.size() && reading.phase != Phase::kKey; ++index) {
    const Cost parts = parts_cost(frame.ways[index]);
    if (reading.phase == Phase::kBeforeKey) {
      prices[index] = price_next_key(frame.ways[index]);
    } else {
      const bool is_first = reading.phase == Phase::kOpened;
      prices[index].total =
          add(is_first ? frame.form->from_the_first(parts) : parts, frame.form->closing.cost);
    }
  }
  if (reading.phase == Phase::kKey) price_key(reading);
  price_container(frame, scratch_.inner, reading.phase == Phase::kAfterValue);
  return climb(frame.parent, reading.is_novel);
}

void Machine::price_lexeme(const Reading& reading) {
  const Lexer& lexer = reading.lexer;
  const bool skips_used = mode_ != Mode::kShared && is_a_unique_string(reading);
  for (const Candidate& candidate : lexer.candidates) {
    Cost best = candidate.state == nullptr ? kDead : lexer.pattern_cost(candidate);
    for (uint32_t word = candidate.first; word < candidate.end; ++word) {
      const Cost cost = lexer.word_cost(candidate, word);
      if (cost >= best) continue;
      if (!skips_used || !is_an_earlier_item(reading, candidate.lexeme->words[word])) best = cost;
    }
    scratch_.inner.offer(candidate.owner, add(best, lexer.form->closing.cost));
  }
}

Price Machine::price_next_key(const Way& way) {
  const Container& object = *way.container;
  Price best;
  const auto consider = [&](const Member& member, bool is_extra) {
    // The comma has been written.
    best = std::min(best, price_through(way, member, is_extra, member.key_cost - 1));
  };
  const ArenaScope scope(arena_);
  const Candidate names{.allowed = next_members(way, arena_).data()};
  // A member that must come adds nothing, so no other can be cheaper.
  const auto& members = way.missing > 0 ? object.required : object.possible;
  for (const uint32_t index : members) {
    if (names.allows(index)) consider(object.members[index], false);
  }
  for (const Extra& extra : object.extras) {
    if (takes_extras(way) && cost_of(extra) < kDead) consider(extra, true);
  }
  return best;
}

void Machine::price_key(const Reading& reading) {
  const Lexer& lexer = reading.lexer;
  const Frame& frame = *reading.frame;
  const Cost closing = frame.form->key_end.cost;
  uint32_t way_that_names_it = kNoLimit;
  for (const Candidate& candidate : lexer.candidates) {
    const Way& way = frame.ways[candidate.owner];
    const bool is_extra = candidate.extra != Candidate::kNamed;
    const auto consider = [&](const Member& member, Cost text) {
      Price& best = scratch_.way_costs[candidate.owner];
      best = std::min(best, price_through(way, member, is_extra, add(text, closing)));
    };
    if (candidate.state != nullptr) {
      // An extra cannot stop at a member's name.
      const Cost least = candidate.owner == way_that_names_it ? 1 : 0;
      consider(way.container->extras[candidate.extra],
               std::max(lexer.pattern_cost(candidate), least));
      continue;
    }
    if (!is_extra && lexer.is_whole(candidate)) way_that_names_it = candidate.owner;
    for (uint32_t word = candidate.first; word < candidate.end; ++word) {
      if (!candidate.allows(word)) continue;
      consider(is_extra ? way.container->extras[candidate.extra] : way.container->members[word],
               lexer.word_cost(candidate, word));
    }
  }
}

// Turns the price of each way into the price of each `Value` that the container may be.
void Machine::price_container(const Frame& frame, ValueCosts& values, bool is_after_a_part) {
  for (size_t index = 0; index < frame.ways.size(); ++index) {
    const Way& way = frame.ways[index];
    Price price = scratch_.way_costs[index];
    const bool is_full = is_after_a_part && way.count >= way.container->most;
    for (const Value* check : way.container->checks) {
      if (price.total >= kDead) break;
      // A check adds the parts that it needs later on. It shares the current one, and the bracket.
      const Price own = values.price(*check);
      const Cost later = own.total - own.current - frame.form->closing.cost;
      const Cost more = std::max<Cost>(own.current - price.current, 0);
      price = own.total >= kDead || (is_full && later > 0)
                  ? Price{}
                  : Price{add(price.total, later + more), price.current + more};
    }
    values.offer(way.container->owner->index, price.total, price.current);
  }
}

// The cost of finishing the whole output. `scratch_.inner` must have the cost of finishing each
// value that `frame` awaits.
Cost Machine::climb(const Frame* frame, bool is_novel) {
  // If a frame has a single way, the cost after its awaited value is a constant. It is cached in
  // that frame's `tail`.
  const Frame* keeper = nullptr;
  Cost above_keeper = 0;
  Cost total = 0;
  for (;; frame = frame->parent) {
    note_read(*frame);
    // The value is written once, however many ways and checks await it. They differ by the rest.
    Cost cheapest = kDead;
    for (const Way& way : frame->ways)
      cheapest = std::min(cheapest, scratch_.inner.get(*way.awaited));
    if (cheapest >= kDead) return kDead;
    total = add(total, cheapest);
    if (frame->ways.size() == 1 && !frame->duties.must_repeat) {
      Cost tail = frame->tail.get();
      if (frame->depth == 0) tail = frame->after.cost();
      if (tail != LazyCost::kUnknown) {
        total = add(total, tail);
        break;
      }
      if (keeper == nullptr) {
        keeper = frame;
        above_keeper = total;
      }
    }
    scratch_.way_costs.clear();
    for (const Way& way : frame->ways) {
      const Cost value = scratch_.inner.get(*way.awaited);
      const Cost rest = add(parts_cost(way, is_novel), frame->form->closing.cost);
      scratch_.way_costs.push_back(
          value >= kDead ? Price{} : Price{add(value - cheapest, rest), value - cheapest});
    }
    scratch_.outer.clear(*frame->document);
    price_container(*frame, scratch_.outer, true);
    std::swap(scratch_.inner, scratch_.outer);
  }
  if (keeper != nullptr && total < kHuge) keeper->tail.set(total - above_keeper);
  return total;
}

}  // namespace matcher
