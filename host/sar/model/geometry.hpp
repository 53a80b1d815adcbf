// Converts radar settings to image axes in metres and hertz.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "core/axis_scale.hpp"
#include "core/matrix.hpp"

namespace tessar::sar {

inline constexpr double speed_of_light = 299'792'458;  // m/s

struct RadarSettings {
  std::optional<double> start_frequency;  ///< Hz, of the first column.
  std::optional<double> frequency_step;   ///< Hz.
  std::optional<double> prf;              ///< Pulses per second; a burst has one per frequency.
  std::optional<double> angle_step;       ///< Degrees of rotation from one burst to the next.
};

/// The name, unit, origin and cell size of an image's two axes.
struct ImageScales {
  AxisScale azimuth;
  AxisScale range;
};

/// Returns the image's axes; `shape` is bursts by frequencies. If `range_compressed`, a burst is
/// one pulse and range starts at zero. Throws a UsageError for an angle step without frequencies.
ImageScales compute_image_scales(const RadarSettings& radar, Shape shape, bool range_compressed);

/// A uniform grid of `size` points, fitted to values such as frequencies. `indices` has each
/// value's index on the grid, which the values need not fill.
struct EvenGrid {
  double first = 0;
  double step = 0;
  Index size = 0;
  std::vector<Index> indices;

  /// Returns whether the values fill the grid in order.
  [[nodiscard]] bool is_identity() const;
};

/// Fits a uniform grid to `values`. Returns nothing if one is more than 1/20 of a step off the
/// grid, if two have the same index, or if they would fill less than 1/64 of the grid.
std::optional<EvenGrid> fit_even_grid(std::span<const double> values);

}  // namespace tessar::sar
