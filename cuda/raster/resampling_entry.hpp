// The kernels that resampling_entry.cu defines. nvcc compiles that file for the module, and the
// host compiler for the tests' emulator.
#pragma once

#include "cuda/runtime/launch.hpp"
#include "kernels/resampling/block_interpolation.hpp"

namespace tessar::cuda {

/// Returns the kernel for planes of double if `is_double` is set, and otherwise of float.
Kernel<resampling::Job> get_interpolation_kernel(bool is_double);

}  // namespace tessar::cuda
