// Instantiates the kernels of OMP with a caller's dense dictionary.
#include "cuda/sar/entries.hpp"

namespace tessar::cuda {
namespace {

template <class Cell>
Kernel<block::DenseArguments> select_dense_kernel(block::DenseStep step) {
  using block::DenseArguments, block::dense_threads, block::dense_resident_blocks;
  return step == block::DenseStep::normalize
             ? make_kernel<block::DenseNormalizeKernel<Cell>, DenseArguments, dense_threads,
                           dense_resident_blocks>()
             : make_kernel<block::DenseSolveKernel<Cell>, DenseArguments, dense_threads,
                           dense_resident_blocks>();
}

}  // namespace

Kernel<block::DenseArguments> get_dense_kernel(dense::NumberType number, block::DenseStep step) {
  return dense::dispatch_number(
      number, [step](auto zero) { return select_dense_kernel<decltype(zero)>(step); });
}

}  // namespace tessar::cuda
