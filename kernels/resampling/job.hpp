// Describes the interpolation of raster cells at arbitrary positions, for every back end.
#pragma once

#include <cstdint>

#include "kernels/portable.hpp"

namespace tessar::resampling {

/// The weight functions of gdalwarp's methods `bilinear`, `cubic`, `cubicspline` and `lanczos`.
enum class Method : std::uint8_t { bilinear, cubic, cubic_spline, lanczos };

/// Returns the distance, in cells, from which the weights of `method` are zero.
constexpr int get_support_radius(Method method) {
  return method == Method::bilinear ? 1 : method == Method::lanczos ? 3 : 2;
}

/// A separable interpolation filter. A tap is a source cell that it weights. Along each axis, the
/// taps are the `2 * radius` cells nearest to the position, and their distances are multiplied by
/// the scale, which is below 1 where the target's cells are larger than the source's.
struct Filter {
  Method method = Method::bilinear;
  int column_radius = get_support_radius(method);
  int row_radius = get_support_radius(method);
  double column_scale = 1;
  double row_scale = 1;

  bool operator==(const Filter&) const = default;
};

/// `Job::cell_count` is a multiple of this, which is the most lanes of any vector.
inline constexpr int cell_count_multiple = 16;

/// Interpolates `plane_count` planes of source cells at the same `cell_count` positions. The planes
/// and the results are float or double, with NaN for NoData.
struct Job {
  Filter filter;
  bool is_double = false;
  int plane_count = 0;
  int cell_count = 0;

  /// The source cell that contains each position. Both are -1 for a position outside the source.
  const int* columns = nullptr;
  const int* rows = nullptr;
  /// Each position's offset from the centre of that cell, from -0.5 to 0.5.
  const float* column_offsets = nullptr;
  const float* row_offsets = nullptr;

  /// The window of the source that each plane holds. It extends by the filter's radius beyond the
  /// cells that contain the positions.
  int first_column = 0;
  int first_row = 0;
  int column_count = 0;
  int row_count = 0;

  const void* planes = nullptr;  ///< Consecutive and row-major.
  void* results = nullptr;       ///< `cell_count` cells for each plane.
};

/// The taps of one position, as indices in a plane.
struct TapLocation {
  int centre = 0;  ///< The cell that contains the position.
  int corner = 0;  ///< The last cell whose centre is neither to the right of it nor below it.
  /// The position's distance from the centre of `corner`, from 0 to 1. `column_fraction` is
  /// negative for a position outside the source; the indices are then valid but arbitrary.
  float column_fraction = 0;
  float row_fraction = 0;
};

/// Returns the taps of position `index` of `job`. It has no branch, so that loops over it
/// vectorize.
TESSAR_INLINE TapLocation locate_taps(const Job& job, int index) {
  const int column = job.columns[index];
  const int row = job.rows[index];
  const float column_offset = job.column_offsets[index];
  const float row_offset = job.row_offsets[index];
  const bool is_inside = column >= 0;
  const int plane_column = is_inside ? column - job.first_column : job.filter.column_radius;
  const int plane_row = is_inside ? row - job.first_row : job.filter.row_radius;
  const int centre = plane_row * job.column_count + plane_column;
  const float column_fraction = column_offset + (column_offset < 0 ? 1.0F : 0.0F);
  return {centre, centre - (column_offset < 0 ? 1 : 0) - (row_offset < 0 ? job.column_count : 0),
          is_inside ? column_fraction : -1.0F, row_offset + (row_offset < 0 ? 1.0F : 0.0F)};
}

}  // namespace tessar::resampling
