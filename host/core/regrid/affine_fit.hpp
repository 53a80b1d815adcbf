// Approximates a coordinate transformation within a box, and measures the approximation's error.
#pragma once

#include <array>
#include <functional>
#include <span>

#include "core/regrid/longitude.hpp"

namespace tessar::regrid {

/// Transforms points in place. A point that cannot be transformed becomes NaN.
using PointMapper = std::function<void(std::span<Point>)>;

/// The affine approximation of a mapping within the box `domain`, from a few samples. It is exact
/// at the box's centre.
struct AffineFit {
  static constexpr int sample_count = 11;
  using Samples = std::array<Point, sample_count>;

  /// Samples `map` within `box`. The x of the images repeats with `periodicity`: the centre's is
  /// moved near `reference_x`, and the others near the centre's.
  AffineFit(const Bounds& box, const PointMapper& map, const Periodicity& periodicity,
            double reference_x);

  /// Returns whether all samples are valid, and deviate from the fit by at most `fraction` of their
  /// extent plus `tolerance`. The box then contains no seam and no singularity.
  [[nodiscard]] bool is_smooth(double fraction, double tolerance = 0) const;

  /// Returns the approximate image of `point`.
  [[nodiscard]] Point map_point(Point point) const;
  /// Returns the approximate point of the domain whose image is `point`.
  [[nodiscard]] Point invert_point(Point point) const;

  /// Returns the largest error of `invert_point` at the samples, in the domain's unit.
  [[nodiscard]] double compute_inverse_error() const;
  /// Returns the area of the image of a unit square.
  [[nodiscard]] double compute_area_scale() const;

  Bounds domain;
  Samples images;       ///< The first is that of the centre.
  Bounds image_bounds;  ///< Of the valid samples. It is empty if there is none.
  /// The largest error of `map_point` along x and y, or infinity if a sample is invalid.
  Point deviation;
  Transform transform;  ///< From the domain, scaled to the range -1 to 1, to the image.
};

}  // namespace tessar::regrid
