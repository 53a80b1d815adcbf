// The weighted mean of the cells around a position, on one number or on a vector of them.
//
// This file has no include guard and no includes. Include it after <array>, <numbers> and job.hpp,
// in a namespace that has `splat<Real>(double)`, `select_where(mask, a, b)`, `is_any_set(mask)` and
// `compute_abs`. A type `Taps` has the members `centre`, `column_fraction` and `row_fraction` of
// type `Taps::Real`, and `load_tap(row, column)`, which counts from `TapLocation::corner`.

/// Returns `value` where it is positive, and 0 elsewhere.
template <class Real>
TESSAR_DEVICE Real clamp_to_positive(Real value) {
  return select_where(splat<Real>(0) < value, value, splat<Real>(0));
}

/// Returns sinc(`distance`) sinc(`distance` / 3) for a distance from 0 to 3. The second factor is a
/// Taylor series, and the first follows from the sine of a triple angle.
template <class Real>
TESSAR_DEVICE Real compute_lanczos_weight(Real distance) {
  const Real angle = distance * splat<Real>(std::numbers::pi / 3);
  const Real square = angle * angle;
  Real sinc = splat<Real>(1);
  TESSAR_UNROLL
  for (int term = 13; term > 0; --term) {
    sinc = splat<Real>(1) - sinc * (square * splat<Real>(1.0 / (2 * term * (2 * term + 1))));
  }
  const Real sinc_square = sinc * sinc;
  return sinc_square * (splat<Real>(1) - splat<Real>(4.0 / 3) * square * sinc_square);
}

/// Returns the weight, up to a constant factor, of a tap at the non-negative `distance`.
template <class Real>
TESSAR_DEVICE Real compute_weight(resampling::Method method, Real distance) {
  using enum resampling::Method;
  if (method == lanczos) {
    return select_where(distance < splat<Real>(3), compute_lanczos_weight(distance),
                        splat<Real>(0));
  }
  const Real inner = clamp_to_positive(splat<Real>(1) - distance);
  if (method == bilinear) return inner;
  const Real outer = clamp_to_positive(splat<Real>(2) - distance);
  if (method == cubic_spline) return outer * outer * outer - splat<Real>(4) * inner * inner * inner;
  // Keys' cubic convolution with a = -0.5, as a sum of truncated powers.
  return outer * outer * (outer - splat<Real>(1)) +
         inner * inner * (splat<Real>(2) - splat<Real>(4) * inner);
}

/// Returns the weighted mean of the valid taps minus the centre cell. `missing` is set to 1 where a
/// tap is NoData. Summing deviations makes the mean of equal cells exact.
template <class Taps, class Real = typename Taps::Real>
TESSAR_DEVICE Real average_deviations(const resampling::Filter& filter, const Taps& taps,
                                      Real& missing) {
  const auto [method, column_radius, row_radius, column_scale, row_scale] = filter;
  constexpr int batch_size = 8;  // The number of column weights that are kept.
  Real sum = splat<Real>(0);
  Real weight_sum = splat<Real>(0);
  for (int first = 1 - column_radius; first <= column_radius; first += batch_size) {
    const int count = column_radius - first < batch_size ? column_radius - first + 1 : batch_size;
    std::array<Real, batch_size> column_weights{};
    for (int i = 0; i < count; ++i) {
      const Real distance = compute_abs(splat<Real>(first + i) - taps.column_fraction);
      column_weights[i] = compute_weight(method, distance * splat<Real>(column_scale));
    }
    for (int row = 1 - row_radius; row <= row_radius; ++row) {
      const Real distance = compute_abs(splat<Real>(row) - taps.row_fraction);
      const Real row_weight = compute_weight(method, distance * splat<Real>(row_scale));
      for (int i = 0; i < count; ++i) {
        const Real weight = row_weight * column_weights[i];
        const Real term = weight * (taps.load_tap(row, first + i) - taps.centre);
        const auto is_valid = term == term;  // NOLINT(misc-redundant-expression): false for NaN
        sum = sum + select_where(is_valid, term, splat<Real>(0));
        weight_sum = weight_sum + select_where(is_valid, weight, splat<Real>(0));
        missing = select_where(is_valid, missing, splat<Real>(1));
      }
    }
  }
  return sum / weight_sum;
}

/// Returns the interpolated value. As in gdalwarp, it is NaN where the centre cell is, other NoData
/// taps are left out, and a cubic filter of 4 x 4 taps becomes bilinear where one is missing.
template <class Taps, class Real = typename Taps::Real>
TESSAR_DEVICE Real interpolate_cell(const resampling::Filter& filter, const Taps& taps) {
  constexpr resampling::Filter bilinear{resampling::Method::bilinear, 1, 1};
  constexpr resampling::Filter cubic{resampling::Method::cubic, 2, 2};
  const auto is_finite = taps.centre * splat<Real>(0) == splat<Real>(0);
  if (!is_any_set(is_finite)) return taps.centre;
  Real missing = splat<Real>(0);
  Real deviation = splat<Real>(0);
  // The constant filters let the compiler unroll the loops.
  if (filter == bilinear) {
    deviation = average_deviations(bilinear, taps, missing);
  } else if (filter == cubic) {
    deviation = average_deviations(cubic, taps, missing);
    if (const auto is_incomplete = splat<Real>(0) < missing; is_any_set(is_incomplete)) {
      deviation =
          select_where(is_incomplete, average_deviations(bilinear, taps, missing), deviation);
    }
  } else {
    deviation = average_deviations(filter, taps, missing);
  }
  return select_where(is_finite, taps.centre + deviation, taps.centre);
}
