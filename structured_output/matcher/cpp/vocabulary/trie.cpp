#include "vocabulary/trie.h"

#include <algorithm>

namespace matcher {

Trie::Trie(std::vector<Item> items) {
  std::ranges::stable_sort(items, {}, &Item::text);
  for (const Item& item : items) tokens_.push_back(item.token);
  nodes_.push_back({.end = static_cast<uint32_t>(items.size())});
  std::vector<uint32_t> depths{0};
  for (size_t index = 0; index < nodes_.size(); ++index) {
    const uint32_t depth = depths[index];
    const uint32_t end = nodes_[index].end;
    uint32_t next = nodes_[index].begin;
    while (next < end && items[next].text.size() == depth) ++next;
    nodes_[index].has_tokens = next > nodes_[index].begin;
    nodes_[index].first_child = static_cast<uint32_t>(nodes_.size());
    while (next < end) {
      const uint32_t first = next;
      const char byte = items[first].text[depth];
      while (next < end && items[next].text[depth] == byte) ++next;
      nodes_.push_back({.begin = first, .end = next, .byte = static_cast<uint8_t>(byte)});
      depths.push_back(depth + 1);
      ++nodes_[index].children;
    }
  }
}

const Trie::Node* Trie::child(const Node& node, uint8_t byte) const {
  const auto candidates = children(node);
  const auto found = std::ranges::lower_bound(candidates, byte, {}, &Node::byte);
  return found != candidates.end() && found->byte == byte ? &*found : nullptr;
}

}  // namespace matcher
