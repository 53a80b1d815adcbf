// The kernels that region_entry.cu defines. nvcc compiles that file for the module, and the host
// compiler for the tests' emulator.
#pragma once

#include "cuda/runtime/launch.hpp"
#include "kernels/regions/block_distance.hpp"
#include "kernels/regions/block_patches.hpp"
#include "kernels/regions/block_zones.hpp"

namespace tessar::cuda {

Kernel<regions::ZoneArguments> get_zone_kernel();
Kernel<regions::PatchArguments> get_patch_kernel();
Kernel<regions::DistanceArguments> get_distance_kernel();

}  // namespace tessar::cuda
