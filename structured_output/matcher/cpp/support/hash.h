// A 128-bit hash, which is wide enough to stand for a state in a cache.
#pragma once

#include <cstddef>
#include <cstdint>

namespace matcher {

inline uint64_t mix(uint64_t seed, uint64_t value) {
  uint64_t bits = (seed + 0x9e3779b97f4a7c15ULL) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 31U) ^ value) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 29U);
}

struct Hash {
  uint64_t low = 0x243f6a8885a308d3ULL;
  uint64_t high = 0x13198a2e03707344ULL;

  Hash& add(uint64_t value) {
    low = (low ^ value) * 0x9fb21c651e98df25ULL;
    low ^= low >> 32U;
    high = (high + value) * 0xd6e8feb86659fd93ULL;
    high = (high ^ (high >> 29U)) + low;
    return *this;
  }
  Hash& add(uint32_t first, uint32_t second) { return add(uint64_t{first} << 32U | second); }
  Hash& add(const Hash& other) { return add(other.low).add(other.high); }

  bool operator==(const Hash&) const = default;
};

struct HashHasher {
  size_t operator()(const Hash& hash) const noexcept { return hash.high; }
};

}  // namespace matcher
