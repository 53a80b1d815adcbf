// The imaging method "points", and the parts of it that the method "auto" uses.
#pragma once

#include <optional>

#include "sar/imaging/point_validation.hpp"
#include "sar/joint/joint_method.hpp"

namespace tessar::sar {

extern const ImagingMethod points_method;

/// Forms the image of `candidate`, a result of `search`, with each prediction scaled by `gains`.
/// If the search ran on a part of its echo, the points are first fitted to all of it.
/// Returns nothing if they fit that much worse than they fitted the part.
std::optional<Reconstruction> form_point_image(const ModelSearch& search,
                                               const PointCandidate& candidate,
                                               const GapGains& gains, Progress& progress);

/// Returns the image of `fit`, with each point in one pixel of a grid `oversample` times as fine.
Reconstruction form_sparse_point_image(const DeviceEcho& echo, const PointFit& fit, int oversample);

}  // namespace tessar::sar
