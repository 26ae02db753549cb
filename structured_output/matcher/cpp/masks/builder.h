// A mask that is being put together from shared masks and single tokens.
//
// Many states arrive at the same mask from the same parts. So the parts are only listed, and the
// list is looked up in the cache, which costs far less than writing and comparing a whole row.
#pragma once

#include <optional>

#include "masks/context.h"
#include "masks/cover.h"
#include "support/local_memory.h"

namespace matcher {

class MaskBuilder {
 public:
  explicit MaskBuilder(const Context& context) : context_(context) {}

  void allow(const MaskPtr& part) { whole_ ? whole_->allow(*part) : parts_.push_back(part); }
  void allow(Token token) { allow({&token, 1}); }
  void allow(std::span<const Token> tokens) {
    if (whole_ || tokens_.size() + tokens.size() > kMaxListed) return whole().allow(tokens);
    for (const Token token : tokens) tokens_.push_back(token);
  }
  void allow(Subtrees& subtrees) {
    if (subtrees.count() > kMaxListed) return subtrees.allow_in(whole(), *context_.vocabulary);
    subtrees.for_each(*context_.vocabulary, [&](std::span<const Token> tokens) { allow(tokens); });
  }
  void set(Token token, bool allowed) {
    if (allows(token) != allowed) allowed ? allow(token) : whole().ban(token);
  }

  // Writes the parts out as a row, for changes that a list cannot express, such as a ban.
  Mask& whole() {
    if (whole_) return *whole_;
    Mask& mask = whole_.emplace(parts_.empty() ? Mask(context_.vocabulary->words()) : *parts_[0]);
    for (size_t index = 1; index < parts_.size(); ++index) mask.allow(*parts_[index]);
    mask.allow(tokens_);
    return mask;
  }

  MaskPtr share() {
    MaskCache& cache = *context_.cache;
    if (whole_) return cache.share(*whole_);
    if (parts_.size() == 1 && tokens_.empty()) return parts_[0];
    Hash key = Hash().add(kKindOfKey).add(parts_.size());
    for (const MaskPtr& part : parts_) key.add(part->serial());
    for (const Token token : tokens_) key.add(token);
    if (const EntryPtr known = cache.find(key)) return known->mask;
    const auto entry = std::make_shared<const Entry>(Entry{.mask = cache.share(whole())});
    cache.insert(key, entry);
    return entry->mask;
  }

 private:
  // A longer list takes as long to hash as a row takes to write.
  static constexpr size_t kMaxListed = 4096;
  // No other key of the cache starts with this.
  static constexpr uint64_t kKindOfKey = UINT64_MAX - 2;

  [[nodiscard]] bool allows(Token token) const {
    if (whole_) return whole_->allows(token);
    return std::ranges::any_of(parts_, [&](const MaskPtr& part) { return part->allows(token); }) ||
           std::ranges::find(tokens_, token) != tokens_.end();
  }

  const Context& context_;
  LocalMemory<8U << 10U> memory_;
  std::pmr::vector<MaskPtr> parts_{&memory_};
  std::pmr::vector<Token> tokens_{&memory_};
  std::optional<Mask> whole_;
};

}  // namespace matcher
