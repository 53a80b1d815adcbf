// Estimates the delay of cables and electronics from the focus of the image.
#pragma once

#include <optional>

#include "sar/model/echo.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// A round-trip delay in seconds.
struct DelayEstimate {
  double seconds = 0;
  double tolerance_seconds = 0;  ///< The error that lowers the strongest peak's power by 1%.
  bool is_sharper = false;       ///< Whether the delay focuses better than none.
};

/// Returns the delay to add to the geometry of `problem`, or nothing if no scatterer's focus
/// depends on it. It searches one period of the echo, the reciprocal of the frequency step, so
/// there must be more than one frequency. Throws a MemoryError if it exceeds `problem.memory`, and
/// an Error if a small error in the antenna positions would have the same effect as a large delay.
std::optional<DelayEstimate> search_delay(const Echo& echo, const ProjectionProblem& problem,
                                          Progress& progress);

}  // namespace tessar::sar
