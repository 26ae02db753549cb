// At compile time: whether a container that needs a search can be written at all, and at what cost.
#pragma once

#include "program/document.h"
#include "vocabulary/vocabulary.h"

namespace matcher {

// Sets the container's `proven_cost`, which takes effect when the document is sealed again.
// Returns whether it can be written, or nothing if the search gave up. It is then left out too.
// `controls` are the control tokens that the document's marks name.
std::optional<bool> prove_container(const Vocabulary& vocabulary, const Document& document,
                                    Container& container, std::vector<Token> controls);

}  // namespace matcher
