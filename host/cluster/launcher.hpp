// Implements the `hosts` option: restarts this command on several machines with Open MPI's mpirun.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cluster/hosts.hpp"
#include "core/progress.hpp"

namespace tessar::cluster {

/// Runs this program with `arguments` on `hosts`. The coordinator runs on this machine, and runs
/// tasks only if `hosts` includes it. Returns its exit status, or throws if it reports none.
/// All processes listen only on `interface`, a name or an IPv4 subnet. If that is empty, Open MPI's
/// variable names it; without either, a job on other machines throws a UsageError.
int launch_ranks(std::vector<Host> hosts, const std::string& interface,
                 const std::vector<std::string>& arguments, Progress& progress);

/// The command line of a rank that `launch_ranks` has started.
struct LaunchArguments {
  std::vector<std::string> arguments;
  std::string socket_name;
  bool coordinator_runs_tasks = true;
};

/// Decodes the arguments that `launch_ranks` passed. Returns nothing for any other command line.
std::optional<LaunchArguments> parse_launch_arguments(const std::vector<std::string>& arguments);

}  // namespace tessar::cluster
