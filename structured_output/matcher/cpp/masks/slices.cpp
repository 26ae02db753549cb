#include "masks/slices.h"

namespace matcher {
namespace {

bool takes_any(const Edges& edges, const PartialCharacter& partial) {
  for (const Edge& edge : edges.from(partial.first)) {
    if (edge.first > partial.last) break;
    if (edge.target == edges.wide_target) return true;
  }
  return false;
}

// Whether some token of the subtree could go on with one of them, from the byte of `node` on.
bool may_be_an_odd_case(const Trie& trie, const Trie::Node& node) {
  return node.byte >= 0x80 && std::ranges::any_of(kOddCases, [&](uint32_t code) {
           const auto second =
               static_cast<uint8_t>(0x80U | (code >> 6U * (width(code, false) - 2) & 0x3FU));
           return node.byte == first_byte_of(code) &&
                  (node.has_tokens || trie.child(node, second) != nullptr);
         });
}

}  // namespace

EntryPtr slice_of(const Context& context, const Trie::Node& node, const Cover& cover) {
  const Vocabulary& vocabulary = *context.vocabulary;
  const Trie& trie = vocabulary.trie();
  const auto index_of = [&](const Trie::Node& each) {
    return static_cast<uint32_t>(&each - trie.nodes().data());
  };
  const uint32_t length = std::min(cover.length, vocabulary.reach());
  Hash key = Hash()
                 .add(UINT64_MAX - 1)
                 .add(index_of(node), length)
                 .add(cover.ends_there ? 1 : 0, cover.has_other_wide ? 1 : 0);
  key.add(cover.characters.words[0]).add(cover.characters.words[1]);
  key.add(cover.wide == nullptr ? 0 : cover.wide->wide_hash);
  if (EntryPtr known = context.cache->find(key)) return known;

  auto entry = std::make_shared<Entry>();
  Mask mask(vocabulary.words());
  Subtrees subtrees;
  struct Level {
    std::span<const Trie::Node> children;
    // The whole characters so far, and the one that is under way.
    uint32_t depth;
    PartialCharacter partial;
    bool is_a_word;
  };
  std::vector<Level> levels{{trie.children(node), 0, {}, true}};
  while (!levels.empty()) {
    auto [children, depth, partial, is_a_word] = levels.back();
    if (children.empty()) {
      levels.pop_back();
      continue;
    }
    const Trie::Node& next = children[0];
    levels.back().children = children.subspan(1);
    const Cover rest{.characters = cover.characters, .length = length - depth};
    if (partial.missing == 0 && rest.holds(vocabulary.summary(next))) {
      subtrees.add(next);
      continue;
    }
    const bool is_wide = partial.missing != 0 || (next.byte >= 0x80 && cover.wide != nullptr);
    const bool is_inside = is_wide || (next.byte >= CharSet::kFirstOrdinary && next.byte < 0x80 &&
                                       cover.characters.has(next.byte));
    const bool is_partial = partial.missing != 0;
    if (is_inside && depth < length &&
        (!is_wide || (partial.feed(next.byte) && takes_any(*cover.wide, partial)))) {
      mask.allow(trie.own_tokens(next));
      levels.push_back({trie.children(next), depth + (partial.missing == 0 ? 1 : 0), partial,
                        is_a_word && is_word_character(next.byte)});
    } else if (!is_inside || (depth == length ? !cover.ends_there : cover.has_other_wide)) {
      entry->frontier.push_back({index_of(next), depth, static_cast<uint32_t>(levels.size() - 1),
                                 next.byte, is_partial, is_a_word, may_be_an_odd_case(trie, next)});
      entry->frontier_depth = std::max(entry->frontier_depth, depth);
    }
  }
  subtrees.allow_in(mask, vocabulary);
  entry->mask = context.cache->share(mask);
  entry->frontier.shrink_to_fit();
  context.cache->insert(key, entry);
  return entry;
}

}  // namespace matcher
