// The whitespace that an output puts between the tokens of its JSON.
#pragma once

#include <array>
#include <string>

#include "support/basics.h"

namespace matcher {

class Layout {
 public:
  enum Place : uint8_t {
    kAfterColon,
    kBetweenMembers,
    kBetweenItems,
    kAfterBrace,
    kAfterBracket,
    kBeforeBrace,
    kBeforeBracket,
    kPlaces,
  };

  // What is expected at a place whose next token stands `depth` containers deep.
  [[nodiscard]] std::string at(Place place, uint32_t depth) const {
    if (blanks_[place] != kNewLine) return blanks_[place] == 0 ? "" : " ";
    return new_line(depth);
  }
  [[nodiscard]] std::string new_line(uint32_t depth) const {
    return "\n" + std::string(size_t{std::min(depth, kDeepest)} * indent_, filler_);
  }

  // Places that this output has not had yet are expected to be like those that it has.
  void note(Place place, uint32_t depth, std::string_view written) {
    const size_t line = written.rfind('\n');
    const bool is_new_line = line != std::string_view::npos;
    blanks_[place] = is_new_line ? kNewLine : written.empty() ? 0 : 1;
    known_ |= 1U << place;
    if (is_new_line && depth > 0) {
      indent_ = static_cast<uint8_t>((written.size() - line - 1) / depth);
      filler_ = written.back() == '\t' ? '\t' : ' ';
    }
    if (place != kAfterColon && (place != kAfterBrace || depth > 1)) return;
    for (uint32_t other = kBetweenMembers; other < kPlaces; ++other) {
      const bool is_comma = other <= kBetweenItems;
      if ((known_ >> other & 1U) != 0) continue;
      if (place == kAfterBrace && (is_new_line || blanks_[other] == kNewLine)) {
        blanks_[other] = is_new_line ? kNewLine : is_comma ? 1 : 0;
      } else if (place == kAfterColon && is_comma && blanks_[other] != kNewLine) {
        blanks_[other] = blanks_[place];
      }
    }
  }

  // The same expectations, for an output that has yet to confirm them.
  [[nodiscard]] Layout for_a_new_output() const {
    Layout copy = *this;
    copy.known_ = 0;
    return copy;
  }

 private:
  static constexpr uint8_t kNewLine = UINT8_MAX;
  static constexpr uint32_t kDeepest = 64;

  // For each place, its number of spaces, or `kNewLine`.
  std::array<uint8_t, kPlaces> blanks_{1, 1, 1, 0, 0, 0, 0};
  uint8_t indent_ = 2;
  char filler_ = ' ';
  uint32_t known_ = 0;
};

}  // namespace matcher
