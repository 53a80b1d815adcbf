// The thread-block primitives of cooperative kernels. Under nvcc they are CUDA's intrinsics. Under
// a host compiler they are declarations, which the tests' block emulator defines.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/portable.hpp"

namespace tessar::block {

inline constexpr int warp_size = 32;

#ifdef __CUDACC__

inline constexpr unsigned full_warp_mask = 0xffffffffU;

TESSAR_DEVICE int get_thread_index() { return static_cast<int>(threadIdx.x); }
TESSAR_DEVICE int get_thread_count() { return static_cast<int>(blockDim.x); }
TESSAR_DEVICE int get_block_index() { return static_cast<int>(blockIdx.x); }
TESSAR_DEVICE int get_block_count() { return static_cast<int>(gridDim.x); }
TESSAR_DEVICE void sync_block() { __syncthreads(); }
TESSAR_DEVICE void sync_warp() { __syncwarp(); }

/// Lets the compiler drop the tests that hold in any block of at most `MaxThreads` threads.
template <int MaxThreads>
TESSAR_DEVICE void assume_max_threads() {
  __builtin_assume(get_thread_index() < MaxThreads);
}

/// Returns `address` in a register, so that the compiler does not recompute it for each load.
template <class T>
TESSAR_DEVICE const T* bind_global_address(const T* address) {
  asm("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// Returns 1 / `value` within two units in the last place, unless `value` is near the exponent
/// limits.
TESSAR_DEVICE float compute_reciprocal(float value) { return __fdividef(1.0F, value); }

TESSAR_DEVICE std::byte* get_shared_memory() {
  extern __shared__ __align__(16) std::byte dynamic_shared[];
  return dynamic_shared;
}

/// Returns `value` from the lane whose index is this lane's XOR `lanes`.
TESSAR_DEVICE float shuffle_xor(float value, int lanes) {
  return __shfl_xor_sync(full_warp_mask, value, lanes);
}

TESSAR_DEVICE std::uint32_t reduce_warp_max(std::uint32_t value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_max_sync(full_warp_mask, value);
#else
  for (int lanes = warp_size / 2; lanes > 0; lanes /= 2) {
    value = max(value, __shfl_xor_sync(full_warp_mask, value, lanes));
  }
  return value;
#endif
}

/// Returns a mask with a bit set for each lane in which `condition` is true.
TESSAR_DEVICE std::uint32_t collect_warp_votes(bool condition) {
  return __ballot_sync(full_warp_mask, condition);
}

/// Computes the sine and cosine of pi * `half_turns`.
TESSAR_DEVICE void compute_sin_cos_pi(float half_turns, float& sine, float& cosine) {
  sincospif(half_turns, &sine, &cosine);
}

#else

int get_thread_index();
int get_thread_count();
int get_block_index();
int get_block_count();
void sync_block();
void sync_warp();
std::byte* get_shared_memory();
float shuffle_xor(float value, int lanes);
std::uint32_t reduce_warp_max(std::uint32_t value);
std::uint32_t collect_warp_votes(bool condition);
void compute_sin_cos_pi(float half_turns, float& sine, float& cosine);
inline float compute_reciprocal(float value) { return 1 / value; }

template <class T>
const T* bind_global_address(const T* address) {
  return address;
}

template <int MaxThreads>
void assume_max_threads() {}

#endif

TESSAR_DEVICE int get_lane_index() { return get_thread_index() & (warp_size - 1); }
TESSAR_DEVICE int get_warp_index() { return static_cast<unsigned>(get_thread_index()) / warp_size; }
TESSAR_DEVICE int get_warp_count() { return static_cast<unsigned>(get_thread_count()) / warp_size; }

}  // namespace tessar::block
