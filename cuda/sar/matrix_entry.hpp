// The kernels of the radar operations, which matrix_entry.cu defines.
#pragma once

#include <cstddef>

namespace tessar::cuda {

/// The addresses of the two kernels of a reduction.
struct ReductionKernels {
  const void* reduce;  ///< Its `radar::ReduceKernel`.
  const void* merge;   ///< The `radar::ReduceKernel` that merges its results.
};

/// Returns the address of the `radar::MapKernel` of alternative `index` of `radar::CellOperation`.
const void* get_map_kernel(std::size_t index);

/// Returns the kernels of alternative `index` of `radar::Reduction`.
ReductionKernels get_reduction_kernels(std::size_t index);

}  // namespace tessar::cuda
