// Follows one string, key or scalar through all the lexemes that it may be.
#pragma once

#include <string>

#include "machine/spelling.h"
#include "program/document.h"
#include "support/arena.h"

namespace matcher {

// A text, as a list from its last character backwards.
struct Letter {
  uint32_t code;
  const Letter* previous;
  uint64_t hash;  // Of the text up to here.
};

inline uint64_t hash_of(const Letter* text) { return text == nullptr ? 0 : text->hash; }
std::vector<uint32_t> codes_of(const Letter* text);
std::string ascii_of(const Letter* text);

// One lexeme that the text so far may still turn out to be.
struct Candidate {
  static constexpr uint32_t kNamed = UINT32_MAX;

  const Lexeme* lexeme = nullptr;
  // For a pattern: its state.
  const Expression* state = nullptr;
  // For words: those that start with the text so far, and a bit for each that may come here.
  // Without bits, all may.
  uint32_t first = 0;
  uint32_t end = 0;
  const uint64_t* allowed = nullptr;
  // Under `multipleOf`: the characters that may still be needed to reach a multiple, or 0 at one.
  uint32_t shortfall = 0;
  // What the candidate is for. In a value, `owner` is the index of its `Value`. In a key, `owner`
  // is the index of its `Way`, and `extra` that of its `Extra`, or `kNamed` for a member's name.
  uint32_t owner = 0;
  uint32_t extra = kNamed;

  static Candidate start(const Lexeme& lexeme, uint32_t owner, uint32_t extra = kNamed) {
    return {.lexeme = &lexeme,
            .state = lexeme.pattern ? lexeme.pattern->start() : nullptr,
            .end = static_cast<uint32_t>(lexeme.words.size()),
            .shortfall = lexeme.multiples ? static_cast<uint32_t>(lexeme.cost) : 0,
            .owner = owner,
            .extra = extra};
  }

  // Whether any text may follow, as far as its pattern goes.
  [[nodiscard]] bool is_free() const {
    return state != nullptr && state == state->automaton->any_text();
  }

  [[nodiscard]] bool allows(uint32_t word) const {
    return allowed == nullptr || (allowed[word / 64] >> (word % 64) & 1U) != 0;
  }
};

struct Lexer {
  std::span<const Candidate> candidates;
  // The form, which all the candidates share.
  const Form* form = nullptr;
  // The text so far, if it `keeps_text`.
  const Letter* text = nullptr;
  uint32_t characters = 0;
  uint32_t bytes = 0;
  Spelling spelling;
  bool keeps_text = false;

  // Returns false if no candidate can go on with this byte.
  bool feed(uint32_t byte, Arena& arena);

  // Whether this byte can start the mark after a string or a key, and whether it must.
  [[nodiscard]] bool may_end_at(uint32_t byte) const {
    return form->closers.has(byte) && !spelling.is_partial();
  }
  [[nodiscard]] bool must_end_at(uint32_t byte) const {
    return form->closers_are_final && may_end_at(byte);
  }

  // Whether the text so far is one of the candidate's. If it is a word, that is word `first`.
  [[nodiscard]] bool is_whole(const Candidate& candidate) const;
  [[nodiscard]] bool has_words() const;

  // The bytes that it takes to finish a pattern, or one word of a list.
  [[nodiscard]] Cost pattern_cost(const Candidate& candidate) const;
  [[nodiscard]] Cost word_cost(const Candidate& candidate, uint32_t word) const;

  // How many more characters the candidate has room for.
  [[nodiscard]] uint32_t room(const Candidate& candidate) const {
    const uint32_t longest = candidate.lexeme->longest;
    return longest == kNoLimit ? kNoLimit : longest - characters;
  }

  // Hashes all that decides which `reach` bytes may come next, except the candidates' owners.
  void add_to(Hash& hash, uint32_t reach) const;

 private:
  [[nodiscard]] bool can_enter(const Candidate& candidate, const Expression* state) const;
  bool advance(Candidate& candidate) const;
  [[nodiscard]] bool is_alive(const Candidate& candidate) const;
};

}  // namespace matcher
