// Sizes and positions the window of an echo that represents it.
#include "sar/validation/echo_part.hpp"

#include <algorithm>
#include <ranges>
#include <vector>

namespace tessar::sar {
namespace {

/// Returns the shape of the window; see `select_validation_part`.
Shape compute_part_shape(const DeviceEcho& echo, const GapMap& gap_map, Index target_cell_count,
                         bool keeps_bursts) {
  // A shorter axis would merge too many scatterers into each cell.
  constexpr Index min_length = 128;
  Shape shape = echo.samples.get_shape();
  if (gap_map.has_gaps(GapKind::hard_scattered)) return shape;
  const auto shorten = [&](Index length, Index other_length) {
    return std::min(length, std::max(min_length, target_cell_count / other_length));
  };
  if (echo.range_matrix.empty() && !gap_map.has_gaps(GapKind::hard_frequencies)) {
    shape.columns = shorten(shape.columns, shape.rows);
  }
  if (!keeps_bursts && echo.azimuth_matrix.empty() && !gap_map.has_gaps(GapKind::hard_bursts)) {
    const Index row_count = shorten(shape.rows, shape.columns);
    if (2 * row_count <= shape.rows) shape.rows = row_count;
  }
  return shape;
}

/// Returns the first of the `count` adjacent columns of `samples` that have the most energy.
Index find_strongest_columns(const DeviceSamples& samples, Index count) {
  const std::vector<double> energies = compute_row_energies(transpose_matrix(samples));
  Index best_start = 0;
  double best_excess = 0;
  double excess = 0;
  for (Index start = 1; start + count <= std::ssize(energies); ++start) {
    excess += energies[start + count - 1] - energies[start - 1];
    if (excess <= best_excess) continue;
    best_excess = excess;
    best_start = start;
  }
  return best_start;
}

/// Returns the mean power of the measured samples of `echo`, or 0 if it has none.
double compute_mean_sample_power(const DeviceEcho& echo) {
  return echo.get_energy() / static_cast<double>(std::max<Index>(1, echo.measured.count_samples()));
}

bool have_same_gap_kinds(const GapMap& first, const GapMap& second) {
  const auto is_positive = [](double count) { return count > 0; };
  return std::ranges::equal(first.get_missing_counts(), second.get_missing_counts(), {},
                            is_positive, is_positive);
}

}  // namespace

DeviceEcho select_validation_part(const DeviceEcho& echo, const GapMap& gap_map,
                                  Index target_cell_count, bool keeps_bursts) {
  const auto [rows, columns] = echo.samples.get_shape();
  const Shape shape = compute_part_shape(echo, gap_map, target_cell_count, keeps_bursts);
  if (2 * shape.count_cells() > echo.count_cells()) return echo.share_with(echo.get_gpu());
  // Each frequency contains the whole scene, whereas range cells may be empty.
  const Index strongest_column =
      echo.range_compressed ? find_strongest_columns(echo.samples, shape.columns) : 0;
  // A window that is much weaker than the echo has missed a target that fades.
  const double min_power = compute_mean_sample_power(echo) / 2;
  for (const Index quarters : {2, 1, 3, 0, 4}) {
    DeviceEcho part = copy_echo_window(
        echo, {(rows - shape.rows) * quarters / 4,
               echo.range_compressed ? strongest_column : (columns - shape.columns) * quarters / 4,
               shape});
    if (compute_mean_sample_power(part) > min_power && part.has_gaps() &&
        have_same_gap_kinds(GapMap(part.measured), gap_map)) {
      return part;
    }
  }
  return echo.share_with(echo.get_gpu());
}

}  // namespace tessar::sar
