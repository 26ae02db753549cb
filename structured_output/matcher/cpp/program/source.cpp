#include "program/source.h"

#include <numeric>

#include "support/deadline.h"

namespace matcher {

Source::Source(const std::u32string& text, std::span<const uint8_t> flags, bool escaped,
               const Alphabet& alphabet) {
  require(text.size() <= kMaxCharacters, "the source is too long");
  require(flags.size() == text.size(), "each character of a source needs its flags");
  states_.reserve(2 * text.size() + 1);
  states_.emplace_back();
  uint32_t last = kRoot;
  for (size_t index = 0; index < text.size(); ++index) {
    Deadline::check();
    last = extend(last, uint32_t{text[index]} << 2U | (flags[index] & (kStarts | kEnds)));
  }
  measure(escaped, alphabet);
  states_.shrink_to_fit();
}

std::vector<Source::Transition>::iterator Source::place_of(uint32_t state, uint32_t label) {
  return std::ranges::lower_bound(states_[state].transitions, label, {}, &Transition::label);
}

// Appends a label to the text whose whole is the state `last`, and gives the state of the new
// whole.
uint32_t Source::extend(uint32_t last, uint32_t label) {
  const auto whole = static_cast<uint32_t>(states_.size());
  states_.push_back({.longest = states_[last].longest + 1,
                     .suffix = kRoot,
                     .distance = (label & kEnds) != 0 ? Length{} : Length::dead()});
  uint32_t state = last;
  for (; state != kNoState; state = states_[state].suffix) {
    auto& transitions = states_[state].transitions;
    const auto place = place_of(state, label);
    if (place != transitions.end() && place->label == label) break;
    transitions.insert(place, {label, whole});
  }
  if (state == kNoState) return whole;
  const uint32_t known = place_of(state, label)->target;
  const uint32_t length = states_[state].longest + 1;
  states_[whole].suffix = known;
  if (states_[known].longest == length) return whole;

  // Only the shorter substrings of `known` end here too, so they get a state of their own.
  const auto shorter = static_cast<uint32_t>(states_.size());
  State copy = states_[known];
  copy.longest = length;
  states_.push_back(std::move(copy));
  for (; state != kNoState && place_of(state, label)->target == known;
       state = states_[state].suffix) {
    place_of(state, label)->target = shorter;
  }
  states_[known].suffix = states_[whole].suffix = shorter;
  return whole;
}

// Every transition leads to a state with a longer substring, so those are measured first.
void Source::measure(bool escaped, const Alphabet& alphabet) {
  std::vector<uint32_t> order(states_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater{}, [&](uint32_t each) { return states_[each].longest; });
  for (const uint32_t number : order) {
    Deadline::check();
    State& state = states_[number];
    std::erase_if(state.transitions, [&](const Transition& each) {
      const bool is_surrogate = each.code() >= 0xD800 && each.code() < 0xE000;
      return is_surrogate || alphabet.lacks(each.code(), each.code()) ||
             distance(each.target).is_dead() || (number == kRoot && (each.label & kStarts) == 0);
    });
    for (const Transition& each : state.transitions) {
      const Length through = Length{1, width(each.code(), escaped)} + distance(each.target);
      state.distance = std::min(state.distance, through);
    }
    if (!state.distance.is_dead()) farthest_ = std::max(farthest_, state.distance.characters);
    bytes_ += sizeof(State) + state.transitions.capacity() * sizeof(Transition);
  }
}

}  // namespace matcher
