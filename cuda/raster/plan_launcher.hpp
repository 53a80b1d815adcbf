// Queues the kernels of a plan on planes in GPU memory, wherever those are.
#pragma once

#include <algorithm>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cuda/raster/cell_source.hpp"
#include "cuda/runtime/device_array.hpp"

namespace tessar::cuda {

/// The bytes before and after a buffer that holds only a part of a raster. A kernel may load, but
/// does not use, a few cells of the raster beyond those that it needs.
inline constexpr Index buffer_padding_bytes = 256;

/// The largest grid of a kernel that loops over its tiles.
inline constexpr int max_reducer_blocks = 4096;

/// Returns the view of contiguous `cells` of `cell_bytes` each, which hold `region` of a raster.
cell::View make_region_view(std::byte* cells, const Window& region, Index cell_bytes);

/// The GPU memory of one evaluation of a plan. Each view's origin is the raster's first cell.
struct PlanMemory {
  std::span<const cell::View> inputs;
  std::span<const cell::View> outputs;  ///< Empty if a reducer consumes the cells.
  const double* parameters = nullptr;
  unsigned long long* exception_counts = nullptr;  ///< One per CellException, which is incremented.
  void* reducer_state = nullptr;                   ///< A reducer's `cell::Launch::scratch`.
};

/// A plan with its loaded kernels. Threads may use it concurrently, each with its own stream.
class PlanLauncher {
 public:
  /// Compiles `plan`. A `reducer` is launched with at most `count_reducer_blocks` blocks.
  PlanLauncher(Runtime& runtime, Plan plan, const std::optional<CellReducer>& reducer = {});
  PlanLauncher(const PlanLauncher&) = delete;
  PlanLauncher& operator=(const PlanLauncher&) = delete;
  ~PlanLauncher() = default;

  /// Returns the grid size for kernels that loop over their tiles. It is a multiple of most numbers
  /// of blocks that can be resident on `gpu`, so that the last wave is full.
  static int count_reducer_blocks(const DeviceProperties& gpu) {
    return std::min(12 * gpu.multiprocessor_count, max_reducer_blocks);
  }

  [[nodiscard]] const Plan& get_plan() const { return plan_; }

  /// Returns whether any kernel writes `PlanMemory::exception_counts`.
  [[nodiscard]] bool has_exception_counts() const;

  /// Returns the bytes of intermediate planes and scratch memory for a window of at most `shape`.
  [[nodiscard]] Index count_workspace_bytes(Shape shape) const;

  /// Queues the kernels for `window`, whose sides must not exceed 2^30 cells.
  void enqueue_window(Stream& stream, const Window& window, const PlanMemory& memory,
                      std::byte* workspace) const;

  /// Queues the kernels for `area` on the main stream: as one window if the workspace fits in an
  /// eighth of the GPU's memory and can be allocated, and otherwise in parts.
  void enqueue_area(const Window& area, const PlanMemory& memory) const;

 private:
  struct LoadedKernel {
    KernelSource source;
    std::shared_ptr<const void> address;
    DeviceArray<long long> table;
  };

  /// Returns the bytes of an intermediate `plane` for a window of at most `shape`, with padding.
  [[nodiscard]] Index count_plane_bytes(int plane, Shape shape) const;

  /// Returns the number of blocks of a program's kernel that has `tile_count` tiles.
  [[nodiscard]] Index count_program_blocks(const KernelSource& source, Index tile_count) const;

  /// Queues one kernel. `planes` has a view for each plane of the plan that is in memory, and
  /// `launch` has the members that all kernels share.
  void enqueue_kernel(Stream& stream, const LoadedKernel& kernel, const Window& window,
                      std::span<const cell::View> planes, cell::Launch launch) const;

  Runtime& runtime_;
  Plan plan_;
  bool has_reducer_;
  std::vector<LoadedKernel> kernels_;
  std::vector<int> intermediates_;  ///< The planes in the workspace.
};

}  // namespace tessar::cuda
