// The part of oneTBB that Tessar calls, on plain threads. ThreadSanitizer cannot see the
// synchronization of an uninstrumented TBB, so its build substitutes this file for TBB's headers.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <list>
#include <map>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

// NOLINTBEGIN(readability-identifier-naming): they are TBB's
namespace tbb {

/// The default thread count. It exceeds most test machines' core count, so that more work overlaps.
inline constexpr int max_threads = 4;

/// Limits the thread count of the whole process during this object's lifetime.
class global_control {
 public:
  enum parameter : std::uint8_t { max_allowed_parallelism };

  global_control(parameter /*which*/, std::size_t threads) : before_(limit.exchange(threads)) {}
  global_control(const global_control&) = delete;
  global_control& operator=(const global_control&) = delete;
  ~global_control() { limit = before_; }

  static std::size_t active_value(parameter /*which*/) { return limit; }

 private:
  static inline std::atomic<std::size_t> limit = max_threads;
  std::size_t before_;
};

namespace this_task_arena {

inline thread_local int width = max_threads;

inline int max_concurrency() { return width; }
auto isolate(const auto& work) { return work(); }

}  // namespace this_task_arena

/// Runs a function with its parallel loops limited to `threads` threads.
class task_arena {
 public:
  explicit task_arena(int threads) : threads_(threads) {}

  auto execute(const auto& work) const {
    struct Restore {
      int width;
      ~Restore() { this_task_arena::width = width; }
    } const restore{std::exchange(this_task_arena::width, threads_)};
    return work();
  }

 private:
  int threads_;
};

/// Runs `work(failed)` on up to `max_count` threads, including this one. Rethrows the first
/// exception.
void run_on_threads(std::ptrdiff_t max_count, const auto& work) {
  const int width = this_task_arena::max_concurrency();
  const auto allowed = global_control::active_value(global_control::max_allowed_parallelism);
  std::atomic<bool> failed = false;
  std::exception_ptr failure;
  const auto run = [&] {
    try {
      task_arena(width).execute([&] { work(failed); });
    } catch (...) {
      if (!failed.exchange(true)) failure = std::current_exception();
    }
  };
  std::vector<std::jthread> others;
  while (std::ssize(others) + 1 <
         std::min<std::ptrdiff_t>({max_count, width, static_cast<int>(allowed)})) {
    others.emplace_back(run);
  }
  run();
  others.clear();
  if (failure) std::rethrow_exception(failure);
}

struct static_partitioner {};

template <class Index>
void parallel_for(Index first, Index end, const auto& body, static_partitioner /*how*/ = {}) {
  std::atomic<Index> next = first;
  run_on_threads(end - first, [&](const std::atomic<bool>& failed) {
    // A stronger memory order would synchronize the calls of `body`, and hide their data races.
    constexpr auto order = std::memory_order_relaxed;
    for (Index i = next.fetch_add(1, order); i < end && !failed.load(order);
         i = next.fetch_add(1, order)) {
      body(i);
    }
  });
}

/// The index range [first, last), which `parallel_for` splits into chunks of `grain` indices.
template <class Index>
struct blocked_range {
  Index first;
  Index last;
  Index grain;

  [[nodiscard]] Index begin() const { return first; }
  [[nodiscard]] Index end() const { return last; }
};

template <class Index>
void parallel_for(const blocked_range<Index>& range, const auto& body) {
  parallel_for(
      Index{0}, (range.last - range.first + range.grain - 1) / range.grain, [&](Index part) {
        const Index first = range.first + part * range.grain;
        body(blocked_range<Index>{first, std::min(first + range.grain, range.last), range.grain});
      });
}

void parallel_sort(auto& items, const auto& before) { std::ranges::sort(items, before); }

/// Holds one `T` per thread that calls `local`, and iterates over all of them.
template <class T>
class enumerable_thread_specific {
 public:
  T& local() {
    const std::lock_guard lock(mutex_);
    T*& local_value = by_thread_[std::this_thread::get_id()];
    if (local_value == nullptr) local_value = &all_.emplace_back();
    return *local_value;
  }

  [[nodiscard]] auto begin() const { return all_.begin(); }
  [[nodiscard]] auto end() const { return all_.end(); }

 private:
  std::mutex mutex_;
  std::list<T> all_;
  std::map<std::thread::id, T*> by_thread_;
};

// A pipeline has three filters: one in order, one in parallel, and one in order.

enum class filter_mode : std::uint8_t { serial_in_order, parallel };

/// Lets a pipeline's first filter signal the end of its input.
struct flow_control {
  bool stopped = false;
  void stop() { stopped = true; }
};

/// The functions of a pipeline's stages (filters), in order. `&` appends a stage.
template <class... Bodies>
struct Filters {
  std::tuple<Bodies...> bodies;

  template <class Next>
  Filters<Bodies..., Next> operator&(const Filters<Next>& next) const {
    return {std::tuple_cat(bodies, next.bodies)};
  }
};

template <class In, class Out, class Body>
Filters<Body> make_filter(filter_mode /*mode*/, Body body) {
  return {{body}};
}

/// Runs `filters` on up to `in_flight` items at once. Only the middle filter runs in parallel.
template <class First, class Middle, class Last>
void parallel_pipeline(std::ptrdiff_t in_flight, const Filters<First, Middle, Last>& filters) {
  std::mutex mutex;
  std::condition_variable finished_changed;
  flow_control flow;
  std::ptrdiff_t started = 0;
  std::ptrdiff_t finished = 0;
  bool has_failed = false;
  run_on_threads(in_flight, [&](const std::atomic<bool>& /*failed*/) {
    std::unique_lock lock(mutex);
    try {
      while (!has_failed && !flow.stopped) {
        const auto item = std::get<0>(filters.bodies)(flow);
        if (flow.stopped) return;
        const std::ptrdiff_t number = started++;
        lock.unlock();
        const auto result = std::get<1>(filters.bodies)(item);
        lock.lock();
        finished_changed.wait(lock, [&] { return has_failed || finished == number; });
        if (has_failed) return;
        lock.unlock();
        std::get<2>(filters.bodies)(result);
        lock.lock();
        ++finished;
        finished_changed.notify_all();
      }
    } catch (...) {
      if (!lock) lock.lock();
      has_failed = true;
      finished_changed.notify_all();
      throw;
    }
  });
}

}  // namespace tbb
// NOLINTEND(readability-identifier-naming)
