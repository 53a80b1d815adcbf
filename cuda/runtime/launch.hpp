// The boundary between host code and the .cu files. nvcc compiles it as C++20 with an older host
// compiler than the rest of the library uses, so only plain structs and pointers cross it.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;  // NOLINT(readability-identifier-naming): `cudaStream_t` points to it.

namespace tessar::cuda {

class Runtime;

/// The one-dimensional launch configuration of a kernel.
struct Grid {
  int blocks = 0;
  int threads = 0;               ///< The threads per block.
  std::size_t shared_bytes = 0;  ///< The dynamic shared memory per block.
};

/// Identifies a kernel whose only parameter is an `Arguments`.
template <class Arguments>
struct Kernel {
  const void* address = nullptr;
};

#ifdef __CUDACC__

template <class Body, class Arguments, int MaxThreads, int MinResidentBlocks>
__global__ void __launch_bounds__(MaxThreads, MinResidentBlocks)
    run_kernel(const __grid_constant__ Arguments arguments) {
  Body::run_thread(arguments);
}

#else

/// The target of `Kernel::address` where a .cu file is compiled as C++ for the tests' emulator.
struct HostKernel {
  void (*run)(const void* arguments);
  int max_threads;
};

#endif

/// Returns the kernel whose threads call `Body::run_thread(arguments)`. Only a .cu file may call
/// it. `MinResidentBlocks` per multiprocessor limits the registers of a thread; 0 sets no limit.
template <class Body, class Arguments, int MaxThreads, int MinResidentBlocks = 0>
Kernel<Arguments> make_kernel() {
#ifdef __CUDACC__
  return {
      reinterpret_cast<const void*>(run_kernel<Body, Arguments, MaxThreads, MinResidentBlocks>)};
#else
  static constexpr HostKernel kernel{
      [](const void* arguments) { Body::run_thread(*static_cast<const Arguments*>(arguments)); },
      MaxThreads};
  return {&kernel};
#endif
}

/// The stream that Thrust queues its work on, and the source of its scratch memory.
struct ThrustContext {
  CUstream_st* stream;
  Runtime* runtime;
  void* (*allocate)(Runtime* runtime, std::size_t bytes);
  void (*release)(Runtime* runtime, void* memory);
};

/// The device arrays of a radix sort. A sort may exchange each array with its spare.
struct SortBuffers {
  std::uint64_t* keys;
  std::uint64_t* spare_keys;
  std::uint32_t* values;
  std::uint32_t* spare_values;
};

/// Implement the functions of `Runtime` that have the same names, with Thrust and CUB. They throw
/// Thrust's exceptions.
void sort_pairs(ThrustContext context, SortBuffers& buffers, int count, int key_bits);
void compact_indices(ThrustContext context, const int* flags, int count, int* totals, int* indices);
void sort_descending(ThrustContext context, float* keys, int count, int* indices);

}  // namespace tessar::cuda
