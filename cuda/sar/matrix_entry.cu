// Instantiates a kernel for each radar operation.
#include "cuda/sar/matrix_entry.hpp"

#include <array>

#include "cuda/runtime/launch.hpp"
#include "kernels/radar/block_launchers.hpp"
#include "kernels/radar/operations.hpp"

namespace tessar::cuda {
namespace {

template <class Launcher>
const void* get_launcher_address() {
  return make_kernel<Launcher, Launcher, radar::launcher_threads>().address;
}

template <class... Operations>
auto list_map_kernels(const std::variant<Operations...>& /*types*/) {
  return std::array{get_launcher_address<radar::MapKernel<Operations>>()...};
}

template <class... Reductions>
auto list_reduction_kernels(const std::variant<Reductions...>& /*types*/) {
  using radar::MergeResults, radar::ReduceKernel;
  return std::array{ReductionKernels{
      get_launcher_address<ReduceKernel<Reductions>>(),
      get_launcher_address<ReduceKernel<MergeResults<typename Reductions::Result>>>()}...};
}

}  // namespace

const void* get_map_kernel(std::size_t index) {
  static const auto kernels = list_map_kernels(radar::CellOperation{});
  return kernels.at(index);
}

ReductionKernels get_reduction_kernels(std::size_t index) {
  static const auto kernels = list_reduction_kernels(radar::Reduction{});
  return kernels.at(index);
}

}  // namespace tessar::cuda
