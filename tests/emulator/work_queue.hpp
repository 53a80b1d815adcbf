// The deferred work of one emulated stream.
#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <mutex>
#include <utility>

namespace tessar::emulator {

/// A thread-safe queue whose work runs, in order, only when something waits for it. A position is
/// a number of items from the start.
class WorkQueue {
 public:
  void add_work(std::function<void()> work) {
    const std::scoped_lock lock(mutex_);
    pending_.push_back(std::move(work));
  }

  /// Returns the position after the last item that was added.
  [[nodiscard]] std::size_t get_end_position() const {
    const std::scoped_lock lock(mutex_);
    return started_count_ + pending_.size();
  }

  /// Returns whether all work before `position` has run.
  [[nodiscard]] bool has_reached(std::size_t position) const { return finished_count_ >= position; }

  /// Runs the work before `position`. That work may wait for other queues.
  void run_until(std::size_t position) {
    // One lock for all queues, because queues that wait for each other would otherwise deadlock.
    static std::recursive_mutex execution_mutex;
    const std::scoped_lock lock(execution_mutex);
    while (const std::function<void()> work = take_work_before(position)) {
      work();
      ++finished_count_;
    }
  }

  void run_all() { run_until(get_end_position()); }

  /// Removes the pending work without running it.
  void discard_all() {
    while (take_work_before(get_end_position())) ++finished_count_;
  }

 private:
  /// Removes and returns the next item, or an empty function if it is not before `position`.
  std::function<void()> take_work_before(std::size_t position) {
    const std::scoped_lock lock(mutex_);
    if (started_count_ >= position) return {};
    std::function<void()> work = std::move(pending_.front());
    pending_.pop_front();
    ++started_count_;
    return work;
  }

  mutable std::mutex mutex_;
  std::deque<std::function<void()>> pending_;
  std::size_t started_count_ = 0;
  std::atomic<std::size_t> finished_count_ = 0;
};

}  // namespace tessar::emulator
