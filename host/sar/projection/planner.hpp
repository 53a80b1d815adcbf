// Chooses the interpolation and the factorization levels that meet an accuracy in the least time.
#pragma once

#include "compute/projection_kernels.hpp"
#include "sar/projection/pixel_layout.hpp"
#include "sar/projection/projector.hpp"

namespace tessar::sar {

/// A plan, with the figures by which its work is divided and reported.
struct PlannedProjection {
  ProjectionPlan plan;
  ProjectionSummary summary;
  int tile_side = 0;
  /// The side in pixels of the nodes of level 1, or of the tiles if there is no such level.
  Index block_side = 0;
  double core_seconds = 0;   ///< The estimated time on one CPU core.
  double root_fraction = 0;  ///< The part of that time until the profiles of level 1 are complete.
};

/// Throws a UsageError if the counts in `geometry` disagree or one of its values is not finite, or
/// if the accuracy is out of range.
void validate_projection(const PulseGeometry& geometry, const ProjectionOptions& options);

/// Returns a lower estimate of `PlannedProjection::core_seconds`, without planning.
double estimate_min_core_seconds(Shape echo_shape, Shape image_shape,
                                 ProjectionAlgorithm algorithm);

/// Returns the plan for a device with `tuning`, for validated arguments. The profiles and pixels of
/// one node take at most `max_node_bytes`. Throws a UsageError if the pixels span too many range
/// cells.
PlannedProjection plan_projection(const PulseGeometry& geometry, const PixelLayout& layout,
                                  const ProjectionOptions& options, const ProjectionTuning& tuning,
                                  double max_node_bytes, Progress& progress);

}  // namespace tessar::sar
