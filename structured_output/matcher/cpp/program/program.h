// A whole constraint: text, in which documents may start.
#pragma once

#include <memory>
#include <vector>

#include "program/document.h"
#include "program/grammar.h"

namespace matcher {

struct Program {
  uint64_t id = fresh_id();
  // Without one, the output is just the first document, or with no document, anything at all.
  std::shared_ptr<Automaton> text;
  // Where the text has recursive rules. They are expressions of `text`.
  std::shared_ptr<const Grammar> grammar;
  // The text names these by their index.
  std::vector<std::shared_ptr<const Document>> documents;
  // The control tokens that the text or a document names.
  std::vector<Token> controls;
  // The text has sets of tokens that hold ordinary ones. It takes such a token whole, as it does a
  // control token, and also as its bytes.
  bool takes_whole_tokens = false;
};

}  // namespace matcher
