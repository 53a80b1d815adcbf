// The operations of minimum-entropy autofocus.
#pragma once

#include <bit>
#include <cmath>
#include <numbers>

#include "kernels/radar/matrix_operations.hpp"

namespace tessar::radar {

/// Returns ln(`value`) within 2e-6 for `value` >= 1, by the series of 2 atanh for the mantissa.
TESSAR_INLINE float estimate_logarithm(float value) {
  const auto bits = std::bit_cast<std::int32_t>(value);
  const auto mantissa = std::bit_cast<float>((bits & 0x7FFFFF) | 0x3F800000);
  const float s = (mantissa - 1) / (mantissa + 1);
  const float q = s * s;
  return static_cast<float>((bits >> 23) - 127) * std::numbers::ln2_v<float> +
         s * (2 + q * (2.0F / 3 + q * (2.0F / 5 + q * (2.0F / 7 + q * (2.0F / 9)))));
}

/// Multiplies the pixel (`re`, `im`) by the entropy's derivative there, and returns its term of the
/// sharpness. `scale` is the reciprocal of the pixels' root mean square.
TESSAR_INLINE float apply_entropy_gradient(float& re, float& im, float scale) {
  const float x = re * scale;
  const float y = im * scale;
  // Adding the mean to each power keeps the derivative finite and reduces clutter's weight.
  const float level = 1 + x * x + y * y;
  const float slope = estimate_logarithm(level);
  re *= slope;
  im *= slope;
  return level * slope;
}

/// Returns `sum` scaled to unit magnitude, or 1 if it is zero.
TESSAR_INLINE Complex normalize_sum(ComplexSum sum) {
  const double magnitude = std::hypot(sum.re, sum.im);
  if (magnitude == 0) return {1, 0};
  return {static_cast<float>(sum.re / magnitude), static_cast<float>(sum.im / magnitude)};
}

/// Applies `apply_entropy_gradient` to an image, and sums its sharpness.
struct WeighPixels {
  using Result = double;
  Cells<Complex> image;
  float scale = 1;

  TESSAR_INLINE void accumulate(Result& sharpness, Index row, Index column) const {
    Complex pixel = image(row, column);
    sharpness += apply_entropy_gradient(pixel.re, pixel.im, scale);
    image(row, column) = pixel;
  }
};

/// Computes each burst's phase factor: the direction of the sum of conj(`cells`) `weighted` over
/// its column. It runs on one row.
struct MatchPhases {
  Complex* factors = nullptr;
  Cells<const Complex> cells;
  Cells<const Complex> weighted;
  Index row_count = 0;

  TESSAR_INLINE void apply(Index /*row*/, Index burst) const {
    ComplexSum sum;
    TESSAR_UNROLL_LOADS
    for (Index row = 0; row < row_count; ++row) {
      sum = sum + widen_complex(multiply_conjugate(cells(row, burst), weighted(row, burst)));
    }
    factors[burst] = normalize_sum(sum);
  }
};

/// Advances each phase of `current` by `momentum` times its change from `previous`. It runs on one
/// row.
struct ExtrapolatePhases {
  Complex* target = nullptr;
  const Complex* current = nullptr;
  const Complex* previous = nullptr;
  float momentum = 0;

  TESSAR_INLINE void apply(Index /*row*/, Index burst) const {
    const Complex change = multiply_conjugate(previous[burst], current[burst]);
    const float angle = momentum * std::atan2(change.im, change.re);
    target[burst] = current[burst] * Complex{std::cos(angle), std::sin(angle)};
  }
};

/// Sums conj(burst) times the nearest earlier nonzero burst, for each nonzero burst of `profiles`.
struct CorrelateBursts {
  using Result = ComplexSum;
  Cells<const Complex> profiles;
  const NonzeroFlag* nonzero = nullptr;

  TESSAR_INLINE void accumulate(Result& sum, Index row, Index column) const {
    if (nonzero[row].value == 0) return;
    Index previous = row - 1;
    while (previous >= 0 && nonzero[previous].value == 0) --previous;
    if (previous < 0) return;
    const Complex cell = profiles(row, column);
    sum = sum + multiply_sums({cell.re, -cell.im}, widen_complex(profiles(previous, column)));
  }
};

/// Computes the factors that match each burst's phase to the previous one's, from the `products` of
/// `CorrelateBursts`. It runs on one cell.
struct ChainPhases {
  Complex* factors = nullptr;
  const ComplexSum* products = nullptr;
  const NonzeroFlag* nonzero = nullptr;
  Index burst_count = 0;

  TESSAR_INLINE void apply(Index /*row*/, Index /*column*/) const {
    Complex previous{1, 0};
    for (Index burst = 0; burst < burst_count; ++burst) {
      factors[burst] = normalize_sum(multiply_sums(widen_complex(previous), products[burst]));
      if (nonzero[burst].value != 0) previous = factors[burst];
    }
  }
};

/// Sums the phase steps between adjacent nonzero bursts. It runs on one row.
struct SumPhaseSteps {
  struct Result {
    ComplexSum drift;    ///< The steps of the corrections.
    ComplexSum doppler;  ///< The steps of the corrected echo, weighted by its power.
    double pair_count = 0;

    TESSAR_INLINE Result operator+(const Result& other) const {
      return {drift + other.drift, doppler + other.doppler, pair_count + other.pair_count};
    }
  };
  const Complex* factors = nullptr;
  const ComplexSum* products = nullptr;  ///< From `CorrelateBursts`.
  const NonzeroFlag* nonzero = nullptr;

  TESSAR_INLINE void accumulate(Result& sums, Index /*row*/, Index burst) const {
    const ComplexSum product = products[burst];
    if ((product.re == 0 && product.im == 0) || nonzero[burst - 1].value == 0) return;
    const ComplexSum step = widen_complex(multiply_conjugate(factors[burst - 1], factors[burst]));
    sums = sums + Result{step, multiply_sums({product.re, -product.im}, step), 1};
  }
};

}  // namespace tessar::radar
