// The masks of one decode step.
#pragma once

#include "request/request.h"

namespace matcher {

class Batch {
 public:
  // `drafts` is empty, or has one for each request.
  Batch(size_t requests, std::vector<std::vector<int64_t>> drafts);

  // Takes a request as it stands. The rows of one that is never added stay free.
  void add(size_t index, const std::shared_ptr<Request>& request);
  // Whether `compute` has anything to do.
  [[nodiscard]] bool has_misses() const { return !misses_.empty(); }

  // Any thread may call it, any number of times.
  void compute();

  // After `compute`. A free row has no mask.
  [[nodiscard]] const std::vector<MaskPtr>& masks() const { return masks_; }
  [[nodiscard]] size_t rows() const { return masks_.size(); }

 private:
  void ask_followers();

  struct Miss {
    size_t index;
    std::shared_ptr<Request> request;
    const Point* point;
  };

  std::vector<Miss> misses_;
  std::shared_ptr<MaskCache> cache_;
  std::vector<std::vector<int64_t>> drafts_;
  size_t rows_each_ = 1;
  std::vector<MaskPtr> masks_;
  std::mutex lock_;
  bool is_computed_ = false;
};

}  // namespace matcher
