// Correlations with a Fourier dictionary, held in registers and updated by a block-wide
// convolution with the Gram vector.
#pragma once

#include <array>
#include <cstdint>

#include "kernels/math/block_fft.hpp"
#include "kernels/omp/block_job.hpp"

namespace tessar::block {

/// The `BlockOmp` policy that keeps the residual's correlations in registers, and updates by FFT.
template <class Fft>
class FourierCorrelations {
  using Atoms = Fft::First;
  using Spectrum = Fft::Last;

 public:
  static constexpr int transform_length = Fft::length;
  static constexpr int threads = Fft::threads;

  /// The thread block's shared memory: the buffer through which FFT stages exchange cells.
  struct SharedArrays {
    Complex* exchange;
    TESSAR_INLINE SharedArrays(SharedArena& arena, const OmpMemory& /*memory*/)
        : exchange(arena.allocate_array<Complex>(pad_index(Fft::length))) {}
  };

  TESSAR_DEVICE FourierCorrelations(SharedArena& arena, const OmpArguments& job)
      : job_(job), exchange_(SharedArrays(arena, job.memory).exchange), size_(job.dictionary.size) {
    TESSAR_UNROLL
    for (int cell = 0; cell < Atoms::cells; ++cell) {
      const int atom = Atoms::get_position(cell);
      weights_[cell] = atom < size_ ? job.limits.compute_tie_weight(
                                          atom, compute_reciprocal(static_cast<float>(size_)))
                                    : 0;
    }
  }

  /// Returns the number of warps that hold correlations and search them for the strongest.
  TESSAR_DEVICE static int get_scan_warp_count() { return threads / warp_size; }

  /// Computes the spectrum of the first Gram column for the sampling mask with index `mask`, and
  /// the initial correlations of the samples at `offset` with all atoms.
  TESSAR_DEVICE void start_problem(std::int64_t offset, int mask) {
    const Complex* gram = job_.gram + job_.dictionary.get_gram_offset(mask, 0);
    const auto gram_spectrum = compute_spectrum([&](int position) {
      const int lag = find_lag(position, size_, Fft::length);
      return lag < 0 ? Complex{} : gram[lag];
    });
    // The Gram matrix is Hermitian, so this spectrum is real.
    TESSAR_UNROLL
    for (int cell = 0; cell < Spectrum::cells; ++cell) {
      gains_[cell] = gram_spectrum[cell].re / Fft::length;
    }
    correlate_samples(job_.samples + offset);
  }

  /// Calls `visit(atom, tie_weight, correlation)` for each atom of this thread. `tie_weight` breaks
  /// ties; see `OmpLimits::tie_lead`. Only the first `get_scan_warp_count()` warps may call it.
  template <class Visit>
  TESSAR_DEVICE void for_each(Visit visit) {
    TESSAR_UNROLL
    for (int cell = 0; cell < Atoms::cells; ++cell) {
      visit(Atoms::get_position(cell), weights_[cell], values_[cell]);
    }
  }

  /// Stores `entry`, the coefficient of `atom` in the new orthogonal direction.
  TESSAR_DEVICE void set_direction(int /*column*/, int atom, Complex entry) const {
    exchange_[pad_index(atom)] = entry;
  }

  /// Subtracts `step` times the new direction from the residual's correlations.
  TESSAR_DEVICE void update_residual(Complex step, int /*chosen*/) {
    typename Atoms::Cells change{};
    typename Spectrum::Cells spectrum{};
    if (Atoms::is_active()) Atoms::load_cells(exchange_, change);
    fft_.transform_forward(change, exchange_, spectrum);
    TESSAR_UNROLL
    for (int cell = 0; cell < Spectrum::cells; ++cell) {
      spectrum[cell] = spectrum[cell] * gains_[cell];
    }
    fft_.transform_inverse(spectrum, exchange_, change);
    if (!Atoms::is_active()) return;

    Atoms::store_cells({}, exchange_);
    TESSAR_UNROLL
    for (int cell = 0; cell < Atoms::cells; ++cell) {
      values_[cell] = subtract_product(values_[cell], step, change[cell]);
    }
  }

 private:
  /// Returns this thread's cells of the FFT of the sequence `get_value(position)`.
  template <class Value>
  [[nodiscard]] TESSAR_DEVICE Spectrum::Cells compute_spectrum(Value get_value) const {
    typename Atoms::Cells cells{};
    typename Spectrum::Cells spectrum{};
    if (Atoms::is_active()) {
      TESSAR_UNROLL
      for (int cell = 0; cell < Atoms::cells; ++cell) {
        cells[cell] = get_value(Atoms::get_position(cell));
      }
    }
    fft_.transform_forward(cells, exchange_, spectrum);
    sync_block();
    return spectrum;
  }

  /// Returns exp(j pi index^2 / size).
  [[nodiscard]] TESSAR_DEVICE Complex compute_chirp(int index) const {
    const int phase = index * index % (2 * size_);
    return compute_phasor(phase < size_ ? phase : phase - 2 * size_, size_);
  }

  /// Sets `values_` to the correlations of `samples` with all atoms: an inverse DFT, computed as a
  /// convolution to avoid cuFFT's start-up time. Bluestein, IEEE Trans. Audio Electroacoust. 18(4),
  /// 1970.
  TESSAR_DEVICE void correlate_samples(const Complex* samples) {
    const auto filter = compute_spectrum([&](int position) {
      const int distance = position < size_ ? position : Fft::length - position;
      return distance < size_ ? multiply_conjugate(compute_chirp(distance), {1.0F / Fft::length, 0})
                              : Complex{};
    });
    auto spectrum = compute_spectrum([&](int position) {
      return position < size_ ? samples[position] * compute_chirp(position) : Complex{};
    });
    TESSAR_UNROLL
    for (int cell = 0; cell < Spectrum::cells; ++cell) {
      spectrum[cell] = spectrum[cell] * filter[cell];
    }
    fft_.transform_inverse(spectrum, exchange_, values_);
    if (!Atoms::is_active()) return;
    for_each([&](int atom, float /*weight*/, Complex& value) {
      value = atom < size_ ? value * compute_chirp(atom) : Complex{};
    });
    Atoms::store_cells({}, exchange_);
  }

  const OmpArguments& job_;
  Complex* exchange_;  ///< Zero between convolutions, except for the direction's entries.
  int size_;
  Fft fft_;
  Atoms::Cells values_{};
  /// The tie weights. They are zero in the padding, so that it is never selected.
  std::array<float, Atoms::cells> weights_{};
  std::array<float, Spectrum::cells> gains_{};
};

}  // namespace tessar::block
