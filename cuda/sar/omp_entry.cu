// Instantiates the kernels of an OMP pass.
#include "cuda/sar/entries.hpp"
#include "kernels/omp/block_fourier.hpp"
#include "kernels/omp/block_gram.hpp"
#include "kernels/omp/block_omp.hpp"
#include "kernels/omp/block_tiled_factor.hpp"
#include "kernels/omp/block_unrolled_factor.hpp"

namespace tessar::cuda {
namespace {

/// Instantiates the OMP kernel for these two policies, and returns it with its limits.
template <class Correlations, class Factor>
OmpVariant make_variant() {
  using Solver = block::BlockOmp<Correlations, Factor>;
  constexpr int max_threads = Solver::max_threads;
  // The resident block count limits each thread to 128 registers. The unrolled 1024-point kernel
  // needs more, and at 100 atoms an H100's shared memory holds only three of its blocks anyway.
  constexpr int resident_blocks = !Factor::spills && Correlations::transform_length == 1024
                                      ? 3
                                      : block::max_block_threads / max_threads;
  return {make_kernel<Solver, block::OmpArguments, max_threads, resident_blocks>(),
          Correlations::transform_length,
          Factor::max_rows,
          Solver::min_threads,
          max_threads,
          Factor::spills,
          Solver::get_shared_bytes,
          Factor::count_spilled_pairs};
}

/// Returns the OMP kernel that updates correlations by an FFT of `Radices` on `Threads` threads.
template <class Factor, int Threads, int... Radices>
OmpVariant make_fft_variant() {
  return make_variant<block::FourierCorrelations<block::BlockFft<Threads, Radices...>>, Factor>();
}

}  // namespace

// Radix 16 overflows the registers, so it is used only where a block has too few threads for
// radix 8.
const OmpVariant* find_omp_variant(std::size_t index) {
  using block::TiledFactor, block::UnrolledFactor;
  static const std::array variants{make_fft_variant<UnrolledFactor, 32, 4, 8, 8>(),
                                   make_fft_variant<TiledFactor, 32, 4, 8, 8>(),
                                   make_fft_variant<UnrolledFactor, 64, 8, 8, 8>(),
                                   make_fft_variant<TiledFactor, 64, 8, 8, 8>(),
                                   make_fft_variant<UnrolledFactor, 128, 2, 8, 8, 8>(),
                                   make_fft_variant<TiledFactor, 128, 2, 8, 8, 8>(),
                                   make_fft_variant<UnrolledFactor, 256, 4, 8, 8, 8>(),
                                   make_fft_variant<TiledFactor, 256, 4, 8, 8, 8>(),
                                   make_fft_variant<UnrolledFactor, 512, 8, 8, 8, 8>(),
                                   make_fft_variant<TiledFactor, 512, 8, 8, 8, 8>(),
                                   make_fft_variant<TiledFactor, 512, 16, 8, 8, 8>(),
                                   make_fft_variant<TiledFactor, 512, 16, 16, 8, 8>(),
                                   make_variant<block::GramCorrelations, TiledFactor>()};
  return index < variants.size() ? &variants[index] : nullptr;
}

}  // namespace tessar::cuda
