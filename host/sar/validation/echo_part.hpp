// Selects the part of a large echo on which cross-validation runs.
#pragma once

#include "sar/model/device_echo.hpp"
#include "sar/validation/held_out.hpp"

namespace tessar::sar {

/// Returns a window of `echo` with about `target_cell_count` samples and the same kinds of gaps as
/// `gap_map`, which is that of `echo`. It has all bursts if that is possible, or if `keeps_bursts`.
/// An axis with hard gaps or a measurement matrix stays complete. If no window of at most half the
/// size qualifies, returns all of `echo`. The result must not outlive `echo`.
DeviceEcho select_validation_part(const DeviceEcho& echo, const GapMap& gap_map,
                                  Index target_cell_count, bool keeps_bursts);

}  // namespace tessar::sar
