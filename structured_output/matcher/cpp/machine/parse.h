// Where an output stands in a grammar: one set of an Earley parser, with the stacks below it.
//
// The stacks form an immutable graph, so parses share them. Its nodes are compared by content, not
// by position in the text. So heads that differ only in where they split a word are merged, and
// equal parses of different requests have the same key in the cache.
#pragma once

#include "program/grammar.h"

namespace matcher {

struct Origin;

// Items, and the place where they began.
struct Head {
  const ItemSet* set;
  const Origin* origin;
};

// A place where rules were called.
struct Origin {
  // The heads that called rules here, all with the same `calls`. Empty at the start of the text.
  std::span<const Head> callers;
  // For each call, the bytes that finish the output once that rule has ended.
  std::span<const Cost> costs;
  // The highest of those costs, here or further down.
  Cost dearest = 0;
  Hash hash;
  // Whether `ItemSet::reaches_wide` holds for any caller, here or further down.
  bool reaches_wide = false;
  // Set only in the partial copy that a `Horizon` makes. `is_cut`: this origin's callers were left
  // out. `is_incomplete`: those of some origin further down may have been.
  bool is_cut = false;
  bool is_incomplete = false;

  // The bytes that finish the output by the best of these returns.
  [[nodiscard]] Cost cost_after(std::span<const Return> returns) const {
    Cost best = kDead;
    for (const Return& each : returns) best = std::min(best, add(each.cost, costs[each.call]));
    return best;
  }
};

struct Parse {
  // The heads that can take another symbol.
  std::span<const Head> heads;
  Hash hash;
  // The bytes that it takes to finish the output.
  Cost cost = kDead;
  bool is_complete = false;
  // In a copy: what may follow depends on a part of the stack that was left out.
  bool is_cut = false;

  template <class Test>
  [[nodiscard]] bool any_of(Test test) const {
    return std::ranges::any_of(heads, test);
  }
  [[nodiscard]] bool has_documents() const {
    return any_of([](const Head& each) { return each.set->has_documents; });
  }
  [[nodiscard]] bool reaches_wide() const {
    return any_of(
        [](const Head& each) { return each.set->reaches_wide || each.origin->reaches_wide; });
  }
  // Whether a document can start here while part of the stack is left out. A token may run through
  // a whole document and beyond, so that mask needs the whole stack.
  [[nodiscard]] bool lacks_the_stack_of_a_document() const {
    return any_of(
        [](const Head& each) { return each.set->has_documents && each.origin->is_incomplete; });
  }
  // Equal for the parses and characters from which a step leads to the same parse.
  [[nodiscard]] Hash key_after(Symbol symbol) const {
    Hash key;
    for (const auto& [set, origin] : heads) {
      if (const ItemSet* next = set->after(symbol)) key.add(next->id).add(origin->hash);
    }
    return key;
  }
  [[nodiscard]] Cost dearest() const {
    Cost most = 0;
    for (const Head& each : heads) most = std::max(most, each.origin->dearest);
    return most;
  }
};

// Makes parses. It keeps its working memory between calls.
class Parser {
 public:
  static const Parse* start(const Grammar& grammar, Arena& arena);
  // Null if the symbol cannot come. It adds to `work`, and raises `LimitError` if that passes
  // `limit`, or if there are too many heads.
  const Parse* step(const Parse& parse, Symbol symbol, Arena& arena, int64_t& work, int64_t limit);

  // The parse after a token boundary, which rules with `max_tokens` count.
  const Parse* after_token(const Parse& parse, Arena& arena);

 private:
  void add(const ItemSet& set, const Origin* origin);
  void return_from(const Head& head, Parse& next, int64_t& work);
  static const Origin* origin_of(std::span<const Head> callers, Arena& arena, int64_t& work);

  // In order, without repeats; and those of them that have yet to be looked at.
  std::vector<Head> heads_;
  std::vector<Head> pending_;
  std::vector<Head> callers_;
};

}  // namespace matcher
