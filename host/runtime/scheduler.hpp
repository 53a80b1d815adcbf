// Assigns tasks to workers. It has no threads, clock or messages, so a simulation can drive it.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::runtime {

/// The tasks whose input a worker can read by itself.
struct LocalTasks {
  bool has_all = false;
  std::vector<Index> indices;  ///< Sorted.

  [[nodiscard]] bool contains_task(Index task) const {
    return has_all || std::ranges::binary_search(indices, task);
  }
};

/// Balances a stage's tasks over workers of unknown speed. Times are in seconds. A worker gets the
/// smallest tasks until its speed is measured, and then the largest that it can finish before the
/// stage's estimated end.
class Scheduler {
 public:
  /// The properties of one unit of work that determine where and when it is sent.
  struct Task {
    double size = 1;                    ///< Proportional to the task's run time.
    bool requires_local_input = false;  ///< Its input cannot be sent to a worker.
    bool done = false;
  };

  /// The decision to send one task to one worker.
  struct Assignment {
    int worker = 0;
    Index task = 0;
  };

  /// A worker's measurements of one finished task.
  struct Timing {
    double busy_seconds = 0;
    double elapsed_seconds = 0;  ///< From the task's arrival, including its time in the queue.
  };

  /// With `in_order`, tasks are assigned by index and not by size.
  Scheduler(std::vector<Task> tasks, bool in_order);

  /// Allows the tasks with an index below `end` to be assigned.
  void release_tasks(Index end);

  /// For an ordered stage, returns how many tasks to release beyond the first unfinished one, so
  /// that no worker waits for a slow one.
  [[nodiscard]] Index get_lookahead() const { return 64 + 32 * total_concurrency_; }

  /// Adds a worker that runs `concurrency` tasks at once, and returns its index.
  int add_worker(int concurrency, LocalTasks local_tasks);

  /// Removes a worker and queues its unfinished tasks again.
  void remove_worker(int worker_index);

  /// Records a result that arrived at time `now`. Returns false if another copy finished first.
  bool finish_task(int worker_index, Index task, double now, Timing timing);

  /// Returns the tasks to send now. Call it after each change, and every few milliseconds.
  std::vector<Assignment> assign_tasks(double now);

  [[nodiscard]] bool is_local_task(int worker_index, Index task) const {
    return workers_[worker_index].local_tasks.contains_task(task);
  }

  /// Returns an unfinished task that requires local input which no worker has.
  [[nodiscard]] std::optional<Index> find_unassignable_task() const;

  /// Returns the number of duplicates sent for tasks that were late on another worker.
  [[nodiscard]] Index get_reissued_count() const { return reissued_count_; }

 private:
  /// Orders tasks by descending size, or by index in an ordered stage.
  using Key = std::pair<double, Index>;

  /// The tasks in flight, by descending expected remaining time.
  using Delays = std::multimap<double, Index, std::greater<>>;

  /// A task that was sent to a worker, with its estimated start and completion times.
  struct InFlightTask {
    Index task = 0;
    double sent_time = 0;
    double start_time = 0;
    double due_time = 0;
  };

  /// The queue and the measured speed of one device executor.
  struct Worker {
    int concurrency = 0;  ///< Zero once the worker is removed.
    LocalTasks local_tasks;
    std::set<Key> local_queue;  ///< Its released local tasks, unless it has all. May be stale.
    std::vector<InFlightTask> in_flight;  ///< The first `concurrency` are running.
    double decayed_size = 0;              ///< Decaying sum of finished tasks' sizes.
    double decayed_seconds = 0;
    double latency = 0;
    double task_seconds = 0;

    /// Returns the `Task::size` per second of one of its `concurrency` slots; 0 until measured.
    [[nodiscard]] double get_speed() const {
      return decayed_seconds > 0 ? decayed_size / decayed_seconds : 0;
    }
    [[nodiscard]] bool has_idle_slot() const { return std::ssize(in_flight) < concurrency; }
    /// Returns whether the worker can accept another task, to run now or to queue.
    [[nodiscard]] bool has_queue_capacity() const;
    /// Returns the time at which a task that is sent at `now` would start.
    [[nodiscard]] double estimate_next_start(double now) const;
  };

  /// Returns the sort key of `task` in the queues of waiting tasks.
  [[nodiscard]] Key make_key(Index task) const {
    return {in_order_ ? 0 : -tasks_[task].size, task};
  }
  /// Returns whether `task` is released, unfinished, and not in flight on any worker.
  [[nodiscard]] bool is_waiting(Index task) const {
    return task < released_count_ && !tasks_[task].done && !copy_counts_.contains(task);
  }
  /// Returns the expected run time of `task` on `worker`, or 0 until its speed is measured.
  [[nodiscard]] double estimate_seconds(const Worker& worker, Index task) const;

  /// Adds `task` to the waiting tasks of the workers that can run it.
  void enqueue_task(Index task);
  /// Estimates when the stage will end, and stores that in `finish_time_`. Updates `max_speed_`.
  void estimate_finish_time(double now);
  /// Returns the next task for `worker`, or nothing if it would delay the stage's end.
  [[nodiscard]] std::optional<Index> choose_task(Worker& worker, double now);
  /// Records `task` as in flight on the worker, and appends the assignment to `assignments_`.
  void start_task(int worker_index, Index task, double now);
  /// Assigns waiting tasks to the given workers, as far as they have capacity.
  void fill_workers(std::vector<int> worker_indices, double now);
  /// Returns the expected remaining time of each task in flight, longest first.
  [[nodiscard]] Delays estimate_delays(double now) const;
  /// Sends duplicates of overdue tasks to idle workers that would finish them sooner.
  void reissue_late_tasks(double now);

  std::vector<Task> tasks_;
  bool in_order_;
  Index released_count_ = 0;
  std::set<Key> waiting_;             ///< Released tasks that any worker can run.
  double unsent_size_ = 0;            ///< The total size of the unassigned tasks.
  std::map<Index, int> copy_counts_;  ///< The copies in flight of each unfinished task.
  std::vector<Worker> workers_;
  Index total_concurrency_ = 0;
  std::vector<int> partial_readers_;  ///< The workers with a list of local tasks.
  std::vector<int> changed_workers_;
  std::set<int> starved_workers_;  ///< Workers with capacity that last got no task.
  bool has_new_tasks_ = false;
  double next_scan_time_ = 0;
  std::size_t change_count_ = 0;  ///< Worker changes since `estimate_finish_time`.
  double finish_time_ = 0;        ///< The stage's end under perfect load balance.
  double max_speed_ = 0;          ///< The top speed of workers that are not overdue.
  Index reissued_count_ = 0;
  std::vector<Assignment> assignments_;  ///< The pending result of `assign_tasks`.
};

}  // namespace tessar::runtime
