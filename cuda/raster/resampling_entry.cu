// Instantiates the kernels that interpolate raster cells.
#include "cuda/raster/resampling_entry.hpp"

namespace tessar::cuda {

Kernel<resampling::Job> get_interpolation_kernel(bool is_double) {
  using resampling::InterpolationThread;
  return is_double ? make_kernel<InterpolationThread<double>, resampling::Job,
                                 resampling::block_threads>()
                   : make_kernel<InterpolationThread<float>, resampling::Job,
                                 resampling::block_threads>();
}

}  // namespace tessar::cuda
