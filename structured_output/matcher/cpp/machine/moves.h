// Which symbols are worth trying from a state. Only `Machine::step` says which are legal.
#pragma once

#include <optional>

#include "machine/state.h"

namespace matcher {

// A superset of the bytes that can come next.
ByteSet possible_bytes(const Reading& reading);

// In a string: a superset of the bytes that continue one of its words, or end it.
ByteSet word_bytes(const Reading& reading);

// Where an item must be repeated: the characters with which earlier texts go on from the string or
// the scalar so far. Nothing if none starts with it.
std::optional<const Memory::Node*> rivals_of(const Reading& reading);

// For a search: one symbol for each different thing that can come next, and no whitespace between
// values. Where several characters do the same, it is the one that is lowest in `ranks`.
void list_moves(const Reading& reading, std::span<const uint8_t, 256> ranks,
                std::vector<Symbol>& moves);

}  // namespace matcher
