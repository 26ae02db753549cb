// At compile time: how many tokens the text that a document requires takes.
//
// Costs are in bytes, and a key such as `departure_date` has far fewer tokens than that. With the
// difference known, most budgets are seen to be enough without writing any ending out.
#pragma once

#include "program/document.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

// Endings take the cheapest word of a list. This makes that the one with the fewest tokens, by
// raising the cost of each that has more tokens but no more bytes.
void prefer_few_tokens(const Vocabulary& vocabulary, Lexeme& list);

// Sets the `saving` of each value, member and container of a sealed document.
void count_savings(const Vocabulary& vocabulary, Document& document);

}  // namespace matcher
