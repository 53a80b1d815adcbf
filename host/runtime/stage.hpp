// Describes one stage of a job: tasks that any worker can run, and whose results rank 0 merges.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/memory_limit.hpp"
#include "core/payload.hpp"
#include "runtime/device_selector.hpp"
#include "runtime/scheduler.hpp"

namespace tessar::runtime {

/// The resources of one rank. It outlives the device executors that are created from it.
struct WorkerContext {
  DeviceSelector& devices;
  MemoryLimit memory;
  Progress& progress;           ///< `report_progress` throws once the stage's tasks are cancelled.
  double thread_fraction = 1;   ///< This rank's fraction of the threads of all ranks.
  bool can_read_inputs = true;  ///< This rank can open all of the job's input files.
};

/// Runs a stage's tasks on one device. A rank with several GPUs has one for each.
struct DeviceExecutor {
  const Device* device = nullptr;
  int concurrency = 1;  ///< The number of tasks that it runs at once.

  /// Returns a task's result. `input` is empty if the rank reads the task's input itself. A task
  /// may run twice, so the result must depend only on the stage's configuration and the task.
  std::function<Payload(Index task, const Payload& input)> run_task;
};

/// The device executors that a rank creates for one stage, and the tasks whose input it can read.
struct OpenedStage {
  std::vector<DeviceExecutor> executors;
  LocalTasks local_tasks;
};

/// Prepares a rank for one stage. It is called again, for the CPU, after a GPU has failed.
using StageFactory = std::function<OpenedStage(const Payload& config, const WorkerContext&)>;

/// The factories of a worker rank, by `Stage::kind`.
using StageFactories = std::map<std::string, StageFactory>;

/// The coordinator's description of a stage.
struct Stage {
  std::string kind;           ///< Selects the factory on the other ranks.
  Payload serialized_config;  ///< Passed to each factory.
  StageFactory factory;       ///< The factory for the coordinator's own devices.

  /// A hash of everything that the results depend on, except the job's options and files. The
  /// journal stores the results under it.
  std::uint64_t key = 0;

  std::vector<Scheduler::Task> tasks;
  bool in_order = false;         ///< `merge` must be called in the order of the task indices.
  double result_bytes = 0;       ///< The approximate size of a result that waits to be merged.
  double progress_fraction = 1;  ///< The stage's fraction of the progress bar.

  /// Serializes a task's input for a worker that cannot read it. Called on any thread.
  std::function<Payload(Index task)> make_input;

  /// Consumes a task's result. Called once for each task, on the thread that runs the stage.
  std::function<void(Index task, Payload& result)> merge;

  /// Optional. Returns whether a result from the journal can still be merged.
  std::function<bool(const Payload& result)> is_result_valid;
};

}  // namespace tessar::runtime
