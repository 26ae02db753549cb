// The bytes of one character of a string: UTF-8, or one of JSON's escapes.
#pragma once

#include <string_view>

#include "support/basics.h"
#include "support/hash.h"
#include "support/utf8.h"

namespace matcher {

class Spelling {
 public:
  // Returns false for a byte that cannot come here. In single quotes, an apostrophe has an escape.
  bool feed(uint32_t byte, bool has_escapes, bool in_single_quotes) {
    if (escape_ == Escape::kLetter && byte == '\'' && in_single_quotes) return finish(byte);
    if (escape_ != Escape::kNone) return feed_escape(byte);
    is_required_ = true;
    if (has_escapes && utf8_.missing == 0) {
      if (byte < 0x20) return false;
      if (byte == '\\') {
        escape_ = Escape::kLetter;
        utf8_ = {0, '\\', 0};
        return true;
      }
    }
    return utf8_.feed(byte);
  }

  [[nodiscard]] bool is_partial() const { return utf8_.missing != 0 || escape_ != Escape::kNone; }
  [[nodiscard]] bool is_escape() const { return escape_ != Escape::kNone; }
  // Whether it is, so far, the one spelling that JSON requires.
  [[nodiscard]] bool is_required() const { return is_required_; }

  // The character, once it is whole. Until then, bounds on what it can become.
  [[nodiscard]] uint32_t first() const { return utf8_.first; }
  [[nodiscard]] uint32_t last() const { return utf8_.last; }

  // Whether a character within those bounds has a required spelling that starts like this.
  [[nodiscard]] bool admits(uint32_t code) const {
    if (escape_ == Escape::kNone) return true;
    if (escape_ == Escape::kLetter) return width(code, true) > 1;
    return is_required_ && width(code, true) == 6 && code >> (16U - 4U * digits_) == units_;
  }

  // The bytes that are left of such a character.
  [[nodiscard]] uint32_t bytes_to(uint32_t code) const {
    return escape_ == Escape::kLetter ? width(code, true) - 1 : fewest_bytes();
  }

  [[nodiscard]] uint32_t fewest_bytes() const {
    switch (escape_) {
      case Escape::kNone:
        return utf8_.missing;
      case Escape::kLetter:
        return 1;
      case Escape::kHex:
        return 4U - digits_ + (digits_ >= 2 && is_high_surrogate() ? 6 : 0);
      case Escape::kPairBackslash:
        return 6;
      case Escape::kPairU:
        return 5;
      default:
        return 4U - digits_;
    }
  }

  // The next byte of `code` in UTF-8.
  [[nodiscard]] uint32_t next_byte_of(uint32_t code) const {
    return 0x80U | (code >> (6U * (utf8_.missing - 1U)) & 0x3FU);
  }

  void add_to(Hash& hash) const {
    if (!is_partial()) return;
    hash.add(utf8_.first, utf8_.missing);
    if (!is_escape()) return;
    hash.add(static_cast<uint32_t>(escape_), is_required_ ? 1 : 0);
    if (escape_ != Escape::kLetter) hash.add(units_, digits_);
  }

 private:
  enum class Escape : uint8_t { kNone, kLetter, kHex, kPairBackslash, kPairU, kPairHex };

  [[nodiscard]] uint32_t top_byte() const { return units_ >> (4U * (digits_ - 2U)) & 0xFFU; }
  [[nodiscard]] bool is_high_surrogate() const { return (top_byte() & 0xFCU) == 0xD8; }
  [[nodiscard]] bool is_low_surrogate() const { return (top_byte() & 0xFCU) == 0xDC; }

  bool finish(uint32_t code) {
    escape_ = Escape::kNone;
    utf8_ = {code, code, 0};
    return true;
  }

  bool feed_escape(uint32_t byte) {
    if (escape_ == Escape::kHex || escape_ == Escape::kPairHex) return feed_digit(byte);
    if (escape_ == Escape::kPairBackslash) {
      escape_ = Escape::kPairU;
      return byte == '\\';
    }
    if (byte == 'u') {
      if (escape_ == Escape::kLetter) units_ = 0;
      escape_ = escape_ == Escape::kLetter ? Escape::kHex : Escape::kPairHex;
      digits_ = 0;
      return true;
    }
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::string_view kMeanings = "\"\\/\b\f\n\r\t";
    const size_t index = kLetters.find(static_cast<char>(byte));
    is_required_ = byte != '/';
    return escape_ == Escape::kLetter && index != std::string_view::npos &&
           finish(static_cast<uint32_t>(kMeanings[index]));
  }

  bool feed_digit(uint32_t byte) {
    const size_t index = std::string_view("0123456789abcdefABCDEF").find(static_cast<char>(byte));
    if (index == std::string_view::npos) return false;
    is_required_ = is_required_ && index < 16;
    units_ = units_ << 4U | static_cast<uint32_t>(index < 16 ? index : index - 6);
    const bool is_second = escape_ == Escape::kPairHex;
    if (++digits_ == 1) return !is_second || (units_ & 0xFU) == 0xD;
    if (is_low_surrogate() != is_second) return false;
    if (digits_ < 4) return true;
    is_required_ = is_required_ && !is_second && width(units_, true) == 6;
    if (is_second) return finish(0x10000 + ((units_ >> 16U & 0x3FFU) << 10U | (units_ & 0x3FFU)));
    if (!is_high_surrogate()) return finish(units_);
    escape_ = Escape::kPairBackslash;
    return true;
  }

  PartialCharacter utf8_;
  uint32_t units_ = 0;
  Escape escape_ = Escape::kNone;
  uint8_t digits_ = 0;
  bool is_required_ = true;
};

}  // namespace matcher
