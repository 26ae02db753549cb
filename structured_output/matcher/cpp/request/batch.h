// The masks of one decode step.
#pragma once

#include "request/request.h"

namespace matcher {

class Batch {
 public:
  // It takes the requests as they stand. A null one gets free rows. `drafts` is empty, or has one
  // for each request.
  Batch(std::vector<std::shared_ptr<Request>> requests, std::vector<std::vector<int64_t>> drafts);

  // Any thread may call it, any number of times.
  void compute();

  // After `compute`. A free row has no mask.
  [[nodiscard]] const std::vector<MaskPtr>& masks() const { return masks_; }
  [[nodiscard]] size_t rows() const { return masks_.size(); }
  void write(std::span<uint32_t> bitmask, size_t words) const;

 private:
  void ask_followers();

  std::vector<std::shared_ptr<Request>> requests_;
  std::vector<const Point*> points_;
  std::vector<std::vector<int64_t>> drafts_;
  size_t rows_each_ = 1;
  std::vector<MaskPtr> masks_;
  std::mutex lock_;
  bool is_computed_ = false;
};

}  // namespace matcher
