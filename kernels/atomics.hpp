// Atomic operations on a GPU's global or shared memory. The tests' emulator runs one thread at a
// time, so under a host compiler they are plain operations.
#pragma once

#include "kernels/portable.hpp"

namespace tessar::block {

/// Adds `term` to `*sum`, and returns the previous value.
template <class T>
TESSAR_DEVICE T add_atomically(T* sum, T term) {
#ifdef __CUDACC__
  return atomicAdd(sum, term);
#else
  const T previous = *sum;
  *sum += term;
  return previous;
#endif
}

/// Lowers `*target` to `value` if that is smaller, and returns the previous value.
template <class T>
TESSAR_DEVICE T min_atomically(T* target, T value) {
#ifdef __CUDACC__
  return atomicMin(target, value);
#else
  const T previous = *target;
  *target = value < previous ? value : previous;
  return previous;
#endif
}

}  // namespace tessar::block
