// Runs plans on the CPU, stage by stage over each window.
#pragma once

#include <memory>

#include "compute/raster_kernels.hpp"

namespace tessar::cpu {

std::unique_ptr<CellKernel> make_cell_kernel(const Plan& plan);

}  // namespace tessar::cpu
