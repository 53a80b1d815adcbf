// Instantiates the kernels of zonal statistics, patch sizes and distance transforms.
#include "cuda/raster/region_entry.hpp"

namespace tessar::cuda {

Kernel<regions::ZoneArguments> get_zone_kernel() {
  return make_kernel<regions::ZoneThread, regions::ZoneArguments, regions::block_threads>();
}

Kernel<regions::PatchArguments> get_patch_kernel() {
  return make_kernel<regions::PatchThread, regions::PatchArguments, regions::block_threads>();
}

Kernel<regions::DistanceArguments> get_distance_kernel() {
  return make_kernel<regions::DistanceThread, regions::DistanceArguments, regions::block_threads>();
}

}  // namespace tessar::cuda
