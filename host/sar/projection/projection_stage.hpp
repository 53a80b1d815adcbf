// Distributes the regions of a back-projection over devices and ranks.
#pragma once

#include "sar/projection/region_projection.hpp"

namespace tessar::sar {

/// The number of copies of the echo that a rank holds at once during the stage.
inline constexpr int stage_echo_copies = 2;

/// Back-projects `regions` as the tasks of one stage, which sends the plan and the whole echo to
/// each rank. The other arguments are as in `Projector::backproject`.
void run_projection_stage(runtime::StageExecutor& executor, const PlannedProjection& planned,
                          const PixelLayout& layout, const StepSizes& sizes,
                          std::span<const ImageRegion> regions, const PulseReader& read_pulses,
                          const PixelWriter& write_pixels, float scale, Progress& progress);

}  // namespace tessar::sar
