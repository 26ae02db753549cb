#include "masks/cover.h"

namespace matcher {
namespace {

Cover whitespace_cover(const Reading& reading) {
  if (reading.frame->depth == 0) return {};
  Cover cover{.length = reading.frame->document->whitespace() - reading.whitespace,
              .is_uniform = true,
              .ends_there = true};
  for (const char each : {' ', '\t', '\n', '\r'})
    cover.characters.insert(static_cast<uint32_t>(each));
  return cover;
}

}  // namespace

Cover cover_of(const Reading& reading, RunChoice choose) {
  const Lexer& lexer = reading.lexer;
  if (reading.phase == Phase::kMark) return {};
  if (reading.frame != nullptr && lexer.candidates.empty()) return whitespace_cover(reading);
  Cover best;
  if (lexer.spelling.is_partial()) return best;
  const auto consider = [&](const Expression& state, uint32_t room, Cost after) {
    const Run* run = choose(state);
    if (run == nullptr || run->characters.size() <= best.characters.size()) return;
    const uint32_t length = std::min(run->length, room - std::min(room, run->farthest.characters));
    if (length == 0) return;
    const bool is_uniform =
        run->is_uniform && lexer.candidates.size() <= 1 && reading.text.parse == nullptr;
    // A token may end inside a character, which then has up to three bytes to come.
    best = {.characters = run->characters,
            .length = length,
            .farthest = add(Cost{run->farthest.bytes} + 3, after),
            .is_uniform = is_uniform,
            .wide = run->wide,
            .has_other_wide = run->has_other_wide || !is_uniform};
  };
  if (reading.text.regular != nullptr) consider(*reading.text.regular, kNoLimit, 0);
  if (reading.text.parse != nullptr) {
    for (const auto& [set, origin] : reading.text.parse->heads) {
      if (set->items.empty()) continue;
      consider(*set->widest().rest, kNoLimit, origin->cost_after(set->widest().returns));
    }
  }
  for (const Candidate& each : lexer.candidates) {
    if (each.state != nullptr && !each.lexeme->multiples)
      consider(*each.state, lexer.room(each), 0);
  }
  if (reading.is_in_string()) {
    lexer.form->closers.for_each([&](uint32_t byte) {
      best.characters.erase(byte < 0x80 ? byte : CharSet::kNonAscii);
      if (byte >= 0x80) best.wide = nullptr;
    });
    if (lexer.form->has_escapes) {
      best.characters.erase('\\');
      for (uint32_t code = CharSet::kFirstOrdinary; code < ' '; ++code) best.characters.erase(code);
    }
  }
  return best;
}

}  // namespace matcher
