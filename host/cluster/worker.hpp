// The main loop of every rank other than the coordinator.
#pragma once

#include "cluster/environment.hpp"
#include "runtime/stage.hpp"

namespace tessar::cluster {

/// The part of a command's options that a worker rank needs.
struct WorkerOptions {
  World world;
  std::uint64_t options_hash = 0;  ///< Must equal the coordinator's.
  runtime::DeviceRequest device;
  std::optional<int> threads;
  MemoryLimit memory;
};

/// Runs the coordinator's tasks until it sends Shutdown, then exits the process. `make_factories`
/// runs while MPI starts, and must return a factory for each kind of stage that the command uses.
/// Throws if MPI does not start or the coordinator is lost.
[[noreturn]] void run_worker(const WorkerOptions& options,
                             const std::function<runtime::StageFactories()>& make_factories);

}  // namespace tessar::cluster
