// The vectorized forms of `radar::SynthesizePoints` and `radar::CorrelatePoints`.
#pragma once

#include <vector>

#include "core/matrix.hpp"
#include "kernels/radar/point_operations.hpp"

namespace tessar::cpu {

/// The sweep coordinates of a scene must be padded to a multiple of this count.
inline constexpr Index sweep_padding = 16;

/// Overwrites `samples`, which has a row for each pulse of `scene`, with the points' echo.
void synthesize_points(const radar::PointScene& scene, ComplexMatrix& samples);

/// Returns the sums of each point of `scene` over `residual`. They do not depend on the thread
/// count.
std::vector<radar::PointSums> correlate_points(const radar::PointScene& scene,
                                               const ComplexMatrix& residual);

}  // namespace tessar::cpu
