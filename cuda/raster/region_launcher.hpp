// Queues the kernels that compute a whole-raster operation on the GPU.
#pragma once

#include <memory>
#include <vector>

#include "cuda/raster/resident_pass.hpp"

namespace tessar::cuda {

/// A `RegionStep` with the loaded kernels of its operands. Beside its operands and its result, a
/// zonal statistic needs up to 32 bytes per cell, the patch sizes need 8, and distances need 17.
class RegionLauncher {
 public:
  RegionLauncher(Runtime& runtime, const RegionStep& step);

  /// Queues the operation, and adds its result to `memory`.
  void enqueue_step(JobMemory& memory) const;

 private:
  Runtime& runtime_;
  regions::RegionOperation operation_;
  DeviceArray<double> table_;  ///< A copy of `operation_.table`.
  Shape shape_;
  CellType type_;
  int array_;
  std::vector<std::unique_ptr<PassLauncher>> operands_;
  std::vector<CellType> operand_types_;
};

}  // namespace tessar::cuda
