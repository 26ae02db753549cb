// A whole constraint: text, in which documents may start.
#pragma once

#include <memory>
#include <vector>

#include "program/document.h"
#include "program/grammar.h"

namespace matcher {

struct Program {
  uint64_t id = fresh_id();
  // The automaton of the text. If it is null, the output is just the first document, or anything at
  // all if there is no document.
  std::shared_ptr<Automaton> text;
  // Set if the text has recursive rules. Their bodies are expressions of `text`.
  std::shared_ptr<const Grammar> grammar;
  // The text names these by their index.
  std::vector<std::shared_ptr<const Document>> documents;
  // The control tokens that the text or a document names.
  std::vector<Token> controls;
  // The text has a set of tokens that includes ordinary ones, as GBNF's `!<name>` does. Each token
  // is then tried twice: as one symbol, like a control token, and as its bytes.
  bool takes_whole_tokens = false;
};

}  // namespace matcher
