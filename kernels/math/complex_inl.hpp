// Complex arithmetic and the Cholesky steps of OMP, on one float or on a vector of them.
//
// This file has no include guard and no includes. A back end includes it inside its own namespace,
// after defining `Real`, `splat(float)`, `multiply_add(a, b, c)` = c + a b and
// `multiply_subtract(a, b, c)` = c - a b.

struct alignas(2 * sizeof(Real) < 64 ? 2 * sizeof(Real) : 64) Complex {
  Real re;
  Real im;
};

TESSAR_INLINE Complex splat(float re, float im) { return {splat(re), splat(im)}; }
TESSAR_INLINE Complex operator+(Complex a, Complex b) { return {a.re + b.re, a.im + b.im}; }
TESSAR_INLINE Complex operator-(Complex a, Complex b) { return {a.re - b.re, a.im - b.im}; }
TESSAR_INLINE Complex operator*(Complex a, Real b) { return {a.re * b, a.im * b}; }
/// Returns |a|^2.
TESSAR_INLINE Real compute_power(Complex a) { return multiply_add(a.re, a.re, a.im * a.im); }

TESSAR_INLINE Complex operator*(Complex a, Complex b) {
  return {multiply_subtract(a.im, b.im, a.re * b.re), multiply_add(a.im, b.re, a.re * b.im)};
}

/// Returns conj(a) b.
TESSAR_INLINE Complex multiply_conjugate(Complex a, Complex b) {
  return {multiply_add(a.im, b.im, a.re * b.re), multiply_subtract(a.im, b.re, a.re * b.im)};
}

/// Returns sum + a b.
TESSAR_INLINE Complex add_product(Complex sum, Complex a, Complex b) {
  return {multiply_subtract(a.im, b.im, multiply_add(a.re, b.re, sum.re)),
          multiply_add(a.im, b.re, multiply_add(a.re, b.im, sum.im))};
}

/// Returns sum - a b.
TESSAR_INLINE Complex subtract_product(Complex sum, Complex a, Complex b) {
  return {multiply_add(a.im, b.im, multiply_subtract(a.re, b.re, sum.re)),
          multiply_subtract(a.im, b.re, multiply_subtract(a.re, b.im, sum.im))};
}

/// Returns sum + conj(a) b.
TESSAR_INLINE Complex add_conjugate_product(Complex sum, Complex a, Complex b) {
  return {multiply_add(a.im, b.im, multiply_add(a.re, b.re, sum.re)),
          multiply_subtract(a.im, b.re, multiply_add(a.re, b.im, sum.im))};
}

// OMP keeps the inverse Cholesky factor of the chosen atoms' Gram matrix in its root-free form. Row
// i, with a 1 on the diagonal, combines atoms 0..i into a direction that is orthogonal to all
// earlier ones. Adding an atom then takes two triangular products and no solve:
//
//   product_i = conj(row_i) . overlaps       the atom's inner product with direction i
//   new row   = e_k + sum_i weight_i row_i   with weight_i = -product_i / |direction_i|^2

/// Performs one Gram-Schmidt step. `product` is a new atom's inner product with an earlier
/// direction. Subtracts the squared component along that direction from `squared_length`, and
/// returns the coefficient that cancels it, -`product` * `inverse_squared_length`.
TESSAR_INLINE Complex project_out(Complex product, Real inverse_squared_length,
                                  Real& squared_length) {
  squared_length =
      multiply_subtract(compute_power(product), inverse_squared_length, squared_length);
  return product * (splat(0.0F) - inverse_squared_length);
}
