// A coarse set of characters, for asking whether all the tokens of a subtree are allowed at once.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <string_view>
#include <utility>

namespace matcher {

// It has a bit for each ASCII character. The bits of the first three stand for other things.
struct CharSet {
  static constexpr uint32_t kIrregular = 0;   // Invalid UTF-8, or one of these three characters.
  static constexpr uint32_t kNonAscii = 1;    // All the characters past ASCII.
  static constexpr uint32_t kUnfinished = 2;  // A token that ends inside a character.
  static constexpr uint32_t kFirstOrdinary = 3;

  std::array<uint64_t, 2> words{};

  // The ordinary ASCII characters from `first` to `last`.
  static CharSet between(uint32_t first, uint32_t last) {
    const auto below = [](int64_t end) {
      return end <= 0    ? 0
             : end >= 64 ? UINT64_MAX
                         : (uint64_t{1} << static_cast<uint64_t>(end)) - 1;
    };
    const int64_t start = std::max(first, kFirstOrdinary);
    const int64_t end = int64_t{last} + 1;
    return {{below(end) & ~below(start), below(end - 64) & ~below(start - 64)}};
  }

  void insert(uint32_t bit) { words[bit >> 6U] |= uint64_t{1} << (bit & 63U); }
  void erase(uint32_t bit) { words[bit >> 6U] &= ~(uint64_t{1} << (bit & 63U)); }
  [[nodiscard]] bool has(uint32_t bit) const { return (words[bit >> 6U] >> (bit & 63U) & 1U) != 0; }
  [[nodiscard]] int size() const { return std::popcount(words[0]) + std::popcount(words[1]); }
  [[nodiscard]] bool covers(const CharSet& other) const {
    return ((other.words[0] & ~words[0]) | (other.words[1] & ~words[1])) == 0;
  }
  CharSet operator|(const CharSet& other) const {
    return {{words[0] | other.words[0], words[1] | other.words[1]}};
  }
  CharSet operator&(const CharSet& other) const {
    return {{words[0] & other.words[0], words[1] & other.words[1]}};
  }
};

// The characters past ASCII that match an ASCII letter where case is ignored: the dotted I, the
// dotless i, the long s and the Kelvin sign.
constexpr std::array<uint32_t, 4> kOddCases{0x130, 0x131, 0x17F, 0x212A};

// Whether the characters from `first` to `last` are all among them.
inline bool are_odd_cases(uint32_t first, uint32_t last) {
  const auto is_inside = [&](uint32_t code) { return first <= code && code <= last; };
  return std::ranges::count_if(kOddCases, is_inside) == int64_t{last} - first + 1;
}

inline bool is_word_character(uint32_t code) {
  return ((code | 0x20U) >= 'a' && (code | 0x20U) <= 'z') || (code >= '0' && code <= '9') ||
         code == '_';
}

// A set of bytes.
struct ByteSet {
  std::array<uint64_t, 4> words{};

  static ByteSet all() { return {{UINT64_MAX, UINT64_MAX, UINT64_MAX, UINT64_MAX}}; }
  void insert(uint32_t byte) { words[byte >> 6U] |= uint64_t{1} << (byte & 63U); }
  void erase(uint32_t byte) { words[byte >> 6U] &= ~(uint64_t{1} << (byte & 63U)); }
  void insert(const ByteSet& other) {
    for (size_t index = 0; index < words.size(); ++index) words[index] |= other.words[index];
  }
  void insert(uint32_t first, uint32_t last) {
    for (uint32_t byte = first; byte <= last; ++byte) insert(byte);
  }
  void insert_all(std::string_view bytes) {
    for (const char byte : bytes) insert(static_cast<uint8_t>(byte));
  }
  [[nodiscard]] bool has(uint32_t byte) const {
    return (words[byte >> 6U] >> (byte & 63U) & 1U) != 0;
  }
  // Its lowest byte, and one more than its highest. Both are 0 if it is empty.
  [[nodiscard]] std::pair<uint32_t, uint32_t> span() const {
    std::pair<uint32_t, uint32_t> found;
    for (uint32_t index = 0; index < words.size(); ++index) {
      if (words[index] == 0) continue;
      if (found.second == 0) found.first = index * 64 + std::countr_zero(words[index]);
      found.second = index * 64 + static_cast<uint32_t>(std::bit_width(words[index]));
    }
    return found;
  }
  // How many of its bytes are less than `end`, which is at most 0x80.
  [[nodiscard]] size_t ascii_below(uint32_t end) const {
    const auto count = [](uint64_t word, uint32_t bits) {
      return static_cast<size_t>(std::popcount(bits == 0 ? 0 : word << (64 - bits)));
    };
    return end <= 64 ? count(words[0], end) : count(words[0], 64) + count(words[1], end - 64);
  }
  template <class Visit>
  void for_each(Visit visit) const {
    for (uint32_t index = 0; index < words.size(); ++index) {
      for (uint64_t word = words[index]; word != 0; word &= word - 1) {
        visit(index * 64 + static_cast<uint32_t>(std::countr_zero(word)));
      }
    }
  }
};

}  // namespace matcher
