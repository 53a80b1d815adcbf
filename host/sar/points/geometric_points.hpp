// Fits point scatterers through any antenna geometry. A position is a fractional row, column and
// slice of the problem's grid, and a unit scatterer has an amplitude of 1.
#pragma once

#include "core/progress.hpp"
#include "sar/model/device_echo.hpp"
#include "sar/points/point_fit.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// Fits points to the measured samples of `echo`. They lie on the grid's plane or surface, unless
/// it is a volume. It checks `progress` for cancellation, and does not advance it. Throws a
/// MemoryError if the search exceeds `problem.memory`.
///
/// A `range_skew` other than 0 is for a far-field turntable that keeps turning while the
/// frequencies are stepped, so that a point at (x, y) appears at x + `range_skew` y.
PointFit fit_geometric_points(const DeviceEcho& echo, const ProjectionProblem& problem,
                              const PointFitOptions& options, Progress& progress,
                              double range_skew = 0);

/// Returns all samples of `fit`, one row per pulse.
ComplexMatrix synthesize_geometric_points(const PointFit& fit, const ProjectionProblem& problem,
                                          Progress& progress);

}  // namespace tessar::sar
