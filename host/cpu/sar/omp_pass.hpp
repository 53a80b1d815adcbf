// Runs OMP passes and dense OMP problems on the CPU's threads.
#pragma once

#include <vector>

#include "compute/sar_kernels.hpp"
#include "core/memory_limit.hpp"

namespace tessar::cpu {

/// Returns the indices of the nonzero signals. A group runs as long as its longest problem, and
/// under a threshold stronger signals need more atoms, so `strongest_first` sorts them by energy.
std::vector<int> list_nonzero_signals(const ComplexMatrix& signals, bool strongest_first);

/// Returns the bytes that `pass` needs on one thread, excluding the signals and the solution.
double estimate_thread_bytes(const OmpPass& pass);

/// These implement `SarKernels` on as many threads as `memory` allows. They throw a MemoryError if
/// not even one thread fits.
OmpResult run_omp_passes(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                         const MemoryLimit& memory, Progress& progress);
std::vector<OmpOutcome> solve_dense_omp(const DenseProblem& problem, const MemoryLimit& memory,
                                        Progress& progress);

}  // namespace tessar::cpu
