// The joint solver's arithmetic, on one float or on a vector of them.
//
// This file has no include guard and no includes. Include it after shrinkage.hpp and, in the same
// namespace, after complex_inl.hpp. It also needs `select_max`, `select_min`, `compute_sqrt`,
// `convert_bits_to_float`, which converts a float's bits as an integer, and its inverse
// `convert_float_to_bits`.

/// Returns the weighted mean of three adjacent powers. Each neighbor has weight `smoothing`.
TESSAR_INLINE Real smooth_power(Real before, Real center, Real after, float smoothing) {
  return multiply_add(before + after, splat(smoothing), center * splat(1 - 2 * smoothing));
}

/// Returns `scale` times Wiener's gain 1 / (1 + r), or if `Sparse` Breiman's garrote max(0, 1 - r),
/// where r = (threshold / power)^exponent. A float's bits are a piecewise linear logarithm, so r
/// costs one multiply-add. It is monotonic, and within 9% of the true power law.
template <bool Sparse>
TESSAR_INLINE Real compute_gain(Real power, const Shrinkage& rule, float scale) {
  constexpr float one = 127 * 0x1p23F;
  constexpr float huge = 187 * 0x1p23F;
  const Real octaves = convert_bits_to_float(splat(rule.threshold)) - convert_bits_to_float(power);
  const Real ratio = convert_float_to_bits(
      select_min(multiply_add(octaves, splat(rule.exponent), splat(one)), splat(huge)));
  if constexpr (Sparse) {
    return select_max(multiply_subtract(ratio, splat(scale), splat(scale)), splat(0.0F));
  } else {
    return splat(scale) / (splat(1.0F) + ratio);
  }
}

/// Sets `estimate` to `next`, and returns the extrapolated value from which the next step starts.
TESSAR_INLINE Complex apply_momentum(Complex& estimate, Complex next, float momentum) {
  const Complex change = next - estimate;
  estimate = next;
  return {multiply_add(change.re, splat(momentum), next.re),
          multiply_add(change.im, splat(momentum), next.im)};
}

/// Returns `sum` scaled to magnitude 1, or 1 if `sum` is zero.
TESSAR_INLINE Complex normalize_phasor(Complex sum) {
  const Complex biased{multiply_add(sum.re, splat(0x1p30F), splat(0x1p-60F)),
                       sum.im * splat(0x1p30F)};
  return biased * (splat(1.0F) / compute_sqrt(compute_power(biased)));
}
