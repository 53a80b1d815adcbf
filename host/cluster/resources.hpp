// Divides each machine's cores and GPUs among the ranks that run on it.
#pragma once

#include <span>

#include "runtime/messages.hpp"

namespace tessar::cluster {

/// Returns this process's resources. `thread_count` is the `threads` option. No driver is loaded.
runtime::RankResources detect_resources(std::optional<int> thread_count, bool runs_tasks);

/// Returns one assignment per rank. Each core goes to one of the ranks that may run on it, and each
/// rank gets at least one thread.
std::vector<runtime::ResourceAssignment> assign_resources(
    std::span<const runtime::RankResources> ranks);

/// Returns the number of cores that mpirun's binding has left to no rank.
int count_idle_cores(std::span<const runtime::RankResources> ranks);

}  // namespace tessar::cluster
