// Chooses the range alignment and the autofocus that give the sharpest image, which may be neither.
#pragma once

#include <optional>

#include "sar/focus/focusing.hpp"

namespace tessar::sar {

/// Returns the corrections that leave the bursts of `echo`, whose image has `entropy`, unchanged.
Corrections make_null_corrections(const DeviceEcho& echo, const FocusOptions& focus,
                                  double entropy);

/// The corrections of the bursts, and the corrected echo if any is applied.
struct CorrectedBursts {
  Corrections corrections;
  std::optional<DeviceEcho> echo;
};

/// Aligns and autofocuses a copy of `echo`. With `uses_joint`, the joint solver refines the phases.
CorrectedBursts correct_bursts(const DeviceEcho& echo, const FocusOptions& focus,
                               const RadarSettings& radar, bool uses_joint, Progress& progress);

/// Aligns and autofocuses the bursts of `echo` in place, as far as `focus` requests that and it
/// sharpens the zero-filled image.
Corrections focus_bursts(DeviceEcho& echo, const FocusOptions& focus, const RadarSettings& radar,
                         Progress& progress);

/// Autofocuses `image`, which has one row per azimuth cell, in place and on the host. The scene
/// keeps its position, and pixels that are not finite keep their values.
Corrections refocus_image(ComplexMatrix& image, const MemoryLimit& memory, Progress& progress);

}  // namespace tessar::sar
