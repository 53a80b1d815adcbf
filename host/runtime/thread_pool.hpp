// A first-in, first-out thread pool for tasks that may block.
#pragma once

#include <oneapi/tbb/task_arena.h>

#include <functional>
#include <thread>
#include <vector>

#include "runtime/blocking_queue.hpp"

namespace tessar::runtime {

/// Starts tasks in the order of submission. oneTBB's pool would not do: it keeps no order, and
/// loses a thread while a task waits for a disk or a GPU.
class ThreadPool {
 public:
  /// Runs up to `max_threads` tasks at once. Parallel loops inside a task get `threads_per_task`.
  ThreadPool(int max_threads, int threads_per_task)
      : max_threads_(max_threads), threads_per_task_(threads_per_task) {}

  /// Discards the tasks that have not started, and waits for the running ones.
  ~ThreadPool() { tasks_.close(); }

  /// `task` must not throw. Only one thread at a time may submit.
  void submit_task(std::function<void()> task) {
    tasks_.push(std::move(task));
    if (std::ssize(threads_) == max_threads_) return;
    threads_.emplace_back([this] {
      tbb::task_arena arena(threads_per_task_);
      while (const auto next = tasks_.pop()) arena.execute(*next);
    });
  }

 private:
  int max_threads_;
  int threads_per_task_;
  BlockingQueue<std::function<void()>> tasks_;
  std::vector<std::jthread> threads_;
};

}  // namespace tessar::runtime
