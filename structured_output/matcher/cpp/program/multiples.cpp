#include "program/multiples.h"

#include <array>

namespace matcher {
namespace {

constexpr uint64_t kLargestStep = 1'000'000'000'000'000'000;
constexpr size_t kMaxDigits = 512;
constexpr uint32_t kMaxLimitedDigits = 18;
constexpr int kTriedMultiples = 64;

bool is_below(std::string_view a, std::string_view b) {
  return a.size() != b.size() ? a.size() < b.size() : a < b;
}

// Sets `number` to `digits` and then `count` times `filler`, with no leading zeros.
void write(std::string& number, std::string_view digits, size_t count, char filler) {
  number.assign(digits).append(count, filler);
  number.erase(0, std::min(number.find_first_not_of('0'), number.size() - 1));
}

uint64_t remainder_of(std::string_view digits, uint64_t step) {
  uint64_t remainder = 0;
  for (const char digit : digits) {
    // A division takes long, so there is one only where the next digit might not fit.
    if (remainder >= kLargestStep) remainder %= step;
    remainder = remainder * 10 + (digit - '0');
  }
  return remainder % step;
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
                     Range positive, Range negative, std::optional<uint32_t> digits)
    : step_(step),
      off_steps_(std::move(off_steps)),
      places_(places),
      positive_(std::move(positive)),
      negative_(std::move(negative)),
      digits_(digits) {
  const auto is_a_step = [](uint64_t value) { return value > 0 && value <= kLargestStep; };
  require(is_a_step(step_) && std::ranges::all_of(off_steps_, is_a_step) && places <= kMaxDigits,
          "a step is out of range");
  require(!digits || (step == 1 && places < *digits && *digits <= kMaxLimitedDigits),
          "the digits cannot be limited so");
  for (const auto* bound : {&positive_.low, &positive_.high, &negative_.low, &negative_.high}) {
    require(
        bound->size() <= kMaxDigits && bound->find_first_not_of("0123456789") == std::string::npos,
        "a bound is not a short run of digits");
  }
}

// Whether a valid multiple of `step` has these digits and then `open` more, up to `highest` each.
bool Multiples::has_one(std::string_view digits, size_t open, char highest, uint64_t step,
                        const Range& range) const {
  if (digits.size() + open < range.low.size()) return false;
  // They are kept from call to call, to spare allocations.
  thread_local std::array<std::string, 2> ends;
  auto& [low, high] = ends;
  write(low, digits, open, '0');
  write(high, digits, open, highest);
  if (is_below(low, range.low)) low = range.low;
  if (is_below(range.high, high)) high = range.high;
  if (is_below(high, low)) return false;
  increase(low, (step - remainder_of(low, step)) % step);
  const auto is_a_multiple = [](std::string_view number) {
    return [number](uint64_t off) { return remainder_of(number, off) == 0; };
  };
  for (int tried = 0; tried < kTriedMultiples && !is_below(high, low); ++tried) {
    if (std::ranges::none_of(off_steps_, is_a_multiple(low))) return true;
    increase(low, step);
  }
  return false;
}

// The step of the numbers that have only so many decimals.
uint64_t Multiples::step_for(size_t decimals) const {
  uint64_t step = step_;
  for (; decimals < places_; ++decimals) step *= 10;
  return step;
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
      digits.size() > digits_.value_or(kNoLimit) ||
      !std::ranges::all_of(digits, [](char each) { return each >= '0' && each <= '9'; })) {
    return kDead;
  }
  const size_t unwritten = places_ - decimals.size();
  if (!digits.empty() && !text.ends_with('.') && has_one(digits, unwritten, '0', step_, range))
    return 0;
  const bool can_grow = !has_point && digits != "0";
  const size_t most_whole = digits_.value_or(point + range.high.size());
  for (size_t whole = std::max<size_t>(point, 1); whole <= (can_grow ? most_whole : point);
       ++whole) {
    const auto has_one_with = [&](size_t places) {
      return has_one(digits, whole - point + unwritten, '9', step_for(places), range);
    };
    const size_t most = digits_ ? std::min<size_t>(places_, *digits_ - whole) : places_;
    size_t places = digits_ ? std::max<size_t>(decimals.size(), has_point ? 1 : 0) : places_;
    if (places > most || !has_one_with(most)) continue;
    while (places < most && !has_one_with(places)) ++places;
    const size_t fraction = places - decimals.size() + (places > 0 && !has_point ? 1 : 0);
    return static_cast<Cost>(whole - point + fraction);
  }
  return kDead;
}

}  // namespace matcher
