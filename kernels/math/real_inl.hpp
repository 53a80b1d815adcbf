// The real-number overloads of complex_inl.hpp, so that one solver serves both kinds of number. It
// is included in the same way.

TESSAR_INLINE Real compute_power(Real a) { return a * a; }
TESSAR_INLINE Real add_product(Real sum, Real a, Real b) { return multiply_add(a, b, sum); }
TESSAR_INLINE Real add_conjugate_product(Real sum, Real a, Real b) {
  return multiply_add(a, b, sum);
}

/// Performs one Gram-Schmidt step on real numbers; see `project_out` in complex_inl.hpp.
TESSAR_INLINE Real project_out(Real product, Real inverse_squared_length, Real& squared_length) {
  squared_length =
      multiply_subtract(compute_power(product), inverse_squared_length, squared_length);
  return product * (splat(0.0F) - inverse_squared_length);
}
