// The operations of `GpuSarKernels` that are single launches or library calls. Each solver has a
// file of its own.
#include "cuda/sar/gpu_sar_kernels.hpp"

#include <variant>

#include "cuda/sar/matrix_entry.hpp"
#include "kernels/radar/block_launchers.hpp"

namespace tessar::cuda {
namespace {

/// Queues `kernel`, the `ReduceKernel` of `reduction`, which writes a result for each row of
/// `shape`.
template <class Reduction>
void launch_row_reduction(Runtime& runtime, const void* kernel, Shape shape,
                          const Reduction& reduction, void* results) {
  using Launcher = radar::ReduceKernel<Reduction>;
  runtime.get_stream().launch(
      Kernel<Launcher>{kernel},
      {count_filling_blocks(runtime.get_properties(), radar::launcher_threads, shape.rows),
       radar::launcher_threads, Launcher::shared_bytes},
      {reduction, shape.rows, shape.columns, static_cast<Reduction::Result*>(results)});
}

}  // namespace

std::shared_ptr<std::byte> GpuSarKernels::allocate_bytes(std::size_t bytes) {
  return allocate_shared_bytes(runtime_, bytes);
}

void GpuSarKernels::upload_bytes(void* device, const void* host, std::size_t bytes) {
  runtime_.upload_bytes(device, host, bytes);
}

void GpuSarKernels::download_bytes(void* host, const void* device, std::size_t bytes) {
  runtime_.download_bytes(host, device, bytes);
}

void GpuSarKernels::fill_zero(void* device, std::size_t bytes) {
  runtime_.get_stream().fill_bytes(device, 0, bytes);
}

void GpuSarKernels::launch_map(Shape shape, const radar::CellOperation& operation) {
  const Index tasks_per_row = ceil_div(shape.columns, radar::launcher_threads);
  const Index task_count = tasks_per_row * shape.rows;
  const Grid grid{
      count_filling_blocks(runtime_.get_properties(), radar::launcher_threads, task_count),
      radar::launcher_threads};
  std::visit(
      [&]<class Operation>(const Operation& typed) {
        runtime_.get_stream().launch(
            Kernel<radar::MapKernel<Operation>>{get_map_kernel(operation.index())}, grid,
            {typed, shape.columns, static_cast<unsigned>(tasks_per_row),
             static_cast<unsigned>(task_count)});
      },
      operation);
}

void GpuSarKernels::launch_reduction(Shape shape, Index group_rows,
                                     const radar::Reduction& reduction, void* results) {
  const ReductionKernels kernels = get_reduction_kernels(reduction.index());
  std::visit(
      [&]<class Reduction>(const Reduction& typed) {
        using Result = Reduction::Result;
        if (group_rows == 1) {
          return launch_row_reduction(runtime_, kernels.reduce, shape, typed, results);
        }
        const DeviceArray<Result> partials(runtime_, shape.rows);
        launch_row_reduction(runtime_, kernels.reduce, shape, typed, partials.data());
        launch_row_reduction(runtime_, kernels.merge, {shape.rows / group_rows, group_rows},
                             radar::MergeResults<Result>{{partials.data(), group_rows}}, results);
      },
      reduction);
}

void GpuSarKernels::transform_lines(DeviceSamples& cells, TransformedLines lines, bool inverse) {
  const auto [rows, columns] = cells.get_shape();
  FftBatch batch{rows, columns, columns, 1};
  if (lines == TransformedLines::rows) {
    batch = {columns, 1, rows, columns};
  } else if (lines == TransformedLines::both && columns > 1) {
    batch = {columns, 1, 1, rows * columns, rows};
  }
  runtime_.execute_fft_batch(cells.get_mutable_view().data, batch,
                             inverse ? FftDirection::inverse : FftDirection::forward);
}

void GpuSarKernels::run_in_stream_order(std::uintptr_t stream,
                                        const std::function<void()>& function) {
  const CallerStreamScope scope(runtime_.get_stream(), stream);
  function();
}

std::vector<int> GpuSarKernels::argsort_descending(std::span<const float> values) {
  if (values.empty()) return {};
  const DeviceArray<float> keys(runtime_, values);
  const DeviceArray<int> indices(runtime_, values.size());
  runtime_.sort_descending(keys.data(), static_cast<int>(values.size()), indices.data());
  return indices.to_vector();
}

}  // namespace tessar::cuda
