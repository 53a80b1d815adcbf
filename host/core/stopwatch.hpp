// Measures wall time and CPU time.
#pragma once

#include <chrono>
#include <ctime>
#include <utility>

namespace tessar {

/// Measures wall time from its construction.
class Stopwatch {
 public:
  [[nodiscard]] double get_seconds() const { return compute_interval(start_, Clock::now()); }

  /// Returns the elapsed seconds and restarts from zero.
  double reset_and_get_seconds() {
    const Clock::time_point now = Clock::now();
    return compute_interval(std::exchange(start_, now), now);
  }

 private:
  using Clock = std::chrono::steady_clock;

  static double compute_interval(Clock::time_point from, Clock::time_point to) {
    return std::chrono::duration<double>(to - from).count();
  }

  Clock::time_point start_ = Clock::now();
};

/// Returns the CPU time that the calling thread has used so far.
inline double get_thread_cpu_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

}  // namespace tessar
