// Instantiates the shared complex arithmetic for cooperative kernels, with one float per thread.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>

#include "kernels/block.hpp"

namespace tessar::block {

using Real = float;
TESSAR_INLINE Real splat(float value) { return value; }
TESSAR_INLINE Real multiply_add(Real a, Real b, Real c) { return c + a * b; }
TESSAR_INLINE Real multiply_subtract(Real a, Real b, Real c) { return c - a * b; }

#include "kernels/math/complex_inl.hpp"
// The butterflies need `Complex`, so this include must come second.
#include "kernels/math/butterfly_inl.hpp"

TESSAR_DEVICE Complex shuffle_xor(Complex value, int lanes) {
  return {shuffle_xor(value.re, lanes), shuffle_xor(value.im, lanes)};
}

/// Returns exp(j pi numerator / denominator).
TESSAR_DEVICE Complex compute_phasor(int numerator, int denominator) {
  Complex phasor{};
  compute_sin_cos_pi(static_cast<float>(numerator) / static_cast<float>(denominator), phasor.im,
                     phasor.re);
  return phasor;
}

}  // namespace tessar::block
