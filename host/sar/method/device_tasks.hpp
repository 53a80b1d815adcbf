// Support for stages in which each task is a complete solve on one device.
#pragma once

#include <functional>

#include "core/serialization.hpp"
#include "runtime/stage_executor.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {

TESSAR_SERIALIZABLE(Echo, samples, measured, range_compressed, azimuth_matrix, range_matrix)

/// The estimated cost of a stage.
struct StageLoad {
  double core_seconds = 0;          ///< The time of all tasks together, on one CPU core.
  double max_concurrent_tasks = 0;  ///< The maximum number of tasks that may run concurrently.
  double task_bytes = 0;            ///< The host memory of one running task.
};
TESSAR_SERIALIZABLE(StageLoad, core_seconds, max_concurrent_tasks, task_bytes)

/// Returns the request that selects only `device`.
runtime::DeviceRequest make_device_request(const Device& device);

/// Returns how many of `task_count` tasks, each of about `task_bytes`, run concurrently on one GPU.
/// Each has its own host thread and stream, so that small solves fill the GPU together.
int count_gpu_streams(double task_count, double task_bytes);

/// Computes one task's result. The executor has a single device and no other ranks.
using SolveTask = std::function<Payload(const Payload& input, runtime::StageExecutor&, Progress&)>;

/// Creates the task function of one device, given the request that selects it and one task's
/// memory.
using TaskFactory = std::function<std::function<Payload(Index task, const Payload& input)>(
    runtime::DeviceRequest, const MemoryLimit&)>;

/// Opens this rank's devices for `load`: as many tasks at a time as the threads and the
/// memory allow, and on a GPU at most `count_gpu_streams`.
runtime::OpenedStage open_workers(const runtime::WorkerContext& context, const StageLoad& load,
                                  const TaskFactory& make_task);

/// Opens this rank's devices as `open_workers` does, and gives `task` a single-device executor.
runtime::OpenedStage open_solve_workers(const runtime::WorkerContext& context,
                                        const StageLoad& load, const SolveTask& task);

}  // namespace tessar::sar
