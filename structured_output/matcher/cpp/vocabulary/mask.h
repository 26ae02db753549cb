// A set of tokens, laid out as one row of a bitmask.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "support/basics.h"
#include "support/hash.h"

namespace matcher {

// It is changed only while it is built. After that it is shared, as a `MaskPtr`.
class Mask {
 public:
  explicit Mask(size_t words) : words_(words) {}
  explicit Mask(std::span<const uint32_t> words) : words_(words.begin(), words.end()) {}

  // A number that no other mask has had. Unlike an address, it is safe in a cache key after the
  // mask is freed.
  [[nodiscard]] uint64_t serial() const { return serial_.number; }
  [[nodiscard]] std::span<const uint32_t> words() const { return words_; }
  [[nodiscard]] size_t bytes() const { return words_.size() * sizeof(uint32_t); }

  [[nodiscard]] bool allows(Token token) const {
    return (words_[token >> 5U] >> (token & 31U) & 1U) != 0;
  }
  void allow(Token token) { words_[token >> 5U] |= 1U << (token & 31U); }
  void ban(Token token) { words_[token >> 5U] &= ~(1U << (token & 31U)); }
  void set(Token token, bool allowed) { allowed ? allow(token) : ban(token); }
  void allow(std::span<const Token> tokens) {
    for (const Token token : tokens) allow(token);
  }
  void ban(std::span<const Token> tokens) {
    for (const Token token : tokens) ban(token);
  }

  void allow(const Mask& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_or{});
  }
  void keep_only(const Mask& other) {
    std::ranges::transform(words_, other.words_, words_.begin(), std::bit_and{});
  }
  void ban(const Mask& other) {
    std::ranges::transform(words_, other.words_, words_.begin(),
                           [](uint32_t ours, uint32_t theirs) { return ours & ~theirs; });
  }

  [[nodiscard]] bool is_empty() const {
    return std::ranges::all_of(words_, [](uint32_t word) { return word == 0; });
  }
  bool operator==(const Mask& other) const { return words_ == other.words_; }

  // Calls `visit` with each allowed token, until it returns false. Returns whether it got through.
  template <class Visit>
  bool all_of(Visit visit) const {
    for (size_t index = 0; index < words_.size(); ++index) {
      for (uint32_t word = words_[index]; word != 0; word &= word - 1) {
        if (!visit(static_cast<Token>(index * 32 + std::countr_zero(word)))) return false;
      }
    }
    return true;
  }

  // Equal masks have equal checksums. The loop has no multiplication, so that it is vectorised.
  [[nodiscard]] uint64_t checksum() const {
    constexpr size_t kLanes = 16;
    std::array<uint32_t, kLanes> sums{};
    std::array<uint32_t, kLanes> weighted{};
    size_t index = 0;
    for (; index + kLanes <= words_.size(); index += kLanes) {
      for (size_t lane = 0; lane < kLanes; ++lane) {
        sums[lane] += words_[index + lane] ^ (words_[index + lane] >> 15U);
        weighted[lane] += sums[lane];
      }
    }
    Hash hash;
    for (size_t lane = 0; lane < kLanes; ++lane) hash.add(sums[lane], weighted[lane]);
    for (; index < words_.size(); ++index) hash.add(words_[index]);
    return hash.high;
  }

 private:
  // A copy gets a number of its own.
  struct Serial {
    Serial() = default;
    Serial(const Serial& /*other*/) noexcept {}
    // NOLINTNEXTLINE(*-self-assignment, cert-oop54-cpp)
    Serial& operator=(const Serial& /*other*/) noexcept { return *this; }

    static inline std::atomic<uint64_t> next;
    uint64_t number = next.fetch_add(1, std::memory_order_relaxed);
  };

  std::vector<uint32_t> words_;
  Serial serial_;
};

using MaskPtr = std::shared_ptr<const Mask>;

}  // namespace matcher
