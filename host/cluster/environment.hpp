// Reads the environment variables that an MPI launcher sets.
#pragma once

#include <optional>
#include <string>

namespace tessar::cluster {

std::optional<std::string> get_environment_variable(const char* name);

/// This process's position in the MPI job.
struct World {
  int rank = 0;
  int rank_count = 1;
};

/// Reads the variables of mpirun, srun or another PMI launcher, without loading MPI.
World detect_world();

}  // namespace tessar::cluster
