// The radar kernels that the .cu files of this directory define. nvcc compiles those files for the
// module, and the host compiler for the tests' emulator.
#pragma once

#include "cuda/runtime/launch.hpp"
#include "kernels/joint/block_joint.hpp"
#include "kernels/omp/block_dense.hpp"
#include "kernels/omp/block_job.hpp"

namespace tessar::cuda {

/// One instantiation of `block::BlockOmp`, with its limits.
struct OmpVariant {
  Kernel<block::OmpArguments> kernel;
  int transform_length;  ///< 0 if it updates the correlations from Gram columns.
  int max_atoms;
  int min_threads;
  int max_threads;
  bool spills;  ///< Whether a part of its Cholesky factor may be in global memory.
  std::size_t (*get_shared_bytes)(const block::OmpMemory&);
  std::size_t (*count_spilled_pairs)(const block::OmpMemory&);
};

/// Returns the OMP kernel variant at `index`, in order of preference, or null past the last.
const OmpVariant* find_omp_variant(std::size_t index);

Kernel<block::DenseArguments> get_dense_kernel(dense::NumberType number, block::DenseStep step);
Kernel<block::JointArguments> get_joint_kernel(block::JointKernel kernel);

}  // namespace tessar::cuda
