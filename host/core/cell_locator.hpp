// Finds the cell that contains a point, on a grid with two-dimensional longitudes and latitudes.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "core/grid.hpp"

namespace tessar {

/// A k-d tree of cell centres on the unit sphere, where poles and the antimeridian are ordinary
/// points. Thread-safe.
class CellLocator {
 public:
  /// `longitudes` and `latitudes` hold one value per cell in degrees, or NaN, in row-major order.
  CellLocator(Shape shape, std::span<const double> longitudes, std::span<const double> latitudes);

  /// Returns the (column, row) position of `point`, in degrees, or NaN if it is outside the grid.
  [[nodiscard]] Point locate_point(Point point) const;

 private:
  using Vector = std::array<double, 3>;

  /// Returns the index of the centre nearest to `target`, if any is within a cell's size of it.
  [[nodiscard]] std::optional<Index> find_nearest_centre(const Vector& target) const;

  /// Returns the change of position per cell from the centre `index`, along columns or rows. It is
  /// measured towards the side that `direction` gives if that has a valid neighbour.
  [[nodiscard]] Vector compute_step(Index index, bool along_columns, double direction) const;

  /// Returns the (column, row) offset of `target` from the centre `index`.
  [[nodiscard]] Point compute_offset(Index index, const Vector& target) const;

  Shape shape_;
  std::vector<Vector> centres_;
  /// The indices of the valid centres. The median of each range splits it along `axes_`.
  std::vector<Index> order_;
  std::vector<std::uint8_t> axes_;
  double max_squared_distance_ = 0;
};

}  // namespace tessar
