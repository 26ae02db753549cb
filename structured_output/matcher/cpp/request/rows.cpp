#include "request/rows.h"

#if defined(__GNUC__) && defined(__x86_64__)
#include <immintrin.h>
#define MATCHER_CAN_STREAM
#endif

namespace matcher {
namespace {

using Words = std::span<const uint32_t>;
using Row = std::span<uint32_t>;
using Copier = void (*)(Words, Row);

void copy_row(Words from, Row to) { std::ranges::copy(from, to.begin()); }

#ifdef MATCHER_CAN_STREAM
// A larger bitmask would push the states of the requests out of the processor's cache, and they
// would cost more to fetch again than the copy does. So it is written past the cache.
constexpr size_t kStreamFromBytes = size_t{1} << 20U;
constexpr size_t kLineWords = 16;

// NOLINTBEGIN(*-reinterpret-cast, portability-simd-intrinsics)

// Copies what lies outside whole cache lines of `to`, and narrows both to the rest.
void copy_ends(Words& from, Row& to) {
  const size_t offset = reinterpret_cast<uintptr_t>(to.data()) / sizeof(uint32_t);
  const size_t head = std::min((kLineWords - offset % kLineWords) % kLineWords, to.size());
  const size_t body = (to.size() - head) / kLineWords * kLineWords;
  const auto stream_words = [](Words source, Row target) {
    for (size_t at = 0; at < source.size(); ++at) {
      _mm_stream_si32(reinterpret_cast<int*>(&target[at]), static_cast<int>(source[at]));
    }
  };
  stream_words(from.first(head), to);
  stream_words(from.subspan(head + body), to.subspan(head + body));
  from = from.subspan(head, body);
  to = to.subspan(head, body);
}

__attribute__((target("avx512f"))) void stream_avx512(Words from, Row to) {
  copy_ends(from, to);
  for (size_t at = 0; at < from.size(); at += kLineWords) {
    _mm512_stream_si512(reinterpret_cast<__m512i*>(&to[at]), _mm512_loadu_si512(&from[at]));
  }
}

__attribute__((target("avx2"))) void stream_avx2(Words from, Row to) {
  copy_ends(from, to);
  for (size_t at = 0; at < from.size(); at += kLineWords / 2) {
    const __m256i words = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(&from[at]));
    _mm256_stream_si256(reinterpret_cast<__m256i*>(&to[at]), words);
  }
}

// NOLINTEND(*-reinterpret-cast, portability-simd-intrinsics)

Copier copier_for(size_t bytes) {
  if (bytes < kStreamFromBytes) return copy_row;
  if (__builtin_cpu_supports("avx512f")) return stream_avx512;
  return __builtin_cpu_supports("avx2") ? stream_avx2 : copy_row;
}

void finish_copying() { _mm_sfence(); }
#else
Copier copier_for(size_t /*bytes*/) { return copy_row; }
void finish_copying() {}
#endif

}  // namespace

void write_rows(std::span<const MaskPtr> masks, std::span<uint32_t> bitmask, size_t words) {
  require(words > 0 && bitmask.size() / words >= masks.size(), "the bitmask is too small");
  // Rows that share a mask are written together, so that each mask is fetched once.
  std::vector<std::pair<const Mask*, size_t>> rows;
  rows.reserve(masks.size());
  for (const MaskPtr& mask : masks) rows.emplace_back(mask.get(), rows.size());
  std::ranges::sort(rows);
  const Copier copy = copier_for(masks.size() * words * sizeof(uint32_t));
  for (const auto& [mask, index] : rows) {
    const Row row = bitmask.subspan(index * words, words);
    require(mask == nullptr || mask->words().size() == words, "the bitmask has the wrong width");
    mask == nullptr ? static_cast<void>(std::ranges::fill(row, UINT32_MAX))
                    : copy(mask->words(), row);
  }
  finish_copying();
}

}  // namespace matcher
