// Runs OMP on one device or, in batches of signals, on all devices and ranks.
#pragma once

#include "compute/sar_accelerator.hpp"
#include "runtime/stage_executor.hpp"

namespace tessar::sar {

/// Runs the OMP `passes` on the rows of `signals`, and returns the result on their device. Signals
/// on a GPU are solved there. Those on the host go to the devices that the estimated CPU time
/// `seconds` selects; the result does not depend on how they are distributed.
DeviceOmpResult solve_omp(const DeviceSamples& signals, std::span<const OmpPass> passes,
                          runtime::CpuSeconds seconds, runtime::StageExecutor& executor,
                          Progress& progress);

/// Returns the factory with which other ranks take part in `solve_omp`.
runtime::StageFactories get_omp_stage_factories();

/// Returns the statistics of one row of `outcomes`.
inline radar::OmpSummary summarize_outcomes(const DeviceMatrix<OmpOutcome>& outcomes) {
  return reduce_cells(outcomes.get_gpu(), outcomes.get_shape(),
                      radar::SummarizeOutcomes{outcomes.get_view().data});
}

}  // namespace tessar::sar
