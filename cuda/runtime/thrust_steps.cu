// Stream compaction and sorting on the GPU, implemented with Thrust and CUB.
#include <thrust/execution_policy.h>
#include <thrust/functional.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>
#include <thrust/scan.h>
#include <thrust/scatter.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/system_error.h>

#include <cub/device/device_radix_sort.cuh>
#include <cuda/std/functional>

#include "cuda/runtime/launch.hpp"

namespace tessar::cuda {
namespace {

/// Replaces Thrust's cudaMalloc and cudaFree, which synchronize the entire device.
struct ScratchAllocator {
  using value_type = char;
  ThrustContext context;

  char* allocate(std::ptrdiff_t bytes) {
    return static_cast<char*>(context.allocate(context.runtime, bytes));
  }
  void deallocate(char* block, std::size_t /*bytes*/) { context.release(context.runtime, block); }
};

}  // namespace

// Uses a scan and a scatter, because thrust::copy_if would wait for the stream to return its count.
void compact_indices(ThrustContext context, const int* flags, int count, int* totals,
                     int* indices) {
  ScratchAllocator scratch{context};
  const auto policy = thrust::cuda::par_nosync(scratch).on(context.stream);
  thrust::inclusive_scan(policy, flags, flags + count, totals);
  const thrust::counting_iterator<int> first(0);
  const auto positions = thrust::make_transform_iterator(totals, thrust::placeholders::_1 - 1);
  thrust::scatter_if(policy, first, first + count, positions, flags, indices);
}

void sort_pairs(ThrustContext context, SortBuffers& buffers, int count, int key_bits) {
  cub::DoubleBuffer<std::uint64_t> keys(buffers.keys, buffers.spare_keys);
  cub::DoubleBuffer<std::uint32_t> values(buffers.values, buffers.spare_values);
  std::size_t scratch_bytes = 0;
  const auto sort = [&](void* scratch) {
    return cub::DeviceRadixSort::SortPairs(scratch, scratch_bytes, keys, values, count, 0, key_bits,
                                           context.stream);
  };
  cudaError_t status = sort(nullptr);  // Only sets `scratch_bytes`.
  if (status == cudaSuccess) {
    void* scratch = context.allocate(context.runtime, scratch_bytes);
    status = sort(scratch);
    context.release(context.runtime, scratch);
  }
  if (status != cudaSuccess) throw thrust::system_error(status, thrust::cuda_category());
  buffers = {keys.Current(), keys.Alternate(), values.Current(), values.Alternate()};
}

void sort_descending(ThrustContext context, float* keys, int count, int* indices) {
  ScratchAllocator scratch{context};
  const auto policy = thrust::cuda::par_nosync(scratch).on(context.stream);
  thrust::sequence(policy, indices, indices + count);
  thrust::stable_sort_by_key(policy, keys, keys + count, indices, ::cuda::std::greater<float>{});
}

}  // namespace tessar::cuda
