// The part of the vocabulary that a cover holds, worked out once.
//
// Many states have the same cover: whitespace, digits, small letters or plain text. Given the slice
// of its cover, a walk need only try the tokens that have some other character.
#pragma once

#include "masks/context.h"
#include "masks/cover.h"

namespace matcher {

// A smaller subtree is as quick to walk.
constexpr uint32_t kTokensWorthASlice = 4096;
// A grammar's steps take longer.
constexpr uint32_t kTokensWorthASliceOfAParse = 1024;

inline bool is_worth_a_slice(const Trie::Node& node, const Cover& cover,
                             uint32_t least = kTokensWorthASlice) {
  return cover.length > 0 && node.end - node.begin >= least && cover.characters.size() >= 4;
}

// Below `node`: the entry's mask has the tokens that `cover` holds, and its frontier has the nodes
// at which all the others leave the cover.
EntryPtr slice_of(const Context& context, const Trie::Node& node, const Cover& cover);

}  // namespace matcher
