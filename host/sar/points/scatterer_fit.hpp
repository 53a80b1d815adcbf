// Fits the points that a scatterer list shows, and chooses the signal model for them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/job.hpp"
#include "sar/model/device_echo.hpp"
#include "sar/model/geometry.hpp"
#include "sar/points/point_fit.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// The parameters of `fit_image_scatterers`.
struct ScattererRequest {
  std::optional<int> point_count;  ///< By default, the data decide.
  bool is_keystoned = false;       ///< The echo's range migration has been removed.
  MemoryLimit memory;
};

/// Points whose positions are fractional pixel indices, and the report entry that describes them.
struct FittedScatterers {
  std::vector<FittedPoint> points;
  runtime::Json report;
};

/// Moves each of `points` by whole periods of an image of `shape`, so that one of its pixels is the
/// nearest.
void wrap_into_pixels(std::span<FittedPoint> points, Shape shape);

/// Returns the bytes that `fit_image_scatterers` needs besides `echo`.
double estimate_scatterer_bytes(const DeviceEcho& echo, const ScattererRequest& request);

/// Fits points to `echo`, for its Fourier image of `image_shape`, azimuth first, and notes the
/// outcome in `progress`. If `radar` has the frequencies and the angle step, the model includes
/// range migration, and phases are those that `simulate_echo` takes. Otherwise a phase is that of
/// the point's first sample.
FittedScatterers fit_image_scatterers(const DeviceEcho& echo, const RadarSettings& radar,
                                      Shape image_shape, const ScattererRequest& request,
                                      runtime::StageExecutor& executor, Progress& progress);

/// Fits points to `echo` through the geometry of `problem`, and notes the outcome in `progress`.
FittedScatterers fit_scene_scatterers(const DeviceEcho& echo, const ProjectionProblem& problem,
                                      std::optional<int> point_count, Progress& progress);

}  // namespace tessar::sar
