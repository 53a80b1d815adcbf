// Small unscaled DFTs in registers, in natural order. `Inverse` selects the positive exponent.
//
// No include guard and no includes: include it after <array> and, in the same namespace, after
// complex_inl.hpp.

/// Sets `plus` to a - j b and `minus` to a + j b, or the reverse if `Inverse`.
template <bool Inverse>
TESSAR_INLINE void add_rotated_90(Complex a, Complex b, Complex& plus, Complex& minus) {
  (Inverse ? minus : plus) = Complex{a.re + b.im, a.im - b.re};
  (Inverse ? plus : minus) = Complex{a.re - b.im, a.im + b.re};
}

/// Sets `plus` to a + w b and `minus` to a - w b, where w is a rotation by `sixteenths` of 2 pi.
template <bool Inverse>
TESSAR_INLINE void add_rotated(Complex a, Complex b, int sixteenths, Complex& plus,
                               Complex& minus) {
  if (sixteenths == 0) {
    plus = a + b;
    minus = a - b;
  } else if (sixteenths == 4) {
    add_rotated_90<Inverse>(a, b, plus, minus);
  } else {
    // With the cosine factored out of w this takes six fused operations instead of eight.
    const int acute = sixteenths < 4 ? sixteenths : 8 - sixteenths;
    const float sign = sixteenths < 4 ? 1.0F : -1.0F;
    const std::array<float, 4> cosines{1.0F, 0.92387953F, 0.70710678F, 0.38268343F};
    const std::array<float, 4> tangents{0.0F, 0.41421356F, 1.0F, 2.41421356F};
    const Real cosine = splat(sign * cosines[acute]);
    const Real tangent = splat((Inverse ? sign : -sign) * tangents[acute]);
    const Complex rotated{multiply_subtract(tangent, b.im, b.re),
                          multiply_add(tangent, b.re, b.im)};
    plus = {multiply_add(cosine, rotated.re, a.re), multiply_add(cosine, rotated.im, a.im)};
    minus = {multiply_subtract(cosine, rotated.re, a.re),
             multiply_subtract(cosine, rotated.im, a.im)};
  }
}

template <bool Inverse>
TESSAR_INLINE void compute_dft3(std::array<Complex, 3>& x) {
  const Complex sum = x[1] + x[2];
  const Complex centre = x[0] - sum * splat(0.5F);
  const Complex side = (x[1] - x[2]) * splat(0.86602540F);
  x[0] = x[0] + sum;
  add_rotated_90<Inverse>(centre, side, x[1], x[2]);
}

template <bool Inverse>
TESSAR_INLINE void compute_dft5(std::array<Complex, 5>& x) {
  const Real cos1 = splat(0.30901699F);
  const Real cos2 = splat(-0.80901699F);
  const Real sin1 = splat(0.95105652F);
  const Real sin2 = splat(0.58778525F);
  const Complex first = x[0];
  const Complex sum1 = x[1] + x[4];
  const Complex sum2 = x[2] + x[3];
  const Complex difference1 = x[1] - x[4];
  const Complex difference2 = x[2] - x[3];
  x[0] = first + sum1 + sum2;
  add_rotated_90<Inverse>(first + sum1 * cos1 + sum2 * cos2,
                          difference1 * sin1 + difference2 * sin2, x[1], x[4]);
  add_rotated_90<Inverse>(first + sum1 * cos2 + sum2 * cos1,
                          difference1 * sin2 - difference2 * sin1, x[2], x[3]);
}

/// Transforms `x` in place. `Radix` is 3, 5 or a power of two up to 16.
template <bool Inverse, std::size_t Radix>
TESSAR_INLINE void compute_dft(std::array<Complex, Radix>& x) {
  if constexpr (Radix == 3) {
    compute_dft3<Inverse>(x);
  } else if constexpr (Radix == 5) {
    compute_dft5<Inverse>(x);
  } else if constexpr (Radix > 1) {
    constexpr int half = Radix / 2;
    std::array<Complex, half> even{};
    std::array<Complex, half> odd{};
    TESSAR_UNROLL
    for (int i = 0; i < half; ++i) {
      even[i] = x[2 * i];
      odd[i] = x[2 * i + 1];
    }
    compute_dft<Inverse>(even);
    compute_dft<Inverse>(odd);
    TESSAR_UNROLL
    for (int i = 0; i < half; ++i) {
      add_rotated<Inverse>(even[i], odd[i], i * 8 / half, x[i], x[i + half]);
    }
  }
}
