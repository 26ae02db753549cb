// Writing masks as the rows of a bitmask.
#pragma once

#include "vocabulary/mask.h"

namespace matcher {

// A row with no mask allows everything.
void write_rows(std::span<const MaskPtr> masks, std::span<uint32_t> bitmask, size_t words);

}  // namespace matcher
