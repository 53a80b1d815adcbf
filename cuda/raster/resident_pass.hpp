// Evaluates one pass of a resident job on the job's arrays.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compute/resident_kernels.hpp"
#include "cuda/raster/plan_launcher.hpp"

namespace tessar::cuda {

/// The GPU memory that the steps of one evaluation of a job share.
struct JobMemory {
  std::vector<cell::View> arrays;                       ///< Each origin is the raster's first cell.
  std::vector<DeviceArray<std::byte>> computed_arrays;  ///< Owns the arrays that steps compute.
  double* parameters = nullptr;
  unsigned long long* exception_counts = nullptr;
};

/// The outputs of a pass, one below the other, with the memory that holds them.
struct StoredCells {
  cell::View view{};  ///< Its origin is the first cell of the pass's area.
  DeviceArray<std::byte> memory;
};

/// A `ResidentPass` with its loaded kernels, which it queues on the runtime's main stream.
class PassLauncher {
 public:
  PassLauncher(Runtime& runtime, const ResidentPass& pass,
               const std::optional<CellReducer>& reducer = {})
      : runtime_(runtime),
        launcher_(runtime, pass.plan, reducer),
        arrays_(pass.arrays),
        area_(pass.area) {}

  /// Queues the pass into `outputs`, whose origins are the first cell of the pass's area. With a
  /// reducer, `outputs` is empty and the reducer gets `reducer_state`.
  void enqueue_pass(const JobMemory& memory, std::vector<cell::View> outputs,
                    void* reducer_state = nullptr) const;

  /// Returns the outputs, which must have one format. A pass that only copies one array returns
  /// that array; any other is queued into new memory.
  [[nodiscard]] StoredCells store_outputs(const JobMemory& memory) const;

 private:
  Runtime& runtime_;
  PlanLauncher launcher_;
  std::vector<int> arrays_;
  Window area_;
};

}  // namespace tessar::cuda
