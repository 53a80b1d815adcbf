// A plan stage that loops over each cell's time series, with one input plane per time step.
#pragma once

#include <vector>

#include "core/cell_type.hpp"
#include "kernels/series/parameters.hpp"

namespace tessar {

/// The kind and the arguments of an operation of `kernels/series`. NaN is NoData.
struct SeriesOperation {
  series::Kind kind = series::Kind::rolling_sum;
  CellType type = CellType::f32;  ///< The floating-point type of the inputs.
  double percent = 0;
  /// These are described in `series::Parameters`, and are empty if `kind` does not use them.
  std::vector<long long> seconds;
  std::vector<long long> first_steps;

  bool operator==(const SeriesOperation&) const = default;

  /// Returns whether there is one output plane per time step, rather than one in all.
  [[nodiscard]] bool has_result_per_step() const { return kind <= series::Kind::interpolation; }

  [[nodiscard]] CellType get_result_type() const;

  /// Returns the number of 8-byte scratch slots that one cell needs.
  [[nodiscard]] long long count_scratch_slots() const;

  /// Returns the approximate vector operations per cell for a series of `step_count` steps.
  [[nodiscard]] double estimate_operations(std::size_t step_count) const;
};

}  // namespace tessar
