// The raster operations of a device: it compiles a plan, and evaluates it window by window.
#pragma once

#include <memory>
#include <span>

#include "compute/plan.hpp"
#include "core/plane_view.hpp"
#include "core/progress.hpp"

namespace tessar {

/// Returns the cells that a plane of `cells` cells occupies in a buffer of several planes. The
/// padding aligns each plane, spreads the planes over the cache sets, and is the same on a GPU, so
/// that one copy transfers them all.
constexpr Index pad_cell_count(Index cells) { return (cells / 64 + 1) * 64; }

/// Evaluates a plan on one window at a time. The workers of one kernel may run concurrently.
class CellWorker {
 public:
  virtual ~CellWorker() = default;

  /// Computes `window` of each output plane, and returns the counts of exceptional cells. The
  /// outputs are complete on return. Each view is in host memory, and holds the plane's entire
  /// region for `window`, including any part outside the raster, with no padding between rows.
  /// A long computation calls `progress.report_progress(0)`, which throws if the job is cancelled.
  virtual ExceptionCounts evaluate_window(const Window& window,
                                          std::span<const ConstPlaneView> inputs,
                                          std::span<const PlaneView> outputs,
                                          Progress& progress) = 0;

  /// Runs the kernels of the last window again, and returns the GPU's seconds without transfers.
  virtual double measure_kernel_seconds() { return 0; }
};

/// A plan compiled for one device. It is thread-safe. It must not outlive its device, and its
/// workers and buffers must not outlive it.
class CellKernel {
 public:
  virtual ~CellKernel() = default;

  /// Returns a worker for windows no larger than `max_shape`.
  virtual std::unique_ptr<CellWorker> make_worker(Shape max_shape) = 0;

  /// Returns host memory for planes. For a GPU it is pinned, and transfers several times faster.
  virtual std::shared_ptr<std::byte> make_buffer(std::size_t bytes) = 0;

  /// Returns whether the kernel runs on the CPU.
  [[nodiscard]] virtual bool is_on_host() const = 0;
};

/// Compiles raster plans for one device.
class RasterKernels {
 public:
  virtual ~RasterKernels() = default;

  /// Compiles `plan`. Throws a DeviceError if a GPU cannot compile or load it.
  virtual std::unique_ptr<CellKernel> compile_plan(const Plan& plan) = 0;
};

}  // namespace tessar
