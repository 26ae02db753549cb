// Running without the GIL, in a way that `os.fork` can wait for.
//
// A child process has only the thread that forked. Any lock that another thread held stays held
// for ever, so a fork waits until no thread is inside the matcher.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace matcher::binding {

class OffGil {
 public:
  OffGil() {
    if (depth++ > 0) return;
    for (++active; pauses > 0; ++active) {
      --active;
      nap();
    }
  }
  OffGil(const OffGil&) = delete;
  OffGil& operator=(const OffGil&) = delete;
  ~OffGil() {
    if (--depth == 0) --active;
  }

  static void before_fork() {
    const nanobind::gil_scoped_release release;
    ++pauses;
    while (active > (depth > 0 ? 1 : 0)) nap();
  }
  static void after_fork_in_parent() { --pauses; }
  static void after_fork_in_child() {
    pauses = 0;
    active = depth > 0 ? 1 : 0;
  }

 private:
  static void nap() { std::this_thread::sleep_for(std::chrono::microseconds(100)); }

  nanobind::gil_scoped_release release_;
  static inline std::atomic<int> active{0};
  static inline std::atomic<int> pauses{0};
  // A backend's Python may call back into the matcher.
  static inline thread_local int depth = 0;
};

}  // namespace matcher::binding
