// DFTs of any length, through FFTW.
#pragma once

#include <span>

#include "core/matrix_ops.hpp"

struct fftwf_plan_s;

namespace tessar::cpu {

enum class Direction : std::uint8_t {
  forward,  ///< Negative exponent, from scene to samples.
  inverse,  ///< Positive exponent, from samples to scene.
};

/// An unscaled DFT with its own buffers. Each thread needs its own; they share cached plans.
class Fft {
 public:
  Fft(Index length, Direction direction);

  /// Transforms `values`. The result is valid until the next call.
  std::span<const Sample> operator()(std::span<const Sample> values);

 private:
  ComplexMatrix input_;
  ComplexMatrix output_;
  fftwf_plan_s* plan_;
};

/// Transforms each row in place, on all threads. The inverse divides by the length.
void transform_rows(ComplexMatrix& matrix, Direction direction);

/// Returns `fftshift(ifft(samples))` along the columns, or along both axes.
ComplexMatrix compute_fourier_image(const ComplexMatrix& samples, Axes along);

/// The inverse of `compute_fourier_image`.
ComplexMatrix compute_fourier_samples(const ComplexMatrix& image, Axes along);

}  // namespace tessar::cpu
