// Binds the functions of `kernels/series` to the views and the table of a launch.
#include "cuda/raster/series_source.hpp"

#include <fmt/format.h>

#include <bit>
#include <utility>

#include "cuda/raster/cell_source.hpp"
#include "series_headers.hpp"

namespace tessar::cuda {

TableSource generate_series_source(const SeriesOperation& operation, std::size_t step_count) {
  TableSource source;
  const auto steps = static_cast<long long>(step_count);
  source.table = {steps, operation.has_result_per_step() ? steps : 1,
                  std::bit_cast<long long>(operation.percent), std::ssize(operation.seconds)};
  source.table.append_range(operation.seconds);
  source.table.append_range(operation.first_steps);
  source.scratch_bytes_per_thread = 8 * operation.count_scratch_slots();
  source.definitions = fmt::format(
      R"({}
namespace tessar::ops {{
{}
{}
}}
struct SeriesCells {{
  using Value = {};
  static constexpr int max_lanes = 1;
  const Launch& launch;
  int row;
  int column;
  int output_count;
  __device__ __forceinline__ int count_lanes() const {{ return 1; }}
  __device__ __forceinline__ const Value* get_input(int step) const {{
    return get_cell_address<Value>(get_view(launch, output_count + step), row, column);
  }}
  template <class T>
  __device__ __forceinline__ T* get_output(int index) const {{
    return get_cell_address<T>(get_view(launch, index), row, column);
  }}
  template <class T>
  __device__ __forceinline__ T* get_scratch(int slot) const {{
    return &get_scratch_value<T>(launch, 8LL * slot);
  }}
}};
struct Program {{
  static constexpr int cell_count = 1;
  static __device__ __forceinline__ void compute_cells(const Launch& launch, int row, int column) {{
    const long long* table = assume_global(launch.table);
    ops::compute_series<series::Kind({})>(
        SeriesCells{{launch, row, column, int(table[1])}},
        series::Parameters{{int(table[0]), from_bits<double>(table[2]), table + 4,
                           table + 4 + table[3]}});
  }}
}};)",
      series_parameters_header, series_windows_header, series_summaries_header,
      get_cuda_type_name(operation.type), static_cast<int>(std::to_underlying(operation.kind)));
  return source;
}

}  // namespace tessar::cuda
