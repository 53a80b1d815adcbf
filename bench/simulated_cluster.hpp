// Drives the real scheduler with a discrete-event simulation of the workers.
#pragma once

#include <optional>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::bench {

/// A simulated rank with `concurrency` slots, each of which runs one task at a time.
struct SimulatedWorker {
  double speed = 1;  ///< Task size per second of each slot. Unknown to the scheduler.
  int concurrency = 1;
  std::optional<double> stall_time;  ///< The time after which it sends no results.
  std::vector<Index> local_tasks;
};

/// The workers, task sizes and delays of a simulated stage.
struct SimulatedCluster {
  std::vector<SimulatedWorker> workers;
  std::vector<double> sizes;
  bool in_order = false;
  double latency = 0.5e-3;     ///< One way, in seconds.
  double noise = 0;            ///< The maximum relative deviation of a task's time.
  double message_seconds = 0;  ///< The coordinator's time to receive one result.
  double merge_seconds = 0;    ///< The coordinator's time to merge one result.

  /// The result of a simulation. `seconds` is the stage's simulated duration.
  struct Outcome {
    double seconds = 0;
    double scheduling_seconds = 0;     ///< The real time spent in the scheduler.
    std::vector<int> workers_by_task;  ///< For each task, the worker whose result was used.
    Index reissued_count = 0;
  };
  [[nodiscard]] Outcome run_simulation() const;

  /// Returns a lower bound in seconds on the duration of any schedule: the total size over the
  /// total speed, or the largest task's time on the fastest worker if that is longer.
  [[nodiscard]] double compute_lower_bound() const;

  /// Returns the time of a static round-robin assignment of tasks to slots.
  [[nodiscard]] double compute_even_split() const;
};

/// Returns workers of speeds 1, 2, 4, 8, 1, 2... and tasks of log-normal sizes with a mean near 1.
/// The largest of 200 is about fifty times the smallest. Sizes predict times to within 10%.
SimulatedCluster make_uneven_cluster(Index workers, Index tasks, unsigned seed);

}  // namespace tessar::bench
