// The arguments of an OMP kernel, and the allocator of its shared memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/math/block_complex.hpp"
#include "kernels/omp/omp_rules.hpp"

namespace tessar::block {

inline constexpr int max_block_threads = 512;
inline constexpr int max_warps = max_block_threads / warp_size;

/// The unit of one 16-byte load.
struct alignas(16) ComplexPair {
  Complex first;
  Complex second;
};

/// The sizes that determine an OMP kernel's use of shared and global memory.
struct OmpMemory {
  int rows = 0;           ///< The maximum number of atoms in a problem.
  int shared_strips = 0;  ///< The strips of a `TiledFactor` in shared memory; the rest are global.
};

/// The arguments of a `BlockOmp` kernel. All pointers are to device memory.
struct OmpArguments {
  const Complex* samples = nullptr;  ///< A row per signal, for `FourierCorrelations`.
  Complex* correlations = nullptr;   ///< A row per signal, which `GramCorrelations` overwrites.
  const int* problems = nullptr;     ///< The indices of the signals to solve.
  const int* problem_count = nullptr;
  DictionaryView dictionary;
  const Complex* gram = nullptr;
  OmpLimits limits;
  OmpMemory memory;
  ComplexPair* spill = nullptr;  ///< Global memory for the factor: `count_spilled_pairs` per block.
  SolutionLayout layout;
  Complex* solution = nullptr;  ///< Must be zeroed before the launch.
  /// Must be zeroed. Set for each row of `solution` that receives an atom.
  int* nonzero_rows = nullptr;
  OmpOutcome* outcomes = nullptr;
};

/// Allocates shared memory, aligned for 16-byte loads. A class lists its arrays once, in a
/// `SharedArrays` struct built from an arena. On the host the same struct only counts their bytes.
class SharedArena {
 public:
  SharedArena() = default;
  TESSAR_INLINE explicit SharedArena(std::byte* start) : start_(start) {}

  template <class T>
  TESSAR_INLINE T* allocate_array(int count) {
    const unsigned offset = used_;
    used_ += (count * static_cast<unsigned>(sizeof(T)) + 15U) & ~15U;
#ifndef __CUDA_ARCH__
    if (start_ == nullptr) return nullptr;
#endif
    return reinterpret_cast<T*>(start_ + offset);
  }

  [[nodiscard]] std::size_t get_used_bytes() const { return used_; }

 private:
  std::byte* start_ = nullptr;
  unsigned used_ = 0;
};

}  // namespace tessar::block
