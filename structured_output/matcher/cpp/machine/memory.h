// What an output has written that it must not repeat: the keys of objects, and unique items.
#pragma once

#include <array>
#include <span>

#include "support/arena.h"
#include "support/basics.h"
#include "support/hash.h"

namespace matcher {

// A persistent set, as a ternary search tree. Adding to it copies one path, so every earlier state
// keeps its own version.
//
// It holds the hashes of values, and the texts of strings. The texts show early that a string is
// new: once no earlier text starts with it, its later tokens need no test.
struct Memory {
  struct Node {
    uint32_t code = 0;
    const Node* lower = nullptr;
    const Node* higher = nullptr;
    const Node* next = nullptr;
  };

  const Node* root = nullptr;
  // Equal for equal sets of hashes.
  uint64_t digest = 0;

  // Among the alternatives for one character, the node of `code`.
  static const Node* find(const Node* node, uint32_t code) {
    while (node != nullptr && node->code != code) {
      node = is_lower(code, node->code) ? node->lower : node->higher;
    }
    return node;
  }

  // Calls `visit` with each of those alternatives.
  template <class Visit>
  static void for_each_character(const Node* first, Visit visit) {
    for (std::vector<const Node*> waiting{first}; !waiting.empty();) {
      const Node* node = waiting.back();
      waiting.pop_back();
      if (node == nullptr) continue;
      if (node->code < kControl) visit(node->code);
      waiting.insert(waiting.end(), {node->lower, node->higher});
    }
  }

  // The node of the last character of `codes`, if some text starts with them.
  [[nodiscard]] const Node* follow(std::span<const uint32_t> codes) const {
    const Node* node = nullptr;
    for (const uint32_t code : codes) {
      node = find(node == nullptr ? root : node->next, code);
      if (node == nullptr) break;
    }
    return node;
  }

  [[nodiscard]] bool has(uint64_t hash) const {
    const auto codes = codes_of(hash);
    const Node* first = find(root, codes[0]);
    return first != nullptr && find(first->next, codes[1]) != nullptr;
  }

  void add(uint64_t hash, Arena& arena) {
    add_text(codes_of(hash), arena);
    digest += hash;
  }

  void add_text(std::span<const uint32_t> codes, Arena& arena) {
    const Node** link = &root;
    for (size_t index = 0; index < codes.size();) {
      Node* node = arena.make(*link == nullptr ? Node{.code = codes[index]} : **link);
      *link = node;
      if (node->code == codes[index]) {
        link = &node->next;
        ++index;
      } else {
        link = is_lower(codes[index], node->code) ? &node->lower : &node->higher;
      }
    }
  }

 private:
  // A scrambled order keeps the tree balanced when texts come sorted.
  static bool is_lower(uint32_t a, uint32_t b) { return a * 0x9e3779b1U < b * 0x9e3779b1U; }

  // The top bit keeps them apart from characters.
  static std::array<uint32_t, 2> codes_of(uint64_t hash) {
    return {static_cast<uint32_t>(hash) | 1U << 31U, static_cast<uint32_t>(hash >> 32U)};
  }
};

}  // namespace matcher
