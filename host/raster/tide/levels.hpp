// Computes tide-riding levels for many locations, as tasks that any rank can run.
#pragma once

#include "raster/engine/domain.hpp"
#include "raster/tide/riding.hpp"
#include "runtime/task_function.hpp"

namespace tessar::tide {

/// The task for a batch of locations. Its configuration is a serialized TideParameters. Its input
/// parts are the times and a row of doubles per location, and its result is a serialized vector of
/// TideLevels.
extern const runtime::TaskFunction tide_levels_task;

/// Returns the expression function `tide_level`, its mapper, and the stage of `tide_levels_task`.
raster::Domain make_domain();

}  // namespace tessar::tide
