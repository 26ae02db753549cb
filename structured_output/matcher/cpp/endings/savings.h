// At compile time: how many tokens the text that a document requires takes.
//
// Costs are in bytes, and a key such as `departure_date` has far fewer tokens than that. With the
// difference known, most budgets are seen to be enough without writing any ending out.
#pragma once

#include "program/document.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

// Sets the `saving` of each value, member and container of a sealed document.
void count_savings(const Vocabulary& vocabulary, Document& document);

}  // namespace matcher
