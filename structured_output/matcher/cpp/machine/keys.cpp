// Hashes of states, for the caches.
#include "machine/machine.h"
#include "machine/ways.h"

namespace matcher {
namespace {

void add_way(Hash& hash, const Way& way, uint32_t reach) {
  hash.add(way.awaited == nullptr ? kNoLimit : way.awaited->index, way.position);
  if (way.container == nullptr) return;
  const Container& container = *way.container;
  // Counts that have reached the minimum, and that no token can take to the maximum, have the same
  // mask. They get the same hash.
  const bool is_far = uint64_t{way.count} + way.missing + reach < container.most;
  const uint32_t enough = std::max(container.least, 1U);
  hash.add(container.id)
      .add(is_far ? std::min(way.count, enough) : way.count + enough + 1,
           (way.has_breached ? 1U : 0U) | (way.is_check ? 2U : 0U));
  for (size_t word = 0; way.seen != nullptr && word < bit_words(container); ++word) {
    hash.add(way.seen[word]);
  }
}

// A hash of the current string or number. `0e1`, `0e2` and so on are all zero, so they get the same
// one.
uint64_t hash_of_value_so_far(const Reading& reading) {
  if (reading.phase != Phase::kScalar) return hash_of(reading.lexer.text);
  const std::string text = ascii_of(reading.lexer.text);
  const size_t end = text.find_first_not_of("-0.");
  const bool stays_zero = end != std::string::npos && (text[end] == 'e' || text[end] == 'E');
  return stays_zero ? 1 : hash_of(reading.lexer.text);
}

}  // namespace

void Machine::hash_frames(const Frame* frame) {
  std::vector<const Frame*>& fresh = scratch_.frames;
  for (; frame != nullptr && !frame->is_hashed; frame = frame->parent) fresh.push_back(frame);
  for (; !fresh.empty(); fresh.pop_back()) {
    const Frame& next = *fresh.back();
    Hash hash;
    if (next.parent == nullptr) {
      next.after.add_to(hash.add(next.document->id()));
    } else {
      hash.add(next.parent->duties.bits(), next.has_extra_keys ? 1 : 0);
    }
    for (const Way& way : next.ways) add_way(hash, way, reach_);
    next.own_hash = next.stack_hash = hash;
    if (next.parent != nullptr) next.stack_hash.add(next.parent->stack_hash);
    if (next.parent != nullptr && next.parent->duties.is_compared) {
      next.stack_contents = mix(mix(next.parent->stack_contents, next.contents), next.key);
    }
    next.is_hashed = true;
  }
}

Hash Machine::local_key(const Reading& reading) const {
  Hash hash;
  const uint32_t flags = (reading.may_repeat ? 1U : 0U) | (reading.is_novel ? 2U : 0U);
  hash.add(static_cast<uint32_t>(reading.phase) << 8U | flags, reading.whitespace);
  const Phase phase = reading.phase_after_marks();
  if (reading.phase == Phase::kMark) hash.add(reading.mark->id).add(static_cast<uint32_t>(phase));
  if (phase == Phase::kText) reading.text.add_to(hash);
  if (phase != Phase::kText && reading.lexer.candidates.empty()) return hash;
  if (phase != Phase::kText && reading.lexer.form->is_styled()) hash.add(reading.lexer.form->id);
  reading.lexer.add_to(hash, reach_);
  for (const Candidate& each : reading.lexer.candidates) hash.add(each.owner, each.extra);
  return hash;
}

Hash Machine::mask_key(const Reading& reading) {
  Hash hash = local_key(reading);
  if (reading.frame == nullptr) return hash;
  hash_frames(reading.frame);
  return hash.add(reading.frame->stack_hash);
}

uint64_t Machine::likeness(const Reading& reading) {
  if (reading.frame == nullptr || reading.phase_after_marks() == Phase::kKey ||
      (reading.phase != Phase::kMark && !reading.lexer.candidates.empty()))
    return 0;
  const Duties& duties = reading.frame->duties;
  if (!duties.must_invent && !duties.must_repeat && !duties.has_scarce_keys) return 0;
  Reading tight = reading;
  tight.whitespace = 0;
  return mask_key(tight).low;
}

Hash Machine::ending_key(const Reading& reading) {
  Reading tight = reading;
  tight.whitespace = 0;  // An ending has none.
  Hash hash = mask_key(tight);
  if (is_routine(reading)) return hash;
  const Frame& frame = *reading.frame;
  // The text of an item that is already unique still matters if it may use up a value that a later
  // item needs, or if a later item must copy it.
  const bool is_scarce =
      frame.duties.must_repeat ||
      (frame.duties.must_invent && (frame.duties.needs_search || reading.phase != Phase::kString));
  const bool item_matters = frame.duties.is_compared && (!reading.is_novel || is_scarce);
  if (reading.may_repeat || item_matters) hash.add(hash_of_value_so_far(reading));
  if (item_matters) hash.add(frame.stack_contents);
  const bool picks_a_key =
      reading.may_repeat || (reading.phase == Phase::kBeforeKey && frame.has_extra_keys);
  const Duties& duties = frame.duties;
  if (picks_a_key || duties.is_compared || duties.must_invent || duties.has_scarce_keys) {
    hash.add(reading.memory.digest);
  }
  return hash;
}

}  // namespace matcher
