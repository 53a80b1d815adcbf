// Back-projection and forward projection on a GPU.
#pragma once

#include "compute/projection_kernels.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

/// Arrays on the GPU are used in place, in the order of their streams. Forward projection adds with
/// atomic operations, so its rounding errors may differ from run to run.
class GpuProjectionKernels final : public ProjectionKernels {
 public:
  explicit GpuProjectionKernels(Runtime& runtime) : runtime_(runtime) {}

  [[nodiscard]] ProjectionTuning get_tuning() const override;
  std::unique_ptr<ProjectionSteps> make_steps(const ProjectionPlan& plan,
                                              const ProjectionRegion& region,
                                              Progress& progress) override;

 private:
  Runtime& runtime_;
};

}  // namespace tessar::cuda
