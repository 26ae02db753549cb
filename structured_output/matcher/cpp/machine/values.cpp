// The start and the end of a value.
#include <array>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "machine/machine.h"

namespace matcher {
namespace {

// In a trial, a longer text is left out of the memory.
constexpr uint32_t kMaxTrialText = 64;
constexpr uint64_t kStringSeed = 1;
constexpr uint64_t kScalarSeed = 2;
constexpr uint64_t kFractionSeed = 3;

// The double that a parser makes of a number with a fraction or an exponent.
double parsed(std::string text) {
  const size_t mark = std::min(text.find_first_of("eE"), text.size());
  int64_t exponent = mark < text.size() ? std::strtol(&text[mark + 1], nullptr, 10) : 0;
  text.resize(mark);
  // With no point in it, the text means the same in every locale.
  if (const size_t point = text.find('.'); point != std::string::npos) {
    exponent = std::max<int64_t>(exponent, INT32_MIN) - static_cast<int64_t>(mark - point - 1);
    text.erase(point, 1);
  }
  return std::strtod((text + "e" + std::to_string(exponent)).c_str(), nullptr);
}

// Equal for the scalars that JSON Schema calls equal, such as 1, 1.0 and 10e-1.
uint64_t scalar_identity(std::string text) {
  const bool is_number = text.starts_with('-') || (text[0] >= '0' && text[0] <= '9');
  if (is_number && text.find_first_of(".eE") != std::string::npos) {
    const double value = parsed(text);
    if (value != std::trunc(value)) return mix(kFractionSeed, std::bit_cast<uint64_t>(value));
    std::array<char, 320> digits{};
    // NOLINTNEXTLINE(*-vararg)
    static_cast<void>(std::snprintf(digits.data(), digits.size(), "%.0f", value));
    text = digits.data();
  }
  uint64_t identity = kScalarSeed;
  for (const char digit : text == "-0" ? "0" : text) identity = mix(identity, uint8_t(digit));
  return identity;
}

}  // namespace

// Lists each awaited value once, and notes it in `inner`.
void Machine::list_awaited(const Frame& frame) {
  scratch_.values.clear();
  scratch_.inner.clear(*frame.document);
  for (const Way& way : frame.ways) {
    if (scratch_.inner.offer(way.awaited->index, 0)) scratch_.values.push_back(way.awaited);
  }
}

// Starts on the candidates that are in the scratch list.
bool Machine::start_lexeme(Reading& reading, Phase phase, const Form& form, bool keeps_text,
                           bool may_repeat) {
  reading.phase = phase;
  reading.lexer = {.candidates = arena_.copy<Candidate>(scratch_.candidates), .form = &form};
  reading.lexer.keeps_text = keeps_text || reading.frame->duties.is_compared;
  reading.may_repeat = may_repeat;
  reading.rivals = reading.memory.root;
  return !scratch_.candidates.empty();
}

// Starts on the awaited strings, or scalars, that have this form.
bool Machine::start_text(Reading& reading, Phase phase, const Form& form) {
  const Frame& frame = *reading.frame;
  const bool is_string = phase == Phase::kString;
  list_awaited(frame);
  scratch_.candidates.clear();
  bool has_multiples = false;
  for (const Value* value : scratch_.values) {
    for (const Lexeme* lexeme : is_string ? value->strings : value->scalars) {
      if (lexeme->cost >= kDead || lexeme->form != &form) continue;
      scratch_.candidates.push_back(Candidate::start(*lexeme, value->index));
      has_multiples = has_multiples || lexeme->multiples;
    }
  }
  const bool may_repeat = is_string && frame.duties.is_compared && !reading.is_novel;
  return start_lexeme(reading, phase, form, has_multiples, may_repeat);
}

bool Machine::start_value(Reading& reading, Symbol symbol) {
  if (symbol == '[' || symbol == '{')
    return open(reading, symbol == '{' ? kJsonObject : kJsonArray);
  if (symbol == '"') return start_text(reading, Phase::kString, kJsonString);
  return symbol < 0x80 && start_text(reading, Phase::kScalar, kJsonScalar) &&
         reading.lexer.feed(symbol, arena_);
}

// Tells whether `hash` has come before, and remembers it. Without `may_repeat`, the caller knows
// that it is new, and the look-up is skipped.
bool Machine::is_repeat(Reading& reading, uint64_t hash, bool may_repeat) {
  if (mode_ == Mode::kShared) {
    if (may_repeat && reading.lookups < UINT8_MAX) ++reading.lookups;
    return false;
  }
  if (may_repeat && reading.memory.has(hash)) return true;
  reading.memory.add(hash, arena_);
  return false;
}

// Returns the identity of the string that has just ended.
uint64_t Machine::remember_text(Reading& reading) {
  if (mode_ == Mode::kShared) return 0;
  if (mode_ == Mode::kCommit || reading.lexer.characters <= kMaxTrialText ||
      reading.frame->duties.must_repeat) {
    reading.memory.add_text(codes_of(reading.lexer.text), arena_);
  } else {
    reading.has_gaps = true;
  }
  return mix(kStringSeed, hash_of(reading.lexer.text));
}

// For a word that starts with the string so far, which is a whole item of its array.
bool Machine::is_an_earlier_item(const Reading& reading, std::u32string_view word) {
  uint64_t hash = hash_of(reading.lexer.text);
  for (const char32_t code : word.substr(reading.lexer.characters)) hash = mix(hash, code);
  return reading.memory.has(mix(reading.frame->serial, mix(kStringSeed, hash)));
}

bool Machine::end_lexeme(Reading& reading) {
  const Frame& frame = *reading.frame;
  scratch_.inner.clear(*frame.document);
  bool is_whole = false;
  for (const Candidate& candidate : reading.lexer.candidates) {
    if (!reading.lexer.is_whole(candidate)) continue;
    scratch_.inner.offer(candidate.owner, 0);
    is_whole = true;
  }
  if (!is_whole) return false;
  uint64_t identity = 0;
  if (frame.duties.is_compared && reading.phase == Phase::kString) {
    identity = remember_text(reading);
  } else if (frame.duties.is_compared && mode_ != Mode::kShared) {
    identity = scalar_identity(ascii_of(reading.lexer.text));
    if (!is_repeat(reading, identity, true)) reading.is_novel = true;
    if (frame.duties.must_repeat) remember_text(reading);  // So that a search can copy it.
  }
  return end_value(reading, identity);
}

// Ends a value. `scratch_.inner` must list the awaited values that its text satisfies.
bool Machine::end_value(Reading& reading, uint64_t identity) {
  const Frame& frame = *reading.frame;
  note_read(frame);
  reading.lexer = {};
  reading.may_repeat = false;
  reading.phase = Phase::kAfterValue;
  const auto fits = [&](const Way& way) { return scratch_.inner.get(*way.awaited) < kDead; };
  if (frame.depth == 0) {
    reading.frame = nullptr;
    reading.text = frame.after;
    reading.phase = frame.after.exists() ? Phase::kText : Phase::kDone;
    reading.memory = {};
    return fits(frame.ways[0]);
  }
  if (frame.ways.size() == 1 && !frame.duties.is_compared) return fits(frame.ways[0]);

  const bool is_a_repeat =
      frame.compares_items && is_repeat(reading, mix(frame.serial, identity), !reading.is_novel);
  // A shared mask must allow whatever some request may write, so there any item can be the repeat.
  const bool counts_as_repeat = is_a_repeat || (mode_ == Mode::kShared && !reading.is_novel);
  std::vector<Way>& ways = scratch_.ways;
  ways.clear();
  for (Way way : frame.ways) {
    if (!fits(way) || (is_a_repeat && way.container->items_differ)) continue;
    way.awaited = nullptr;
    way.has_breached = way.has_breached || (counts_as_repeat && way.container->needs_a_repeat);
    // Merge ways that now differ only in `has_breached`, and keep the breaching one. The ways of
    // one container are adjacent.
    auto twin = ways.rbegin();
    for (; twin != ways.rend() && twin->container == way.container; ++twin) {
      if (twin->position == way.position) break;
    }
    if (twin != ways.rend() && twin->container == way.container) {
      twin->has_breached = twin->has_breached || way.has_breached;
    } else {
      ways.push_back(way);
    }
  }
  if (!settle_checks(frame)) return false;
  Frame* next = with_ways(frame);
  // The members of an object are summed, so that their order does not matter.
  next->contents =
      frame.is_object ? frame.contents + mix(frame.key, identity) : mix(frame.contents, identity);
  reading.frame = next;
  if (!frame.parent->duties.is_compared) reading.is_novel = false;
  return true;
}

}  // namespace matcher
