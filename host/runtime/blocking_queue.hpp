// A thread-safe queue.
#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

namespace tessar::runtime {

/// An unbounded first-in, first-out queue whose consumers block while it is empty.
template <class T>
class BlockingQueue {
 public:
  void push(T item) {
    {
      const std::scoped_lock lock(mutex_);
      items_.push_back(std::move(item));
    }
    not_empty_.notify_one();
  }

  /// Returns the oldest item, or nothing if the timeout expires or the queue is closed. The
  /// default timeout is a century.
  std::optional<T> pop(double timeout_seconds = 3e9) {
    std::unique_lock lock(mutex_);
    const auto ready = [this] { return closed_ || !items_.empty(); };
    const std::chrono::duration<double> timeout(timeout_seconds);
    if (timeout_seconds > 0) not_empty_.wait_for(lock, timeout, ready);
    if (closed_ || items_.empty()) return std::nullopt;
    std::optional<T> item = std::move(items_.front());
    items_.pop_front();
    return item;
  }

  /// Wakes all waiting consumers, and makes every later `pop` return nothing.
  void close() {
    {
      const std::scoped_lock lock(mutex_);
      closed_ = true;
    }
    not_empty_.notify_all();
  }

 private:
  std::mutex mutex_;
  std::condition_variable not_empty_;
  std::deque<T> items_;
  bool closed_ = false;
};

}  // namespace tessar::runtime
