// The time limit of a compile, which the native loops see without taking the GIL.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <utility>

namespace matcher {

// It is no `LimitError`, which a request would take for a failure of its own.
struct OutOfTime : std::runtime_error {
  OutOfTime() : std::runtime_error("the deadline has passed") {}
};

class Deadline {
 public:
  // Any thread may call it.
  void expire_in(double seconds) {
    const std::chrono::duration<double> left(seconds > 0 ? std::min(seconds, kLongestSeconds) : 0);
    end_ = Clock::now() + std::chrono::duration_cast<Clock::duration>(left);
  }

  // Makes `deadline`, which may be null, this thread's. Returns the one that it had.
  static std::shared_ptr<Deadline> bind(std::shared_ptr<Deadline> deadline) {
    thread_local std::shared_ptr<Deadline> owner;
    current = deadline.get();
    return std::exchange(owner, std::move(deadline));
  }

  // Raises `OutOfTime` once this thread's deadline has passed. Every loop of a compile calls it,
  // unless its length is in proportion to the constraint's text. `work` is about the number of
  // items that one round of the loop handles.
  static void check(size_t work = 1) {
    Deadline* own = current;
    if (own == nullptr) return;
    own->work_ += work;
    if (own->work_ < kWorkBetweenChecks) return;
    own->work_ = 0;
    if (Clock::now() >= own->end_.load()) throw OutOfTime();
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kLongestSeconds = 1e9;
  static constexpr size_t kWorkBetweenChecks = 256;

  static inline thread_local Deadline* current = nullptr;
  std::atomic<Clock::time_point> end_{Clock::time_point::max()};
  size_t work_ = 0;
};

}  // namespace matcher
