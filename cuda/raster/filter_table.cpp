// Converts a window's row runs to the column runs, weights and mask of a kernel's table.
#include "cuda/raster/filter_table.hpp"

#include <bit>
#include <ranges>

namespace tessar::cuda {
namespace {

/// Consecutive cells of one column of a window, with their weights if the filter has any.
struct WeightedRun {
  Index column;
  Index first_row;
  Index length;
  std::vector<double> weights;
};

/// Returns the table of `runs`, without a mask.
std::vector<long long> encode_runs(const std::vector<WeightedRun>& runs) {
  constexpr Index field_count = 4;
  std::vector<long long> table{0};
  Index weight_index = 1 + field_count * (std::ssize(runs) + 1);
  for (const auto& [column, first_row, length, weights] : runs) {
    table.insert(table.end(), {column, first_row, length, weight_index});
    weight_index += std::ssize(weights);
  }
  table.insert(table.end(), field_count, 0);
  for (const WeightedRun& run : runs) {
    for (const double weight : run.weights) table.push_back(std::bit_cast<long long>(weight));
  }
  return table;
}

/// Returns the runs of `filter.window`, from left to right. A convolution has one run per column,
/// with zero weights in its gaps, because the cells of a run are loaded once for a whole strip.
std::vector<WeightedRun> list_column_runs(const Filter& filter) {
  const Index radius = filter.window.get_radius().columns;
  std::vector<std::vector<WeightedRun>> columns(2 * radius + 1);
  const bool has_weights = !filter.weights.empty();
  auto weight = filter.weights.begin();
  for (const auto& [row, first_column, length] : filter.window.runs) {
    for (Index column = first_column; column < first_column + length; ++column) {
      std::vector<WeightedRun>& runs = columns[radius + column];
      if (runs.empty() || (!has_weights && runs.back().first_row + runs.back().length != row)) {
        runs.push_back({column, row, 0, {}});
      }
      WeightedRun& run = runs.back();
      run.length = row - run.first_row + 1;
      if (!has_weights) continue;
      run.weights.resize(run.length);
      run.weights.back() = *weight++;
    }
  }
  return {std::from_range, std::views::join(columns)};
}

/// Appends one bit for each cell of the bounding box of `window` to `table`, in row-major order.
void append_window_mask(std::vector<long long>& table, const Neighbourhood& window) {
  const Shape radius = window.get_radius();
  const Index width = 2 * radius.columns + 1;
  const Index start = table[0] = std::ssize(table);
  table.resize(start + ceil_div((2 * radius.rows + 1) * width, 64));
  for (const auto& [row, first_column, length] : window.runs) {
    const Index first = (radius.rows + row) * width + radius.columns + first_column;
    for (Index bit = first; bit < first + length; ++bit) table[start + bit / 64] |= 1LL << bit % 64;
  }
}

}  // namespace

std::vector<long long> encode_separable_window(const Filter& filter) {
  const auto [rows, columns] = filter.get_support_radius();
  std::vector<double> row_weights;
  if (!filter.weights.empty()) {
    row_weights.resize(2 * columns + 1);
    for (const WeightedRun& cell : list_column_runs(filter)) {
      row_weights[columns + cell.column] = cell.weights[0];
    }
  }
  return encode_runs({{0, -rows, 2 * rows + 1, filter.column_weights},
                      {0, -columns, 2 * columns + 1, row_weights}});
}

std::vector<long long> encode_column_runs(const Filter& filter) {
  std::vector<long long> table = encode_runs(list_column_runs(filter));
  if (filter.kind == Filter::Kind::percentile && !filter.window.is_box()) {
    append_window_mask(table, filter.window);
  }
  return table;
}

}  // namespace tessar::cuda
