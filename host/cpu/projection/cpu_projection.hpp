// Back-projection and forward projection on the CPU.
#pragma once

#include "compute/projection_kernels.hpp"

namespace tessar::cpu {

/// Runs each step on the calling task arena's threads, with the active instruction set. Its results
/// do not depend on the number of threads.
class CpuProjectionKernels final : public ProjectionKernels {
 public:
  [[nodiscard]] ProjectionTuning get_tuning() const override;
  std::unique_ptr<ProjectionSteps> make_steps(const ProjectionPlan& plan,
                                              const ProjectionRegion& region,
                                              Progress& progress) override;
};

}  // namespace tessar::cpu
