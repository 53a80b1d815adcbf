// Measures the point-target response along both axes through an image's peak.
#pragma once

#include <optional>

#include "sar/metrics/metrics.hpp"
#include "sar/metrics/presentation.hpp"

namespace tessar::sar {

/// A point target's response along one axis. The main lobe ends at the first minimum on each side,
/// and sidelobes are measured out to ten times that distance.
struct AxisResponse {
  double position = 0;  ///< Of the interpolated peak, in pixels.
  double width = 0;     ///< At half the peak power, in pixels.
  double pslr_db = 0;   ///< Peak sidelobe ratio.
  double islr_db = 0;   ///< Integrated sidelobe ratio.
};

/// The response along both axes. A member is empty if its axis has no main lobe with sidelobes.
struct PointResponse {
  std::optional<AxisResponse> azimuth;
  std::optional<AxisResponse> range;
};

/// Measures the response around the pixel `peak`, on profiles through the interpolated maximum.
PointResponse measure_point_response(const ComplexMatrix& image, Pixel peak,
                                     TransformedAxes transformed, bool azimuth_is_rows);

}  // namespace tessar::sar
