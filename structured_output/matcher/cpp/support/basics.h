// The small types that every part of the matcher uses.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <stdexcept>

namespace matcher {

using Token = uint32_t;

// What the matcher steps over: a byte, or `kControl` plus the id of a control token.
// Automata have code points where the matcher has bytes, and also `kCall` plus the index of a
// document that may start there, and `kRule` plus that of a rule.
using Symbol = uint32_t;
constexpr Symbol kControl = 0x110000;
constexpr Symbol kCall = 0x40000000;
constexpr Symbol kRule = 0x60000000;
constexpr Symbol kNoSymbol = UINT32_MAX;

constexpr uint32_t kNoLimit = UINT32_MAX;

// The bytes that it takes to finish something. `kDead` says that it cannot be finished.
using Cost = int64_t;
constexpr Cost kHuge = uint64_t{1} << 40U;
constexpr Cost kDead = uint64_t{1} << 61U;

inline Cost add(Cost a, Cost b) {
  return a >= kDead || b >= kDead ? kDead : std::min(a + b, kHuge);
}

inline Cost times(uint32_t count, Cost each) {
  if (count == 0) return 0;
  if (each >= kDead) return kDead;
  return each > kHuge / count ? kHuge : each * count;
}

// The bytes that a character takes, in UTF-8 or in a JSON string.
inline uint32_t width(Symbol code, bool escaped) {
  if (code >= kControl) return 1;
  if (code >= 0x80) return code < 0x800 ? 2 : code < 0x10000 ? 3 : 4;
  if (!escaped || (code >= 0x20 && code != '"' && code != '\\')) return 1;
  const bool has_a_letter = code >= 0x20 || (code >= '\b' && code <= '\r' && code != '\v');
  return has_a_letter ? 2 : 6;
}

// An id that is never used again in this process, so that a cache key cannot outlive its meaning.
inline uint64_t fresh_id() noexcept {
  static std::atomic<uint64_t> next{1};
  return next.fetch_add(1, std::memory_order_relaxed);
}

// Some work ran out of the memory or the steps that it is allowed.
struct LimitError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* problem) {
  if (!holds) throw std::invalid_argument(problem);
}

}  // namespace matcher
