// Divides an image into regions whose working memory fits a limit.
#pragma once

#include <span>
#include <vector>

#include "core/memory_limit.hpp"
#include "sar/projection/planner.hpp"

namespace tessar::sar {

/// A rectangle of the image that is computed in one pass over all pulses.
struct ImageRegion {
  Window window;
  /// Its nodes of level 1, or its tiles if the plan is direct.
  projection::IndexRange blocks;
};

/// The sizes of the pieces in which a region is computed.
struct StepSizes {
  int pulse_block_size = 0;
  double batch_bytes = 0;    ///< The preferred size of the profiles of a level after level 1.
  double root_fraction = 0;  ///< As in `PlannedProjection`.
};

/// Returns the sizes that `tuning` prefers, reduced to leave most of `free_bytes` for the regions.
StepSizes select_step_sizes(const PlannedProjection& planned, const ProjectionTuning& tuning,
                            double free_bytes);

/// Returns regions that cover the image and each fit `memory`, with `pixel_bytes` for each pixel
/// besides the profiles. There are at least about `min_count`, if the image has enough blocks.
/// Throws a MemoryError if one block does not fit.
std::vector<ImageRegion> partition_image(const PlannedProjection& planned,
                                         const PixelLayout& layout, const StepSizes& sizes,
                                         double pixel_bytes, const MemoryLimit& memory,
                                         Index min_count);

/// Consecutive regions whose profiles of level 1 are computed in one pass over all pulses.
struct RegionGroup {
  std::span<const ImageRegion> regions;
  projection::IndexRange blocks;
  /// The number of merged pulses that are in memory at once, while the others are in a scratch
  /// file. It is 0 for a single region, which needs no such file.
  int window_size = 0;
};

/// Returns groups that cover `regions`, a result of `partition_image` for `memory`. The scratch
/// file of each takes at most `max_scratch_bytes`.
std::vector<RegionGroup> group_regions(const ProjectionPlan& plan, const StepSizes& sizes,
                                       std::span<const ImageRegion> regions,
                                       const MemoryLimit& memory, double max_scratch_bytes);

/// Returns the working memory for projecting all of `layout` as one region, without its pixels.
double estimate_projection_bytes(const ProjectionPlan& plan, const PixelLayout& layout,
                                 const StepSizes& sizes);

}  // namespace tessar::sar
