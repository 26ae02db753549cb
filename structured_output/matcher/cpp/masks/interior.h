// The tokens that stay inside a string, or inside the text between documents.
//
// They are most of the vocabulary, and depend on the patterns alone. So these entries are shared
// by every string of every schema that has the same patterns.
#pragma once

#include "machine/machine.h"
#include "masks/context.h"

namespace matcher {

// The reading with only its pattern candidates, and none that are lists of words. It may be left
// with no candidates.
Reading without_words(const Reading& reading, Arena& arena);

// For a string without words: the tokens that stay inside it, and its exits. The entry's `rise` is
// the most bytes that any candidate can need after one of those tokens.
EntryPtr interior_of(const Context& context, Machine& machine, const Reading& reading);

// For such a string, or for text: the tokens that stay inside it, grouped so that one ending serves
// for a whole `Group`.
EntryPtr groups_of(const Context& context, Machine& machine, const Reading& reading);

}  // namespace matcher
