// Queues the passes that compute whole-raster statistics, whose results stay on the GPU.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "cuda/raster/resident_pass.hpp"

namespace tessar::cuda {

/// A `StatisticsStep` with its loaded kernels. Each pass computes the cells from the job's arrays,
/// unless that takes several kernels: then the cells are stored once.
class StatisticsLauncher {
 public:
  StatisticsLauncher(Runtime& runtime, const StatisticsStep& step);

  /// Queues the passes, which store each requested statistic in `memory.parameters`. If Otsu's
  /// threshold is requested and a cell is infinite, they set `*has_infinite_range` to 1.
  void enqueue_step(const JobMemory& memory, unsigned long long* has_infinite_range) const;

 private:
  Runtime& runtime_;
  std::vector<StatisticsStep::Request> requests_;
  int key_bits_;
  int bin_bits_;
  bool is_integer_;
  std::shared_ptr<const void> step_kernel_;
  std::unique_ptr<PassLauncher> stored_cells_;  ///< Null if each pass computes the cells.
  std::unique_ptr<PassLauncher> sums_;
  std::unique_ptr<PassLauncher> deviations_;  ///< This and the rest are null unless needed.
  std::unique_ptr<PassLauncher> digits_;
  std::unique_ptr<PassLauncher> bins_;
};

}  // namespace tessar::cuda
