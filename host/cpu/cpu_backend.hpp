// The CPU back end: its device and its cost model.
#pragma once

#include <memory>

#include "compute/device.hpp"
#include "core/memory_limit.hpp"

namespace tessar {

struct DenseProblem;
struct Dictionary;
struct JointGrid;
struct Plan;

namespace cpu {

/// Returns the CPU, which uses the calling task arena's threads and scratch memory within `memory`.
std::unique_ptr<Device> make_device(const MemoryLimit& memory = {});

/// Returns how many times faster one radar solve is on all threads than on one.
double estimate_radar_speedup();

/// Returns the time on all threads for `problems` OMP problems that each select `atoms` atoms.
double estimate_omp_seconds(const Dictionary& dictionary, double problems, double atoms);

/// Returns the time of `SarKernels::solve_dense_omp` on all threads.
double estimate_dense_seconds(const DenseProblem& problem);

/// Returns the time on all threads for `steps` steps of the joint solver.
double estimate_joint_seconds(const JointGrid& grid, double steps);

/// Returns the time for each output cell of `plan` on one core, excluding reading and writing.
double estimate_seconds_per_cell(const Plan& plan);

}  // namespace cpu
}  // namespace tessar
