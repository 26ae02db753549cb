// Memory that is handed out in order and freed all at once.
//
// States live in arenas and point at each other without owning anything. That makes a state cheap
// to copy, and frees a stack of any depth without recursion.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>
#include <vector>

#ifdef MATCHER_ASAN
#include <sanitizer/asan_interface.h>
#endif

namespace matcher {

// To AddressSanitizer a chunk is one block, so it is told which bytes of it are handed out.
#ifdef MATCHER_ASAN
constexpr bool kIsSanitized = true;
inline void poison(const void* start, size_t size) { ASAN_POISON_MEMORY_REGION(start, size); }
inline void unpoison(const void* start, size_t size) { ASAN_UNPOISON_MEMORY_REGION(start, size); }
#else
constexpr bool kIsSanitized = false;
inline void poison(const void* /*start*/, size_t /*size*/) {}
inline void unpoison(const void* /*start*/, size_t /*size*/) {}
#endif

class Arena {
 public:
  struct Mark {
    size_t chunks;
    std::byte* next;
  };

  Arena() = default;
  Arena(Arena&&) = default;
  Arena& operator=(Arena&&) = default;

  template <class T>
  T* make(const T& value) {
    return std::construct_at(reserve<T>(1), value);
  }

  template <class T>
  std::span<T> copy(std::span<const T> values) {
    T* first = reserve<T>(values.size());
    std::uninitialized_copy(values.begin(), values.end(), first);
    return {first, values.size()};
  }

  // Room for `count` values, which the caller must construct.
  template <class T>
  T* reserve(size_t count) {
    static_assert(std::is_trivially_destructible_v<T> && alignof(T) <= kAlignment);
    const size_t size = (count * sizeof(T) + kGap + kAlignment - 1) & ~(kAlignment - 1);
    if (size > static_cast<size_t>(end_ - next_)) grow(size);
    void* place = next_;
    next_ += size;
    unpoison(place, count * sizeof(T));
    return static_cast<T*>(place);
  }

  [[nodiscard]] Mark mark() const { return {used_, next_}; }

  // Takes back all that was handed out since `mark`. The chunks are kept for reuse.
  void rewind(Mark mark) {
    if constexpr (kIsSanitized) poison_since(mark);
    next_ = mark.next;
    if (used_ == mark.chunks) return;
    used_ = mark.chunks;
    end_ = used_ == 0 ? nullptr : chunks_[used_ - 1].data.get() + chunks_[used_ - 1].size;
  }

  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  static constexpr size_t kAlignment = 8;
  // Poisoned bytes after each value, so that a read past its end shows.
  static constexpr size_t kGap = kIsSanitized ? kAlignment : 0;
  static constexpr size_t kFirstChunk = 1024;
  static constexpr size_t kLargestChunk = 32768;

  struct Chunk {
    std::unique_ptr<std::byte[]> data;  // NOLINT(*-avoid-c-arrays)
    size_t size;
  };

  void poison_since(Mark mark) {
    for (size_t index = std::max<size_t>(mark.chunks, 1) - 1; index < used_; ++index) {
      const std::byte* start = chunks_[index].data.get();
      const std::byte* end = index + 1 == used_ ? next_ : start + chunks_[index].size;
      if (index + 1 == mark.chunks) start = mark.next;
      poison(start, static_cast<size_t>(end - start));
    }
  }

  void grow(size_t needed) {
    if (used_ == chunks_.size() || chunks_[used_].size < needed) {
      const size_t size = std::max(needed, std::clamp(bytes_, kFirstChunk, kLargestChunk));
      // NOLINTNEXTLINE(*-avoid-c-arrays)
      Chunk chunk{std::make_unique_for_overwrite<std::byte[]>(size), size};
      poison(chunk.data.get(), size);
      chunks_.insert(chunks_.begin() + static_cast<ptrdiff_t>(used_), std::move(chunk));
      bytes_ += size;
    }
    next_ = chunks_[used_].data.get();
    end_ = next_ + chunks_[used_++].size;
  }

  std::byte* next_ = nullptr;
  std::byte* end_ = nullptr;
  size_t used_ = 0;
  size_t bytes_ = 0;
  std::vector<Chunk> chunks_;
};

// Takes back, at the end of a scope, what was allocated in it.
class ArenaScope {
 public:
  explicit ArenaScope(Arena& arena) : arena_(arena), mark_(arena.mark()) {}
  ArenaScope(const ArenaScope&) = delete;
  ArenaScope& operator=(const ArenaScope&) = delete;
  ~ArenaScope() { arena_.rewind(mark_); }

 private:
  Arena& arena_;
  Arena::Mark mark_;
};

}  // namespace matcher
