// Orthogonal matching pursuit with continuous positions, for any point model.
#pragma once

#include "core/progress.hpp"
#include "sar/points/point_model.hpp"

namespace tessar::sar {

/// Fits points to the samples of `model`. Each round adds the residual's strongest peaks that do
/// not explain each other, refines all points together, and removes those that have become
/// redundant. It checks `progress` for cancellation, and does not advance it.
PointFit search_points(PointModel& model, const PointFitOptions& options, Progress& progress);

/// Returns the approximate bytes that `search_points` needs besides the model's own.
double estimate_point_search_bytes(int max_point_count, Index sample_count);

}  // namespace tessar::sar
