#include "program/multiples.h"

namespace matcher {
namespace {

constexpr uint64_t kLargestStep = 1'000'000'000'000'000'000;
constexpr size_t kMaxDigits = 512;
constexpr int kTriedMultiples = 64;

bool is_below(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

std::string without_leading_zeros(std::string digits) {
  digits.erase(0, std::min(digits.find_first_not_of('0'), digits.size() - 1));
  return digits;
}

uint64_t remainder_of(std::string_view digits, uint64_t step) {
  uint64_t remainder = 0;
  for (const char digit : digits) remainder = (remainder * 10 + (digit - '0')) % step;
  return remainder;
}

void increase(std::string& digits, uint64_t amount) {
  for (size_t index = digits.size(); index-- > 0 && amount != 0; amount /= 10) {
    amount += digits[index] - '0';
    digits[index] = static_cast<char>('0' + amount % 10);
  }
  if (amount != 0) digits.insert(0, std::to_string(amount));
}

}  // namespace

Multiples::Multiples(uint64_t step, std::vector<uint64_t> off_steps, uint32_t places,
                     Range positive, Range negative)
    : step_(step),
      off_steps_(std::move(off_steps)),
      places_(places),
      positive_(std::move(positive)),
      negative_(std::move(negative)) {
  const auto is_a_step = [](uint64_t value) { return value > 0 && value <= kLargestStep; };
  require(is_a_step(step_) && std::ranges::all_of(off_steps_, is_a_step) && places <= kMaxDigits,
          "a step is out of range");
  for (const auto* digits : {&positive_.low, &positive_.high, &negative_.low, &negative_.high}) {
    require(digits->size() <= kMaxDigits &&
                digits->find_first_not_of("0123456789") == std::string::npos,
            "a bound is not a short run of digits");
  }
}

bool Multiples::has_one(std::string low, std::string high, const Range& range) const {
  low = without_leading_zeros(std::move(low));
  high = without_leading_zeros(std::move(high));
  if (is_below(low, range.low)) low = range.low;
  if (is_below(range.high, high)) high = range.high;
  if (is_below(high, low)) return false;
  increase(low, (step_ - remainder_of(low, step_)) % step_);
  for (int tried = 0; tried < kTriedMultiples && !is_below(high, low); ++tried) {
    if (std::ranges::all_of(off_steps_, [&](auto off) { return remainder_of(low, off) != 0; })) {
      return true;
    }
    increase(low, step_);
  }
  return false;
}

Cost Multiples::distance(std::string_view text) const {
  const bool is_negative = text.starts_with('-');
  const Range& range = is_negative ? negative_ : positive_;
  text.remove_prefix(is_negative ? 1 : 0);
  const size_t point = std::min(text.find('.'), text.size());
  const bool has_point = point < text.size();
  const std::string_view decimals = text.substr(point + (has_point ? 1 : 0));
  const std::string digits = std::string(text.substr(0, point)).append(decimals);
  if (range.high.empty() || decimals.size() > places_ ||
      digits.find_first_not_of("0123456789") != std::string::npos) {
    return kDead;
  }
  const size_t unwritten = places_ - decimals.size();
  if (!digits.empty() && !text.ends_with('.')) {
    const std::string value = digits + std::string(unwritten, '0');
    if (has_one(value, value, range)) return 0;
  }
  const size_t fraction = unwritten + (places_ > 0 && !has_point ? 1 : 0);
  const bool can_grow = !has_point && digits != "0";
  for (size_t more = digits.empty() ? 1 : 0; more <= (can_grow ? range.high.size() : 0); ++more) {
    const size_t open = more + unwritten;
    if (has_one(digits + std::string(open, '0'), digits + std::string(open, '9'), range)) {
      return static_cast<Cost>(more + fraction);
    }
  }
  return kDead;
}

}  // namespace matcher
