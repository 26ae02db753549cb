#include "machine/lexer.h"

namespace matcher {

std::vector<uint32_t> codes_of(const Letter* text) {
  std::vector<uint32_t> codes;
  for (; text != nullptr; text = text->previous) codes.push_back(text->code);
  std::ranges::reverse(codes);
  return codes;
}

std::string ascii_of(const Letter* text) {
  std::string ascii;
  for (; text != nullptr; text = text->previous) ascii.push_back(static_cast<char>(text->code));
  std::ranges::reverse(ascii);
  return ascii;
}

bool Lexer::can_enter(const Candidate& candidate, const Expression* state) const {
  if (state == nullptr) return false;
  const Length left = state->distance();
  return !left.is_dead() && left.characters < room(candidate);
}

// Moves a candidate over the character that is under way. Returns false to drop it.
bool Lexer::advance(Candidate& candidate) const {
  if (!spelling.is_required() && !candidate.lexeme->any_spelling) return false;
  if (candidate.state == nullptr) {
    const auto& words = candidate.lexeme->words;
    // A word that ends here sorts before all that go on.
    const auto next = [&](const std::u32string& word) {
      return word.size() > characters ? int64_t{word[characters]} : -1;
    };
    const std::span range(words.data() + candidate.first, words.data() + candidate.end);
    const auto first = std::ranges::lower_bound(range, int64_t{spelling.first()}, {}, next);
    const auto end =
        std::ranges::upper_bound(first, range.end(), int64_t{spelling.last()}, {}, next);
    candidate.end = candidate.first + static_cast<uint32_t>(end - range.begin());
    candidate.first += static_cast<uint32_t>(first - range.begin());
    return candidate.first < candidate.end;
  }
  if (spelling.is_partial()) return pattern_cost(candidate) < kDead;
  candidate.state = candidate.state->edges().target(spelling.first());
  if (!can_enter(candidate, candidate.state)) return false;
  const auto& multiples = candidate.lexeme->multiples;
  const Cost shortfall = multiples ? multiples->distance(ascii_of(text)) : 0;
  candidate.shortfall = static_cast<uint32_t>(shortfall);
  return shortfall < kDead;
}

// Whether the candidate could still be accepted. Names that may not come here remain candidates,
// but not live ones, so that an extra key cannot take such a name.
bool Lexer::is_alive(const Candidate& candidate) const {
  if (candidate.state != nullptr) return true;
  for (uint32_t word = candidate.first; word < candidate.end; ++word) {
    if (candidate.allows(word) &&
        (!spelling.is_escape() || spelling.admits(candidate.lexeme->words[word][characters]))) {
      return true;
    }
  }
  return false;
}

bool Lexer::feed(uint32_t byte, Arena& arena) {
  if (!spelling.feed(byte, form->has_escapes, form->closers.has('\''))) return false;
  const bool is_whole_character = !spelling.is_partial();
  if (is_whole_character && keeps_text) {
    text = arena.make(Letter{spelling.first(), text, mix(hash_of(text), spelling.first())});
  }
  bool is_any_alive = false;
  if (candidates.size() == 1) {
    Candidate next = candidates[0];
    is_any_alive = advance(next) && is_alive(next);
    const Candidate& old = candidates[0];
    if (is_any_alive && (next.state != old.state || next.first != old.first ||
                         next.end != old.end || next.shortfall != old.shortfall)) {
      candidates = {arena.make(next), 1};
    }
  } else {
    auto* kept = arena.reserve<Candidate>(candidates.size());
    size_t count = 0;
    for (Candidate next : candidates) {
      if (!advance(next)) continue;
      is_any_alive = is_any_alive || is_alive(next);
      std::construct_at(kept + count++, next);
    }
    candidates = {kept, count};
  }
  ++bytes;
  characters += is_whole_character ? 1 : 0;
  return is_any_alive;
}

bool Lexer::is_whole(const Candidate& candidate) const {
  if (candidate.state == nullptr) {
    return candidate.lexeme->words[candidate.first].size() == characters;
  }
  return candidate.state->nullable && candidate.shortfall == 0;
}

bool Lexer::has_words() const {
  return std::ranges::any_of(candidates,
                             [](const Candidate& each) { return each.state == nullptr; });
}

Cost Lexer::pattern_cost(const Candidate& candidate) const {
  if (!spelling.is_partial()) {
    return std::max(candidate.shortfall, candidate.state->distance().bytes);
  }
  const Edges& edges = candidate.state->edges();
  Cost best = kDead;
  const auto consider = [&](const Expression* target, uint32_t spelled) {
    if (can_enter(candidate, target))
      best = std::min(best, Cost{spelled} + target->distance().bytes);
  };
  if (!spelling.is_escape()) {
    for (const Edge& edge : edges.from(spelling.first())) {
      if (edge.first > spelling.last()) break;
      consider(edge.target, spelling.fewest_bytes());
    }
  } else if (candidate.lexeme->any_spelling) {
    consider(edges.target(' '), spelling.fewest_bytes());  // It treats all characters alike.
  } else {
    for (uint32_t code = 0; code <= spelling.last(); ++code) {
      if (spelling.admits(code)) consider(edges.target(code), spelling.bytes_to(code));
    }
  }
  return best;
}

Cost Lexer::word_cost(const Candidate& candidate, uint32_t word) const {
  const Lexeme& lexeme = *candidate.lexeme;
  if (!candidate.allows(word)) return kDead;
  if (spelling.is_escape() && !spelling.admits(lexeme.words[word][characters])) return kDead;
  return Cost{lexeme.word_bytes[word]} - bytes;
}

void Lexer::add_to(Hash& hash, uint32_t reach) const {
  spelling.add_to(hash);
  hash.add(candidates.size());
  for (const Candidate& candidate : candidates) {
    const Lexeme& lexeme = *candidate.lexeme;
    if (candidate.state == nullptr) {
      hash.add(lexeme.id).add(candidate.first, candidate.end).add(characters);
      continue;
    }
    // So that more states share a key, all free text hashes alike, and so do all length limits that
    // no token can reach.
    const uint32_t left = room(candidate);
    const bool is_far = left > uint64_t{reach} + candidate.state->farthest;
    hash.add(candidate.is_free() ? 0 : candidate.state->id)
        .add(is_far ? kNoLimit : left, lexeme.any_spelling);
    if (lexeme.multiples) hash.add(lexeme.id).add(hash_of(text));
  }
}

}  // namespace matcher
