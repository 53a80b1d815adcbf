// Computes the count, sum, squared deviations, minimum and maximum of cells.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <span>

#include "kernels/statistics/formulas.hpp"

namespace tessar::cpu {

/// Mergeable summary statistics of a set of cells.
struct Moments {
  double count = 0;
  double sum = 0;
  double squared_deviations = 0;  ///< Summed about the mean.
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();

  /// Returns the mean. It is exact if all cells are equal, so that their variance is exactly 0.
  [[nodiscard]] double get_mean() const { return statistics::compute_mean(sum, count, min, max); }

  /// Merges the moments of another set, by the formula of Chan, Golub and LeVeque.
  void merge_moments(const Moments& other) {
    if (count > 0 && other.count > 0) {
      const double mean_difference = other.get_mean() - get_mean();
      squared_deviations +=
          mean_difference * mean_difference * (count * other.count / (count + other.count));
    }
    count += other.count;
    sum += other.sum;
    squared_deviations += other.squared_deviations;
    min = std::min(min, other.min);
    max = std::max(max, other.max);
  }
};

/// Sums are computed over runs of this many cells of a row, counted from the area's left edge. They
/// do not depend on the tiling as long as tiles end between runs.
inline constexpr int run_cells = 256;

/// Which moments to compute. Each level includes the count and the previous levels.
enum class MomentDetail : std::uint8_t { min_max, sum, squared_deviations };

/// Returns the moments of the cells that are not NaN. `cells` may be longer than `run_cells` only
/// for `MomentDetail::min_max`.
Moments compute_moments(std::span<const float> cells,
                        MomentDetail detail = MomentDetail::squared_deviations);
Moments compute_moments(std::span<const double> cells,
                        MomentDetail detail = MomentDetail::squared_deviations);

}  // namespace tessar::cpu
