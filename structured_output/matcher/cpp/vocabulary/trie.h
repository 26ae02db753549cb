// Tokens, arranged by their bytes.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "support/basics.h"

namespace matcher {

class Trie {
 public:
  struct Item {
    std::string_view text;
    Token token;
  };

  struct Node {
    uint32_t first_child = 0;
    // The tokens of the subtree, as a range of `tokens()`. The node's own come first.
    uint32_t begin = 0;
    uint32_t end = 0;
    uint16_t children = 0;
    uint8_t byte = 0;
    bool has_tokens = false;
  };

  explicit Trie(std::vector<Item> items);

  // The root is first, and the children of a node are side by side, in the order of their bytes.
  [[nodiscard]] std::span<const Node> nodes() const { return nodes_; }
  [[nodiscard]] std::span<const Token> tokens() const { return tokens_; }

  [[nodiscard]] std::span<const Node> children(const Node& node) const {
    return nodes().subspan(node.first_child, node.children);
  }
  [[nodiscard]] std::span<const Token> own_tokens(const Node& node) const {
    const uint32_t end = node.children == 0 ? node.end : nodes_[node.first_child].begin;
    return tokens().subspan(node.begin, end - node.begin);
  }
  [[nodiscard]] std::span<const Token> all_tokens(const Node& node) const {
    return tokens().subspan(node.begin, node.end - node.begin);
  }
  [[nodiscard]] const Node* child(const Node& node, uint8_t byte) const;

  [[nodiscard]] size_t bytes() const {
    return nodes_.size() * sizeof(Node) + tokens_.size() * sizeof(Token);
  }

 private:
  std::vector<Node> nodes_;
  std::vector<Token> tokens_;
};

}  // namespace matcher
