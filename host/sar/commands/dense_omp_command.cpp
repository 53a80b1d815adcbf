// OMP on a caller's dense dictionary.
#include <algorithm>

#include "compute/cuda_backend.hpp"
#include "cpu/cpu_backend.hpp"
#include "sar/commands/commands.hpp"

namespace tessar::sar {

DenseOmpResult run_dense_omp(const DenseOmpOptions& options, const runtime::JobContext& context) {
  const DenseProblem& problem = options.problem;
  problem.validate_arguments();
  // Prefer a GPU only if this call alone would take the CPU longer than the GPU's start-up.
  const bool use_gpu = cpu::estimate_dense_seconds(problem) > cuda::startup_seconds;
  DenseOmpResult result{
      options.devices.run_on_device({use_gpu}, context.progress, [&](Device& device) {
        return device.get_sar_kernels().solve_dense_omp(problem, context.progress);
      })};
  if (const Index count =
          std::ranges::count(result.outcomes, StopReason::dependent, &OmpOutcome::stop);
      count > 0) {
    context.progress.report_warning(
        fmt::format("{} of {} signals ended early: the next atom depends on those chosen", count,
                    problem.signals.count));
  }
  return result;
}

}  // namespace tessar::sar
