// The operations of a GPU on radar matrices that stay in its memory, and the launchers that run one
// operation of kernels/radar on either the host or a GPU.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <vector>

#include "compute/device_matrix.hpp"
#include "compute/joint_solver.hpp"
#include "compute/sar_kernels.hpp"
#include "core/parallel.hpp"
#include "kernels/radar/operations.hpp"

namespace tessar {

/// The tables of a `Dictionary` in GPU memory.
struct GpuDictionary {
  /// Uploads the tables of `dictionary`.
  GpuDictionary(SarAccelerator& gpu, const Dictionary& dictionary);

  DeviceSamples gram;
  DeviceMatrix<int> mask_of_signal;
  DeviceMatrix<int> samples;
  DeviceMatrix<float> inverse_norms;
};

/// An `OmpResult` whose matrices are on any device.
struct DeviceOmpResult {
  DeviceSamples solution;
  std::vector<DeviceMatrix<OmpOutcome>> outcomes;  ///< One row for each pass.
  double device_seconds = 0;
};

/// Moves `result` to the host, or wraps a result that is there.
OmpResult download_omp_result(DeviceOmpResult result);
DeviceOmpResult wrap_omp_result(OmpResult result);

/// The lines of a matrix that a Fourier transform runs along.
enum class TransformedLines : std::uint8_t { rows, columns, both };

/// A GPU that computes on `DeviceMatrix`es. Its functions only queue work, unless they return host
/// data. Each throws a DeviceError if the GPU fails.
class SarAccelerator : public MatrixMemory {
 public:
  virtual void fill_zero(void* device, std::size_t bytes) = 0;

  /// Implement the free functions `map_cells` and `reduce_rows`, for a `shape` that is not empty.
  virtual void launch_map(Shape shape, const radar::CellOperation& operation) = 0;
  virtual void launch_reduction(Shape shape, Index group_rows, const radar::Reduction& reduction,
                                void* results) = 0;

  /// Computes unscaled DFTs in place. `inverse` selects the positive exponent.
  virtual void transform_lines(DeviceSamples& cells, TransformedLines lines, bool inverse) = 0;

  /// Works as `SarKernels::solve_omp` does, and waits for the passes.
  virtual DeviceOmpResult solve_device_omp(const DeviceSamples& signals,
                                           std::span<const OmpPass> passes) = 0;

  /// Returns a solver that must not outlive the GPU or the matrices of `problem`.
  virtual std::unique_ptr<JointSolver> make_joint_solver(const JointProblem& problem) = 0;

  /// Calls `function`, and orders the work that it queues within the caller's CUDA `stream`.
  virtual void run_in_stream_order(std::uintptr_t stream,
                                   const std::function<void()>& function) = 0;

  virtual void wait_until_idle() = 0;
};

/// Calls `operation.apply(row, column)` for each cell of `shape`, in parallel.
template <class Operation>
void map_cells(SarAccelerator* gpu, Shape shape, const Operation& operation) {
  if (shape.count_cells() == 0) return;
  if (gpu != nullptr) return gpu->launch_map(shape, operation);
  for_each_row(shape, [&](Index row) {
    // The compiler knows that no store changes these copies.
    const Operation local = operation;
    const Index columns = shape.columns;
    for (Index column = 0; column < columns; ++column) local.apply(row, column);
  });
}

/// Returns one row with the result of `reduction` for every `group_rows` rows of `shape`, which
/// must not be empty. The order of the additions does not depend on the thread count.
template <class Reduction>
DeviceMatrix<typename Reduction::Result> reduce_rows(SarAccelerator* gpu, Shape shape,
                                                     const Reduction& reduction,
                                                     Index group_rows = 1) {
  using Result = Reduction::Result;
  DeviceMatrix<Result> results(gpu, {1, shape.rows / group_rows});
  Result* const groups = results.get_mutable_view().data;
  if (gpu != nullptr) {
    gpu->launch_reduction(shape, group_rows, reduction, groups);
    return results;
  }
  std::vector<Result> rows(shape.rows);
  for_each_row(shape, [&](Index row) {
    const Reduction local = reduction;
    const Index columns = shape.columns;
    Result sum{};
    for (Index column = 0; column < columns; ++column) local.accumulate(sum, row, column);
    rows[row] = sum;
  });
  for (Index group = 0; group < results.get_column_count(); ++group) {
    const auto first = rows.begin() + group * group_rows;
    groups[group] = std::accumulate(first, first + group_rows, Result{});
  }
  return results;
}

/// Waits for the result of `reduction` over all cells of `shape`, and returns it.
template <class Reduction>
Reduction::Result reduce_cells(SarAccelerator* gpu, Shape shape, const Reduction& reduction) {
  if (shape.count_cells() == 0) return {};
  return reduce_rows(gpu, shape, reduction, shape.rows).to_host()(0, 0);
}

}  // namespace tessar
