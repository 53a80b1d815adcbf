// A GPU's interpolation of raster cells, which warps use.
#pragma once

#include "kernels/resampling/job.hpp"

namespace tessar {

/// Runs resampling jobs on one GPU. Unlike the device's other kernels, it is thread-safe.
class ResamplingKernels {
 public:
  virtual ~ResamplingKernels() = default;

  /// Runs `job`, whose arrays are in host memory, and waits for its results. Throws a DeviceError
  /// if the GPU fails.
  virtual void interpolate_planes(const resampling::Job& job) = 0;
};

}  // namespace tessar
