// The float32 steps from a pixel's offset to its range and phase, on one float or on a vector.
//
// This file has no include guard and no includes. A back end includes it inside its own namespace,
// after kernels/math/complex_inl.hpp and definitions of `compute_square_root(value)` and
// `negate_if_odd(value, bits)`, which tests the lowest bit of the float `bits`.

/// Adding this to a float below 2^22 rounds it to an integer, which the sum's low bits hold.
inline constexpr float rounding_offset = 12582912.0F;

/// A pixel's offset from the centre of its cell in metres, and the square of its length.
struct PixelOffset {
  Real x;
  Real y;
  Real z;
  Real squared_length;
};

/// The unit vector from an antenna to the centre of a cell, and half the inverse of that distance.
struct CellDirection {
  Real x;
  Real y;
  Real z;
  Real half_inverse_range;
};

/// Returns (r^2 - R^2) / 2R, where r is the range of the pixel and R that of the cell's centre.
/// The smallest terms are added first, which gives the smallest rounding error.
template <bool IsFlat>
TESSAR_INLINE Real compute_linear_range(const PixelOffset& pixel, const CellDirection& direction) {
  const Real curvature = direction.half_inverse_range * pixel.squared_length;
  const Real sum = IsFlat ? curvature : multiply_add(direction.z, pixel.z, curvature);
  return multiply_add(direction.x, pixel.x, multiply_add(direction.y, pixel.y, sum));
}

/// Returns r - R by a series of the third order, whose error is below 5 radius^4 / 8 R^3.
template <bool IsFlat>
TESSAR_INLINE Real compute_series_range(const PixelOffset& pixel, const CellDirection& direction) {
  const Real linear = compute_linear_range<IsFlat>(pixel, direction);
  const Real half = direction.half_inverse_range;
  const Real factor = multiply_subtract(half * (half + half), linear, half);
  return multiply_subtract(linear * linear, factor, linear);
}

/// Returns r - R at any range, without cancellation.
template <bool IsFlat>
TESSAR_INLINE Real compute_exact_range(const PixelOffset& pixel, const CellDirection& direction) {
  const Real inverse_range = direction.half_inverse_range + direction.half_inverse_range;
  const Real x = multiply_add(pixel.x, inverse_range, direction.x);
  const Real y = multiply_add(pixel.y, inverse_range, direction.y);
  const Real z = IsFlat ? direction.z : multiply_add(pixel.z, inverse_range, direction.z);
  const Real ratio = compute_square_root(multiply_add(x, x, multiply_add(y, y, z * z)));
  return compute_linear_range<IsFlat>(pixel, direction) /
         multiply_add(ratio, splat(0.5F), splat(0.5F));
}

/// Returns exp(2 pi j `cycles`) within 7e-6. `cycles` must be below 2^21 in magnitude.
TESSAR_INLINE Complex compute_carrier(Real cycles) {
  // This rounds to half cycles, each of which negates the result.
  const Real rounded = cycles + splat(rounding_offset / 2);
  const Real x = cycles - (rounded - splat(rounding_offset / 2));
  const Real square = x * x;
  Real cosine = multiply_add(splat(-78.2100328F), square, splat(64.6599696F));
  Real sine = multiply_add(splat(-70.989933F), square, splat(81.3403861F));
  cosine = multiply_add(cosine, square, splat(-19.7357387F));
  sine = multiply_add(sine, square, splat(-41.3371304F));
  cosine = multiply_add(cosine, square, splat(0.999993249F));
  sine = multiply_add(sine, square, splat(6.28316395F));
  return {negate_if_odd(cosine, rounded), sine * negate_if_odd(x, rounded)};
}

/// Returns `sum` + `value` * `weight`.
TESSAR_INLINE Complex add_weighted(Complex sum, Complex value, Real weight) {
  return {multiply_add(value.re, weight, sum.re), multiply_add(value.im, weight, sum.im)};
}

/// Returns the coefficients of the polynomial that stands for a profile between the middle two of
/// the six `bins`. The taps are symmetric, so even terms need only sums, and odd terms differences.
template <int Degree>
TESSAR_INLINE std::array<Complex, Degree + 1> compute_table_entry(
    const projection::Model& model, const std::array<Complex, projection::range_tap_count>& bins) {
  const std::array<std::array<Complex, 3>, 2> pairs{
      {{bins[0] + bins[5], bins[1] + bins[4], bins[2] + bins[3]},
       {bins[0] - bins[5], bins[1] - bins[4], bins[2] - bins[3]}}};
  std::array<Complex, Degree + 1> entry{};
  TESSAR_UNROLL
  for (int term = 0; term <= Degree; ++term) {
    const auto& [outer, middle, inner] = pairs[term % 2];
    const projection::RangeTaps& taps = model.table_taps[term];
    entry[term] = add_weighted(add_weighted(outer * splat(taps[0]), middle, splat(taps[1])), inner,
                               splat(taps[2]));
  }
  return entry;
}

/// Returns the polynomial whose coefficients are `load_term(0)` to `load_term(Degree)`, at
/// `offset`.
template <int Degree, class LoadTerm>
TESSAR_INLINE Complex evaluate_table_entry(const LoadTerm& load_term, Real offset) {
  Complex value = load_term(Degree);
  TESSAR_UNROLL
  for (int term = Degree - 1; term >= 0; --term) {
    value = add_weighted(load_term(term), value, offset);
  }
  return value;
}
