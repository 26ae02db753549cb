// The tokens with which a model may open its thinking, at the very start of its output.
#pragma once

#include <algorithm>
#include <tuple>
#include <vector>

#include "support/basics.h"

namespace matcher {

// An automaton over tokens, which starts in state 0.
class Opening {
 public:
  struct Edge {
    Token token = 0;
    // The fewest tokens that the opening takes after this one.
    int32_t left = 0;
    // The next state of the opening or, with no tokens left, that of the marker that ends thinking.
    uint32_t state = 0;
  };

  explicit Opening(const std::vector<std::vector<std::tuple<Token, uint16_t, uint32_t>>>& states) {
    require(!states.empty() && states.size() < UINT16_MAX, "the opening is malformed");
    for (const auto& listed : states) {
      std::vector<Edge>& edges = edges_.emplace_back();
      for (const auto& [token, left, state] : listed) edges.push_back({token, left, state});
    }
  }

  // Whether every edge stays within a vocabulary and a marker of these sizes.
  [[nodiscard]] bool fits(uint32_t tokens, uint32_t marker_states) const {
    return std::ranges::all_of(edges_, [&](const std::vector<Edge>& edges) {
      return std::ranges::all_of(edges, [&](const Edge& edge) {
        return edge.token < tokens && edge.state < (edge.left > 0 ? edges_.size() : marker_states);
      });
    });
  }

  [[nodiscard]] const std::vector<Edge>& edges(uint16_t state) const { return edges_.at(state); }

 private:
  std::vector<std::vector<Edge>> edges_;
};

}  // namespace matcher
