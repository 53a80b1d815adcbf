// Runs resampling jobs on a GPU.
#pragma once

#include <memory>

#include "compute/resampling_kernels.hpp"
#include "core/pool.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

/// Gives each concurrent job its own stream, so that one's transfers overlap another's kernel.
class GpuResamplingKernels final : public ResamplingKernels {
 public:
  /// `runtime` must outlive this object.
  explicit GpuResamplingKernels(Runtime& runtime) : runtime_(runtime) {}

  void interpolate_planes(const resampling::Job& job) override;

 private:
  Runtime& runtime_;
  Pool<std::unique_ptr<Stream>> streams_;
};

}  // namespace tessar::cuda
