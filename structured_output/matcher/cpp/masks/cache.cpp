#include "masks/cache.h"

#include <utility>

namespace matcher {
namespace {

// What the tables and the allocator spend on one key.
constexpr size_t kSlotBytes = 256;

}  // namespace

EntryPtr MaskCache::find(const Hash& key) {
  const std::scoped_lock guard(lock_);
  Slots::Slot* slot = shard_of(key).find(key);
  if (slot == nullptr) return nullptr;
  slot->was_used = true;
  return slot->entry;
}

Shortcut MaskCache::shortcut(const Hash& key) {
  const std::scoped_lock guard(lock_);
  Slots::Slot* slot = shard_of(key).find(key);
  if (slot == nullptr) return {};
  slot->was_used = true;
  return slot->shortcut;
}

MaskPtr MaskCache::share(const Mask& mask) {
  const uint64_t checksum = mask.checksum();
  MaskPtr known;
  {
    const std::scoped_lock guard(lock_);
    if (const auto found = by_checksum_.find(checksum); found != by_checksum_.end()) {
      known = found->second;
    }
  }
  return known && *known == mask ? known : std::make_shared<const Mask>(mask);
}

void MaskCache::insert(const Hash& key, const EntryPtr& entry, Cost bound) {
  const std::scoped_lock guard(lock_);
  if (limit_ == 0 || shard_of(key).find(key) != nullptr) return;
  shard_of(key).insert(
      {key, entry, {entry->is_final ? entry->mask : nullptr, add(bound, entry->rise)}});
  oldest_first_.push_back(key);
  bytes_ += kSlotBytes + entry->bytes();
  Use& use = uses_[entry->mask.get()];
  if (use.slots++ == 0) {
    use.checksum = entry->mask->checksum();
    by_checksum_.try_emplace(use.checksum, entry->mask);
    bytes_ += kSlotBytes + entry->mask->bytes();
  }
  while (bytes_ > limit_) evict_one();
}

// The CLOCK algorithm: the oldest entry is evicted, unless it was used since it was last here. Then
// it goes to the back of the queue.
void MaskCache::evict_one() {
  const Hash key = oldest_first_.front();
  oldest_first_.pop_front();
  Slots& slots = shard_of(key);
  Slots::Slot& slot = *slots.find(key);
  if (std::exchange(slot.was_used, false)) {
    oldest_first_.push_back(key);
    return;
  }
  const Entry& entry = *slot.entry;
  bytes_ -= kSlotBytes + entry.bytes();
  const auto use = uses_.find(entry.mask.get());
  if (--use->second.slots == 0) {
    bytes_ -= kSlotBytes + entry.mask->bytes();
    const auto shared = by_checksum_.find(use->second.checksum);
    if (shared != by_checksum_.end() && shared->second == entry.mask) by_checksum_.erase(shared);
    uses_.erase(use);
  }
  slots.erase(slot);
  ++counts.evictions;
}

size_t MaskCache::bytes() {
  const std::scoped_lock guard(lock_);
  return bytes_;
}

void MaskCache::close() {
  const std::scoped_lock guard(lock_);
  limit_ = bytes_ = 0;
  shards_ = {};
  oldest_first_ = {};
  uses_ = {};
  by_checksum_ = {};
}

}  // namespace matcher
