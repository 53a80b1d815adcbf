// Evaluates plans on a GPU for rasters in host memory, tile by tile. Each worker has its own
// stream, so that the transfers of one worker overlap the kernels of another.
#pragma once

#include "compute/raster_kernels.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

class GpuRasterKernels final : public RasterKernels {
 public:
  explicit GpuRasterKernels(Runtime& runtime) : runtime_(runtime) {}

  std::unique_ptr<CellKernel> compile_plan(const Plan& plan) override;

 private:
  Runtime& runtime_;
};

}  // namespace tessar::cuda
