// The CPU's interpolation of raster cells, which warps use.
#pragma once

#include "kernels/resampling/job.hpp"

namespace tessar::cpu {

/// Runs `job` on the calling thread. The results are the same on every instruction set.
void interpolate_planes(const resampling::Job& job);

}  // namespace tessar::cpu
