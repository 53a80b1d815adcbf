// The options and the result of fitting point scatterers with continuous positions to an echo.
#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::sar {

/// The maximum number of points in one fit.
inline constexpr int point_count_limit = 4096;

/// A point's coordinates along the image's rows, columns and slices. The model defines the units.
using PointCoordinates = std::array<double, 3>;

struct FittedPoint {
  PointCoordinates position{};
  std::complex<double> amplitude;

  /// The standard errors, if the fit computes them. That of an unresolved coordinate is infinite.
  PointCoordinates position_errors{};
  double magnitude_error = 0;
  double phase_error = 0;  ///< In radians.
};

enum class PointStop : std::uint8_t {
  noise_level,  ///< The residual has no peak that noise or rounding does not explain.
  point_limit,  ///< The fit has the maximum number of points, or no longer improves.
  caller,       ///< `PointFitOptions::should_continue` returned false.
};

struct PointFit {
  std::vector<FittedPoint> points;  ///< In order of decreasing magnitude.
  PointStop stop = PointStop::noise_level;
  double relative_residual = 1;  ///< The residual's energy over that of the measured samples.
  /// The negative log-likelihood plus a penalty for each point, up to a constant. Of two fits to
  /// the same samples, the one with the lower value is better.
  double information_criterion = 0;
  Index range_band_start = 0;  ///< For range-compressed data, the DFT bin where the band starts.
};

struct PointFitOptions {
  int max_point_count = 500;
  std::optional<int> point_count;  ///< Fixes the number of points, whatever the noise level.
  std::vector<FittedPoint> initial_points;
  bool computes_errors = false;
  /// Optional. Receives the fit after each round of detections, and may end the search.
  std::function<bool(const PointFit&)> should_continue;
};

}  // namespace tessar::sar
