// Window geometry, and the table of filters.
#include "compute/filter.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

namespace tessar {

void Neighbourhood::append_cell(Offset cell) {
  if (runs.empty() || runs.back().row != cell.row ||
      runs.back().first_column + runs.back().length != cell.column) {
    runs.push_back({cell.row, cell.column, 0});
  }
  ++runs.back().length;
}

Shape Neighbourhood::get_radius() const {
  Shape radius;
  for (const auto& [row, first_column, length] : runs) {
    radius = {std::max<Index>(radius.rows, std::abs(row)),
              std::max({radius.columns, Index{-first_column}, Index{first_column + length - 1}})};
  }
  return radius;
}

Index Neighbourhood::count_cells() const {
  Index count = 0;
  for (const RowRun& run : runs) count += run.length;
  return count;
}

bool Neighbourhood::contains_cell(Offset cell) const {
  const auto after = std::ranges::upper_bound(
      runs, cell, {}, [](const RowRun& run) { return Offset{run.row, run.first_column}; });
  return after != runs.begin() && after[-1].row == cell.row &&
         cell.column < after[-1].first_column + after[-1].length;
}

std::vector<Offset> Neighbourhood::list_offsets() const {
  std::vector<Offset> offsets;
  for (const auto& [row, first_column, length] : runs) {
    for (int column = first_column; column < first_column + length; ++column) {
      offsets.push_back({row, column});
    }
  }
  return offsets;
}

const FilterDescriptor& Filter::get_descriptor() const {
  using enum FilterAlgorithm;
  using enum FilterResult;
  // The rows are in the order of `Kind`.
  // clang-format off
  static constexpr auto filter_table = std::to_array<FilterDescriptor>({
    {reduction,       sum,            true,  1, 8,  "Sum<{}>"},
    {reduction,       count,          false, 1, 4,  "Count<{}>"},
    {reduction,       average,        true,  1, 16, "Mean<{}>"},
    {reduction,       selection,      false, 1, 0,  "Extremum<{}, true>"},
    {reduction,       selection,      false, 1, 0,  "Extremum<{}, false>"},
    {reduction,       variance,       false, 4, 32, "Variance<{}>"},
    {order_statistic, average,        false, 1, 0,  "PercentileCursor<Cells>"},
    {order_statistic, selection,      false, 1, 0,  "RankHistogram<Cells, true>"},
    {order_statistic, distinct_count, false, 1, 0,  "RankHistogram<Cells, false>"},
    {convolution,     sum,            true,  1, 0,  "StripConvolver<{}, {}, {}, {}>"},
    {multilook,       average,        true,  1, 0,  "compute_multilook<Cells, {}, {}>"},
    {distance,        average,        false, 1, 0,  "compute_distances<Cells>"}});
  // clang-format on
  return filter_table.at(static_cast<std::size_t>(kind));
}

CellType Filter::get_result_type() const {
  using enum FilterResult;
  const FilterResult values =
      missing_policy == MissingCells::renormalize ? average : get_descriptor().result;
  if (values == count || values == distinct_count) return CellType::f32;
  return values == sum || values == variance ? CellType::f64 : type;
}

double Filter::count_gpu_cell_visits() const {
  if (get_median_network_size() > 0) return 0;
  const auto run_count = static_cast<double>(window.runs.size());
  switch (get_descriptor().algorithm) {
    case FilterAlgorithm::reduction:
      return window.is_box() ? 0 : 5 * run_count;
    case FilterAlgorithm::order_statistic:
      // Sorting a tile costs about as much as 400 visits per cell. Above about 700 rows, the
      // scratch memory holds too few tiles to occupy the GPU.
      return (400 + (kind == Kind::percentile ? 50 : 150) * run_count) *
             std::max(1.0, run_count * run_count / (700 * 700));
    case FilterAlgorithm::distance:
      return 4 * run_count;
    default:
      return static_cast<double>(weights.size() + column_weights.size());
  }
}

int Filter::get_median_network_size() const {
  const auto [rows, columns] = window.get_radius();
  const bool is_small = window.is_box() && rows == columns && (rows == 1 || rows == 2);
  return kind == Kind::percentile && parameter == 50 && is_small ? static_cast<int>(2 * rows + 1)
                                                                 : 0;
}

Index Filter::get_fft_size() const {
  // Per cell, an FFT costs about as much as a direct sum over this many weights.
  constexpr std::size_t min_weight_count = 400;
  const auto [rows, columns] = window.get_radius();
  const bool is_faster = kind == Kind::convolve && weights.size() > min_weight_count &&
                         std::min(rows, columns) > 0 &&
                         window.count_cells() > 8 * std::max(rows, columns);
  return is_faster ? static_cast<Index>(
                         std::bit_ceil(static_cast<std::size_t>(4 * std::max(rows, columns) + 1)))
                   : 0;
}

Index Filter::get_partition_length() const {
  const auto [rows, columns] = get_support_radius();
  const bool is_long_line = kind == Kind::convolve && missing_policy == MissingCells::skip &&
                            !preserve_nodata && !column_weights.empty() &&
                            std::min(rows, columns) == 0 && rows + columns >= 128;
  if (!is_long_line) return 0;
  return rows + columns < 512 ? 128 : 256;
}

Shape Filter::get_support_radius() const {
  const auto [rows, columns] = window.get_radius();
  return {rows + std::ssize(column_weights) / 2, columns};
}

Shape Filter::get_halo() const {
  const auto [rows, columns] = get_support_radius();
  if (const Index length = get_partition_length(); length > 0) {
    const Index halo = (ceil_div(rows + columns, length) + 1) * length - 1;
    return rows > 0 ? Shape{halo, 0} : Shape{0, halo};
  }
  const Index fft_size = get_fft_size();
  return fft_size > 0 ? Shape{fft_size - rows - 1, fft_size - columns - 1} : Shape{rows, columns};
}

}  // namespace tessar
