// The list of an image's scatterers, as a table of numbers and as CSV text.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/axis_scale.hpp"
#include "sar/points/point_fit.hpp"

namespace tessar::sar {

/// Has a row for each scatterer, and the columns frame, row, column, slice, the coordinates that
/// have units, amplitude and phase, followed by their standard errors.
class ScattererTable {
 public:
  /// The columns that a table has besides row, column, amplitude and phase.
  struct Layout {
    std::vector<AxisScale> axes;  ///< Of the rows, the columns and, optionally, the slices.
    bool has_frames = false;
    bool has_errors = false;
  };

  ScattererTable() = default;
  explicit ScattererTable(Layout layout);

  /// Appends `points`, whose positions are fractional pixel indices along the layout's axes.
  void append_points(std::span<const FittedPoint> points, Index frame = 0);

  [[nodiscard]] const std::vector<std::string>& get_column_names() const { return names_; }
  /// Returns the cells in row-major order.
  [[nodiscard]] const std::vector<double>& get_values() const { return values_; }

  [[nodiscard]] std::string format_csv() const;

 private:
  Layout layout_;
  std::vector<std::string> names_;
  std::vector<int> precisions_;  ///< The significant digits of each column in CSV text.
  std::vector<double> values_;
};

}  // namespace tessar::sar
