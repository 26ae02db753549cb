// UTF-8, a byte at a time.
#pragma once

#include <algorithm>
#include <cstdint>

namespace matcher {

inline bool is_continuation(uint32_t byte) { return (byte & 0xC0U) == 0x80; }

inline uint8_t first_byte_of(uint32_t code) {
  if (code < 0x80) return static_cast<uint8_t>(code);
  if (code < 0x800) return static_cast<uint8_t>(0xC0U | code >> 6U);
  return static_cast<uint8_t>(code < 0x10000 ? 0xE0U | code >> 12U : 0xF0U | code >> 18U);
}

// The code points that the bytes so far can still become.
struct PartialCharacter {
  uint32_t first = 0;
  uint32_t last = 0;
  uint8_t missing = 0;

  // Returns false for a byte that no valid character has here. When `missing` is 0 afterwards,
  // `first` is the character.
  bool feed(uint32_t byte) {
    if (missing == 0) return start(byte);
    if (!is_continuation(byte)) return false;
    const uint32_t shift = 6U * --missing;
    const uint32_t base = (first >> (shift + 6) << 6U | (byte & 0x3FU)) << shift;
    first = std::max(first, base);
    last = std::min(last, base | ((1U << shift) - 1));
    return first <= last;
  }

 private:
  bool start(uint32_t byte) {
    first = last = byte;
    if (byte < 0x80) return true;
    if (byte < 0xC2 || byte > 0xF4) return false;
    missing = byte < 0xE0 ? 1 : byte < 0xF0 ? 2 : 3;
    const uint32_t base = (byte & (0x3FU >> missing)) << (6U * missing);
    first = std::max(base, missing == 1 ? 0x80U : missing == 2 ? 0x800U : 0x10000U);
    // The characters that start with 0xED end where the surrogates begin.
    last = std::min(base | ((1U << (6U * missing)) - 1), byte == 0xED ? 0xD7FFU : 0x10FFFFU);
    return true;
  }
};

}  // namespace matcher
