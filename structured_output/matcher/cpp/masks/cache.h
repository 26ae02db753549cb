// The entries of one manager, within a bound in bytes. Equal masks are stored once.
#pragma once

#include <array>
#include <deque>
#include <mutex>
#include <unordered_map>

#include "masks/slots.h"

namespace matcher {

class MaskCache {
 public:
  struct Counts {
    std::atomic<uint64_t> served{0};
    std::atomic<uint64_t> computed{0};
    std::atomic<uint64_t> evictions{0};
    std::atomic<uint64_t> failures{0};
    std::atomic<uint64_t> undecided{0};
  };

  explicit MaskCache(size_t limit) : limit_(limit) {}

  EntryPtr find(const Hash& key);
  Shortcut shortcut(const Hash& key);
  // The cache's own copy of a mask, if it has one, and else a new copy.
  MaskPtr share(const Mask& mask);
  // If `key` covers the whole state, pass that state's `Machine::base_of_rise` as `bound`. It sets
  // `Shortcut::ceiling`.
  void insert(const Hash& key, const EntryPtr& entry, Cost bound = 0);

  [[nodiscard]] size_t bytes();
  // Empties the cache, which then stays empty.
  void close();

  Counts counts;

 private:
  struct Use {
    size_t slots = 0;
    uint64_t checksum = 0;
  };

  Slots& shard_of(const Hash& key) { return shards_[key.low % shards_.size()]; }
  void evict_one();

  std::mutex lock_;
  size_t limit_;
  size_t bytes_ = 0;
  // Growing one large table would stall a step.
  std::array<Slots, 64> shards_;
  std::deque<Hash> oldest_first_;
  std::unordered_map<const Mask*, Use> uses_;
  std::unordered_map<uint64_t, MaskPtr> by_checksum_;
};

}  // namespace matcher
