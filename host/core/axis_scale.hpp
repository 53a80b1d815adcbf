// Maps an image's indices to physical coordinates.
#pragma once

#include <string>

namespace tessar {

/// The coordinate of each cell's centre along one axis of a matrix.
struct AxisScale {
  std::string name;
  std::string unit;  ///< Empty where the coordinate is only the cell's index.
  double first = 0;
  double step = 1;

  /// Returns the coordinate of the cell `index`, which may be fractional.
  [[nodiscard]] double at(double index) const { return first + index * step; }
};

}  // namespace tessar
