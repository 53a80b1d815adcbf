// Estimates a target's rotation between bursts from its echo.
#pragma once

#include <functional>
#include <optional>

#include "core/progress.hpp"
#include "sar/model/geometry.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// Returns the rotation between bursts in degrees, or nothing if `samples` do not determine it. It
/// is positive, since the opposite rotation of the mirrored target gives the same echo. `samples`
/// has one row per burst, one column per frequency and zeros in its gaps. Frequencies are in Hz.
std::optional<double> estimate_angle_step(const ComplexMatrix& samples, double start_frequency,
                                          double frequency_step, Progress& progress);

/// Returns the angle step within 12% of `degrees` whose back-projected image is sharpest.
/// `make_geometry` returns the geometry for an angle step, in place of that of `problem`.
double refine_angle_step(const ComplexMatrix& samples, double degrees,
                         const std::function<PulseGeometry(double)>& make_geometry,
                         const ProjectionProblem& problem, Progress& progress);

}  // namespace tessar::sar
