// The scalar function of each cell op in `table.hpp`.
//
// NVRTC compiles this text, so it includes nothing; a host file includes <cmath> first. A
// floating-point cell is NoData when it is NaN. An integer's validity is a separate cell, so every
// function must tolerate any operands: integers wrap, and the expression compiler selects types
// that do not overflow.

#ifdef __CUDACC_RTC__
#define TESSAR_CELL __device__ __forceinline__
#define TESSAR_MATH(name) ::name
#define TESSAR_NAN __int_as_float(0x7fc00000)
#define TESSAR_INFINITY __int_as_float(0x7f800000)
#else
#define TESSAR_CELL inline __attribute__((always_inline))
#define TESSAR_MATH(name) std::name
#define TESSAR_NAN __builtin_nanf("")
#define TESSAR_INFINITY __builtin_inff()
#endif

// NOLINTBEGIN(misc-redundant-expression): a cell differs from itself if it is NaN

/// A boolean cell, 0 or 1.
using Flag = unsigned char;

template <class T>
constexpr bool is_floating_point = static_cast<T>(0.5) != 0;

/// Maps a signed integer type to its unsigned type, whose arithmetic wraps around.
template <class T>
struct Wrapping {
  using Type = T;
};
template <>
struct Wrapping<int> {
  using Type = unsigned;
};
template <>
struct Wrapping<long long> {
  using Type = unsigned long long;
};

template <class T>
TESSAR_CELL Wrapping<T>::Type to_wrapping(T a) {
  return static_cast<Wrapping<T>::Type>(a);
}

template <class T>
TESSAR_CELL bool is_negative(T a) {
  return a != T(0) && a <= T(0);
}

/// Converts `a`. A float must be within the range of an integer `To` wherever the result is used.
template <class To, class From>
TESSAR_CELL To cast(From a) {
  return static_cast<To>(a);  // NOLINT(bugprone-signed-char-misuse): these are numbers
}

// Arithmetic.

template <class T>
TESSAR_CELL T negate(T a) {
  return static_cast<T>(-to_wrapping(a));
}

template <class T>
TESSAR_CELL T abs(T a) {
  if constexpr (is_floating_point<T>) return TESSAR_MATH(fabs)(a);
  return is_negative(a) ? negate(a) : a;
}

template <class T>
TESSAR_CELL T sign(T a) {
  return a > T(0) ? T(1) : is_negative(a) ? T(-1) : a;
}

template <class T>
TESSAR_CELL T add(T a, T b) {
  return static_cast<T>(to_wrapping(a) + to_wrapping(b));
}

template <class T>
TESSAR_CELL T subtract(T a, T b) {
  return static_cast<T>(to_wrapping(a) - to_wrapping(b));
}

template <class T>
TESSAR_CELL T multiply(T a, T b) {
  return static_cast<T>(to_wrapping(a) * to_wrapping(b));
}

template <class T>
TESSAR_CELL T divide(T a, T b) {
  const T quotient = a / b;
  return b == T(0) ? T(TESSAR_NAN) : quotient;
}

template <class T>
TESSAR_CELL T floor_divide(T a, T b) {
  if constexpr (is_floating_point<T>) {
    // The division may have rounded up to an integer, as 1 / 0.1 does.
    const T quotient = TESSAR_MATH(floor)(divide(a, b));
    return TESSAR_MATH(fma)(-quotient, b, a) * sign(b) < T(0) ? quotient - T(1) : quotient;
  } else if constexpr (sizeof(T) == 4) {
    // Vector units have no integer division, and a double is accurate enough for 32 bits.
    const double quotient = TESSAR_MATH(floor)(static_cast<double>(a) / (b + T(b == 0)));
    return static_cast<T>(quotient < 0x1p31 ? quotient : -0x1p31);
  } else {
    if (b == 0) return 0;
    if (is_negative(b) && b == T(-1)) return negate(a);
    return a / b - T(a % b != 0 && is_negative(a) != is_negative(b));
  }
}

/// Returns the remainder of `floor_divide(a, b)`, which has the sign of `b`.
template <class T>
TESSAR_CELL T modulo(T a, T b) {
  return subtract(a, multiply(floor_divide(a, b), b));
}

template <class T>
TESSAR_CELL T pow(T base, T exponent) {
  if constexpr (is_floating_point<T>) {
    return TESSAR_MATH(pow)(base, exponent);
  } else {
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = multiply(base, base)) {
      if (exponent % 2 != 0) result = multiply(result, base);
    }
    return result;
  }
}

/// Returns the smaller of `a` and `b`, or NaN if either is NaN.
template <class T>
TESSAR_CELL T minimum(T a, T b) {
  return ((a < b) | (a != a)) ? a : b;
}

template <class T>
TESSAR_CELL T maximum(T a, T b) {
  return ((a > b) | (a != a)) ? a : b;
}

/// Returns sqrt(a^2 + b^2), scaling or widening so that the squares neither overflow nor underflow.
template <class T>
TESSAR_CELL T hypot(T a, T b) {
  if constexpr (sizeof(T) == 4) {
    const double x = a;
    const double y = b;
    return static_cast<T>(TESSAR_MATH(sqrt)(x * x + y * y));
  } else {
    const T magnitude = abs(a) + abs(b);
    const T scale = magnitude > T(1e150) ? T(0x1p-600) : magnitude < T(1e-150) ? T(0x1p600) : T(1);
    return TESSAR_MATH(sqrt)((a * scale) * (a * scale) + (b * scale) * (b * scale)) / scale;
  }
}

// Functions of the math library.

#define TESSAR_UNARY(name, function) \
  template <class T>                 \
  TESSAR_CELL T name(T a) {          \
    return TESSAR_MATH(function)(a); \
  }

TESSAR_UNARY(ceil, ceil)
TESSAR_UNARY(floor, floor)
TESSAR_UNARY(round, rint)
TESSAR_UNARY(trunc, trunc)
TESSAR_UNARY(sqrt, sqrt)
TESSAR_UNARY(exp, exp)
TESSAR_UNARY(expm1, expm1)
TESSAR_UNARY(log, log)
TESSAR_UNARY(log1p, log1p)
TESSAR_UNARY(log2, log2)
TESSAR_UNARY(log10, log10)
TESSAR_UNARY(sin, sin)
TESSAR_UNARY(cos, cos)
TESSAR_UNARY(tan, tan)
TESSAR_UNARY(asin, asin)
TESSAR_UNARY(acos, acos)
TESSAR_UNARY(atan, atan)
TESSAR_UNARY(sinh, sinh)
TESSAR_UNARY(cosh, cosh)
TESSAR_UNARY(tanh, tanh)

#undef TESSAR_UNARY

template <class T>
TESSAR_CELL T exp10(T a) {
  return pow(T(10), a);
}

/// Rounds halves away from zero, as GDAL does when it stores integers.
template <class T>
TESSAR_CELL T round_away(T a) {
  constexpr T below_half = sizeof(T) == 4 ? T(0.5 - 0x1p-25) : T(0.5 - 0x1p-54);
  return trunc(a + TESSAR_MATH(copysign)(below_half, a));
}

template <class T>
TESSAR_CELL T atan2(T y, T x) {
  return TESSAR_MATH(atan2)(y, x);
}

/// Returns the floating-point remainder of `a / b`, which has the sign of `a`.
template <class T>
TESSAR_CELL T fmod(T a, T b) {
  return TESSAR_MATH(fmod)(a, b);
}

// Bitwise operations.

template <class T>
TESSAR_CELL T bit_and(T a, T b) {
  return static_cast<T>(a & b);
}

template <class T>
TESSAR_CELL T bit_or(T a, T b) {
  return static_cast<T>(a | b);
}

template <class T>
TESSAR_CELL T bit_xor(T a, T b) {
  return static_cast<T>(a ^ b);
}

template <class T>
TESSAR_CELL T shift_right(T a, T bits) {
  constexpr T last = 8 * sizeof(T) - 1;
  const T shifted = a >> (bits & last);
  return bits > last ? T(is_negative(a) ? -1 : 0) : is_negative(bits) ? a : shifted;
}

// Predicates.

template <class T>
TESSAR_CELL Flag equal(T a, T b) {
  return static_cast<Flag>(a == b);
}

template <class T>
TESSAR_CELL Flag not_equal(T a, T b) {
  return static_cast<Flag>(a != b);
}

template <class T>
TESSAR_CELL Flag less(T a, T b) {
  return static_cast<Flag>(a < b);
}

template <class T>
TESSAR_CELL Flag less_equal(T a, T b) {
  return static_cast<Flag>(a <= b);
}

/// Returns 1 unless `a` is NaN.
template <class T>
TESSAR_CELL Flag is_number(T a) {
  return static_cast<Flag>(a == a);
}

template <class T>
TESSAR_CELL Flag is_infinite(T a) {
  return static_cast<Flag>((a != T(0)) & (a * T(0.5) == a));
}

// Conditionals.

template <class T>
TESSAR_CELL T select(Flag condition, T a, T b) {
  return condition != 0 ? a : b;
}

template <class T>
TESSAR_CELL T nodata_to_nan(T a, T nodata) {
  return a == nodata ? T(TESSAR_NAN) : a;
}

template <class T>
TESSAR_CELL T replace_nan(T a, T fallback) {
  return a == a ? a : fallback;
}

// Building blocks of the reductions, which skip NaN.

/// Returns the smaller operand; `b` must not be NaN. A GPU has one instruction for this in float32.
template <class T>
TESSAR_CELL T unchecked_min(T a, T b) {
#ifdef __CUDACC_RTC__
  if constexpr (is_floating_point<T> && sizeof(T) == 4) return ::fmin(a, b);
#endif
  return a < b ? a : b;
}

/// Returns the larger operand; `b` must not be NaN.
template <class T>
TESSAR_CELL T unchecked_max(T a, T b) {
#ifdef __CUDACC_RTC__
  if constexpr (is_floating_point<T> && sizeof(T) == 4) return ::fmax(a, b);
#endif
  return a > b ? a : b;
}

/// Limits `a` to [`low`, `high`]. NaN becomes `low`.
template <class T>
TESSAR_CELL T clamp(T a, T low, T high) {
  return unchecked_min(unchecked_max(a, low), high);
}

/// Returns the smaller operand, ignoring one that is NaN.
template <class T>
TESSAR_CELL T nan_min(T a, T b) {
#ifdef __CUDACC_RTC__
  if constexpr (sizeof(T) == 4) return ::fmin(a, b);
#endif

  return replace_nan(unchecked_min(a, b), a);
}

/// Returns the larger operand, ignoring one that is NaN.
template <class T>
TESSAR_CELL T nan_max(T a, T b) {
#ifdef __CUDACC_RTC__
  if constexpr (sizeof(T) == 4) return ::fmax(a, b);
#endif

  return replace_nan(unchecked_max(a, b), a);
}

/// Returns `sum + a`, or `sum` if `a` is NaN.
template <class T>
TESSAR_CELL double nan_add(double sum, T a) {
  return sum + static_cast<double>(replace_nan(a, T(0)));
}

/// Returns `count + 1`, or `count` if `a` is NaN.
template <class T>
TESSAR_CELL int nan_count(int count, T a) {
  return add(count, static_cast<int>(a == a));
}

/// Returns the rounding error of a + b (Knuth's two-sum), or NaN if the sum is not finite.
template <class T>
TESSAR_CELL T rounding_error(T a, T b) {
  const T sum = a + b;
  const T b_virtual = sum - a;
  return (a - (sum - b_virtual)) + (b - b_virtual);
}

/// Negates `filler` if `a` is NaN, so that NaN cells sort to the two ends alternately.
template <class T>
TESSAR_CELL T negate_if_nan(T filler, T a) {
  return a == a ? filler : -filler;
}

// Building blocks of a gradient, which tolerate NaN cells.

/// Returns the central difference of three cells, or a one-sided one if an end is NaN.
template <class T>
TESSAR_CELL T finite_difference(T before, T centre, T after) {
  return replace_nan((after - before) * T(0.5), replace_nan(after - centre, centre - before));
}

/// Returns Horn's 1-2-1 average of three parallel differences, or one that is valid if any is NaN.
template <class T>
TESSAR_CELL T horn_average(T first, T middle, T last) {
  return replace_nan((first + last) * T(0.25) + middle * T(0.5),
                     replace_nan(middle, replace_nan(first, last)));
}

// NOLINTEND(misc-redundant-expression)
