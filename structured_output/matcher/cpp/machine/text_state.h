// Where an output stands outside its documents: in a regular expression, or in a grammar.
#pragma once

#include "machine/parse.h"

namespace matcher {

// At most one of the two is set.
struct TextState {
  const Expression* regular = nullptr;
  const Parse* parse = nullptr;

  [[nodiscard]] bool exists() const { return regular != nullptr || parse != nullptr; }
  [[nodiscard]] bool is_complete() const {
    return parse != nullptr ? parse->is_complete : regular->nullable;
  }
  [[nodiscard]] bool is_cut() const { return parse != nullptr && parse->is_cut; }
  [[nodiscard]] bool has_documents() const {
    return parse != nullptr ? parse->has_documents() : !regular->edges().calls.empty();
  }
  // The bytes that it takes to finish the output.
  [[nodiscard]] Cost cost() const {
    return parse != nullptr ? parse->cost : regular != nullptr ? regular->distance().bytes : 0;
  }
  void add_to(Hash& hash) const {
    parse != nullptr ? hash.add(parse->hash) : hash.add(regular == nullptr ? 0 : regular->id);
  }

  // Calls `visit` with each expression that may take a symbol from `first` on, and with the bytes
  // that finish the output after the end of that expression.
  template <class Visit>
  void for_each_expression(Symbol first, Visit visit) const {
    if (parse == nullptr) return visit(*regular, Cost{0});
    for (const auto& [set, origin] : parse->heads) {
      if (set->last_symbol < first) continue;
      for (const Item& item : set->items) visit(*item.rest, origin->cost_after(item.returns));
    }
  }

  // The same for each edge that has a symbol in this range, and leads somewhere. The bytes are
  // those after the edge.
  template <class Visit>
  void for_each_edge(Symbol first, Symbol last, Visit visit) const {
    for_each_expression(first, [&](const Expression& expression, Cost after) {
      for (const Edge& edge : expression.edges().from(first)) {
        if (edge.first > last) break;
        if (is_live(edge.target)) visit(edge, add(edge.target->distance().bytes, after));
      }
    });
  }
};

}  // namespace matcher
