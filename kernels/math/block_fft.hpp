// A block-wide FFT for convolutions. Each stage's butterflies and twiddles live in registers, and
// stages exchange through shared memory. The spectrum stays digit-reversed, so nothing is permuted.
#pragma once

#include <array>

#include "kernels/math/block_complex.hpp"

namespace tessar::block {

/// Maps `index` to a shared-memory layout with one padding cell per 16, to avoid bank conflicts.
TESSAR_INLINE constexpr unsigned pad_index(unsigned index) { return index + index / 16; }

/// One stage of a `Length`-point FFT on `Threads` threads. It splits each sub-transform of `Span`
/// cells into `Radix` parts.
template <int Length, int Threads, int Span, int Radix>
class FftStage {
 public:
  static constexpr int radix = Radix;
  static constexpr int stride = Span / Radix;
  static constexpr int rounds = Length / Radix / Threads;
  static constexpr int cells = rounds * Radix;  ///< Per thread.
  using Cells = std::array<Complex, cells>;
  static_assert(Threads % warp_size == 0 && rounds > 0 && (stride == 1 || stride % 8 == 0));

  TESSAR_DEVICE FftStage() {
    if constexpr (stride > 1) {
      TESSAR_UNROLL
      for (int set = 0; set < twiddle_sets; ++set) {
        TESSAR_UNROLL
        for (int leg = 1; leg < Radix; ++leg) {
          const int offset = static_cast<int>(get_butterfly(set) % stride);
          twiddles_[set][leg - 1] = compute_phasor(-2 * offset * leg, Span);
        }
      }
    }
  }

  /// Returns whether this thread has cells. A block's other threads only take part in the barriers.
  TESSAR_DEVICE static bool is_active() { return get_thread_index() < Threads; }

  /// Returns the position in the transform of this thread's cell number `cell`.
  TESSAR_DEVICE static int get_position(int cell) {
    return static_cast<int>(get_first_position(cell / Radix)) + cell % Radix * stride;
  }

  /// Reads this thread's cells from the shared-memory buffer `exchange` into `x`.
  TESSAR_DEVICE static void load_cells(const Complex* exchange, Cells& x) {
    TESSAR_UNROLL
    for (int cell = 0; cell < cells; ++cell) x[cell] = exchange[get_shared_index(cell)];
  }

  /// Writes this thread's cells `x` to the shared-memory buffer `exchange`.
  TESSAR_DEVICE static void store_cells(const Cells& x, Complex* exchange) {
    TESSAR_UNROLL
    for (int cell = 0; cell < cells; ++cell) exchange[get_shared_index(cell)] = x[cell];
  }

  /// Runs this stage's small DFTs and twiddle multiplications on the thread's cells `x`.
  template <bool Inverse>
  TESSAR_DEVICE void apply_butterflies(Cells& x) const {
    TESSAR_UNROLL
    for (int round = 0; round < rounds; ++round) {
      const auto& twiddles = twiddles_[round % twiddle_sets];
      std::array<Complex, Radix> legs{};
      TESSAR_UNROLL
      for (int leg = 0; leg < Radix; ++leg) {
        legs[leg] = x[round * Radix + leg];
        if (Inverse && stride > 1 && leg > 0) {
          legs[leg] = multiply_conjugate(twiddles[leg - 1], legs[leg]);
        }
      }
      compute_dft<Inverse>(legs);
      TESSAR_UNROLL
      for (int leg = 0; leg < Radix; ++leg) {
        if (!Inverse && stride > 1 && leg > 0) legs[leg] = twiddles[leg - 1] * legs[leg];
        x[round * Radix + leg] = legs[leg];
      }
    }
  }

 private:
  static constexpr int twiddle_sets = stride > Threads ? stride / Threads : 1;

  /// Returns the index of the butterfly that this thread computes in `round`.
  TESSAR_DEVICE static unsigned get_butterfly(int round) {
    auto index = static_cast<unsigned>(get_thread_index());
    if constexpr (stride == 8 && Radix == 8) {
      // Swapping bits 3 and 4 gives each half warp two runs that lie on opposite banks.
      index = (index & ~24U) | ((index & 8U) << 1U) | ((index & 16U) >> 1U);
    }
    return index + round * Threads;
  }

  /// Returns the position in the transform of the first input of this thread's butterfly in
  /// `round`.
  TESSAR_DEVICE static unsigned get_first_position(int round) {
    return get_butterfly(round) / stride * Span + get_butterfly(round) % stride;
  }

  /// Returns the padded shared-memory index of this thread's cell number `cell`.
  TESSAR_DEVICE static unsigned get_shared_index(int cell) {
    return pad_index(get_first_position(cell / Radix)) + pad_index(cell % Radix * stride);
  }

  std::array<std::array<Complex, Radix - 1>, twiddle_sets> twiddles_{};
};

/// The chain of `FftStage`s, one per radix, that transforms sub-arrays of `Span` cells. All threads
/// of the block must call `transform_forward` and `transform_inverse`.
template <int Length, int Threads, int Span, int... Radices>
class FftStages;

template <int Length, int Threads, int Span, int Radix>
class FftStages<Length, Threads, Span, Radix> {
 public:
  using First = FftStage<Length, Threads, Span, Radix>;
  using Last = First;

  TESSAR_DEVICE void transform_forward(First::Cells& x, Complex* /*exchange*/,
                                       Last::Cells& spectrum) const {
    if (First::is_active()) stage_.template apply_butterflies<false>(x);
    spectrum = x;
  }

  TESSAR_DEVICE void transform_inverse(Last::Cells& spectrum, Complex* /*exchange*/,
                                       First::Cells& x) const {
    x = spectrum;
    if (First::is_active()) stage_.template apply_butterflies<true>(x);
  }

 private:
  First stage_;
};

template <int Length, int Threads, int Span, int Radix, int Next, int... Rest>
class FftStages<Length, Threads, Span, Radix, Next, Rest...> {
  using Inner = FftStages<Length, Threads, Span / Radix, Next, Rest...>;
  using Second = Inner::First;

 public:
  using First = FftStage<Length, Threads, Span, Radix>;
  using Last = Inner::Last;

  /// Transforms `x` into `spectrum`. No barrier is needed before the call: its first access to
  /// `exchange` is a write to this thread's cells.
  TESSAR_DEVICE void transform_forward(First::Cells& x, Complex* exchange,
                                       Last::Cells& spectrum) const {
    if (First::is_active()) {
      stage_.template apply_butterflies<false>(x);
      First::store_cells(x, exchange);
    }
    sync_stages();
    typename Second::Cells inner{};
    if (First::is_active()) Second::load_cells(exchange, inner);
    inner_.transform_forward(inner, exchange, spectrum);
  }

  /// Transforms `spectrum` into `x`. No barrier is needed after the call: its last access to
  /// `exchange` is a read of this thread's cells.
  TESSAR_DEVICE void transform_inverse(Last::Cells& spectrum, Complex* exchange,
                                       First::Cells& x) const {
    typename Second::Cells inner{};
    inner_.transform_inverse(spectrum, exchange, inner);
    if (First::is_active()) Second::store_cells(inner, exchange);
    sync_stages();
    if (!First::is_active()) return;
    First::load_cells(exchange, x);
    stage_.template apply_butterflies<true>(x);
  }

 private:
  /// Synchronizes the threads that exchange cells between this stage and the next.
  TESSAR_DEVICE static void sync_stages() {
    // With equal radices and short runs, a warp holds the same cells in both stages.
    if constexpr (Threads == warp_size || (Radix == Next && Span <= warp_size * Radix)) {
      sync_warp();
    } else {
      // A barrier of only the active threads would do, but racecheck reports hazards across one.
      sync_block();
    }
  }

  First stage_;
  Inner inner_;
};

/// A transform of as many points as the radices' product, for blocks of `Threads` threads or more.
template <int Threads, int... Radices>
struct BlockFft : FftStages<(Radices * ...), Threads, (Radices * ...), Radices...> {
  static constexpr int length = (Radices * ...);
  static constexpr int threads = Threads;
};

}  // namespace tessar::block
