// Instantiates the joint solver's kernels.
#include "cuda/sar/entries.hpp"

namespace tessar::cuda {

Kernel<block::JointArguments> get_joint_kernel(block::JointKernel kernel) {
  using enum block::JointKernel;
  using block::JointArguments, block::JointBody, block::joint_threads;
  static const std::array kernels{make_kernel<JointBody<refocus>, JointArguments, joint_threads>(),
                                  make_kernel<JointBody<split>, JointArguments, joint_threads>(),
                                  make_kernel<JointBody<shrink>, JointArguments, joint_threads>(),
                                  make_kernel<JointBody<read>, JointArguments, joint_threads>(),
                                  make_kernel<JointBody<sample>, JointArguments, joint_threads>()};
  return kernels[static_cast<std::size_t>(kernel)];
}

}  // namespace tessar::cuda
