// SLEEF's functions for one Highway target: `sleef::sin<float>()` returns a pointer, or null if
// SLEEF has no such function. They are declared here because sleef.h selects its declarations by
// compiler flags and ignores target pragmas.

#if HWY_TARGET == HWY_AVX3
#define TESSAR_SLEEF(ROW, name, float_mark, double_mark)     \
  ROW(name, Sleef_##name##f16_##float_mark##avx512f, __m512, \
      Sleef_##name##d8_##double_mark##avx512f, __m512d)
#elif HWY_TARGET == HWY_AVX2
#define TESSAR_SLEEF(ROW, name, float_mark, double_mark)                                       \
  ROW(name, Sleef_##name##f8_##float_mark##avx2, __m256, Sleef_##name##d4_##double_mark##avx2, \
      __m256d)
#elif HWY_TARGET == HWY_SSE4
#define TESSAR_SLEEF(ROW, name, float_mark, double_mark)                                       \
  ROW(name, Sleef_##name##f4_##float_mark##sse4, __m128, Sleef_##name##d2_##double_mark##sse4, \
      __m128d)
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
#define TESSAR_SLEEF(ROW, name, float_mark, double_mark)         \
  ROW(name, Sleef_##name##f4_##float_mark##advsimd, float32x4_t, \
      Sleef_##name##d2_##double_mark##advsimd, float64x2_t)
#endif

namespace sleef {

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming,
// bugprone-reserved-identifier)
#define TESSAR_DECLARE(name, for_floats, Floats, for_doubles, Doubles) \
  extern "C" Signature<Op::name, Floats> for_floats;                   \
  extern "C" Signature<Op::name, Doubles> for_doubles;                 \
  template <class T>                                                   \
  constexpr auto name() {                                              \
    if constexpr (std::is_same_v<T, float>)                            \
      return &for_floats;                                              \
    else if constexpr (std::is_same_v<T, double>)                      \
      return &for_doubles;                                             \
    else                                                               \
      return nullptr;                                                  \
  }

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wignored-attributes"

template <Op Which, class Vector>
using Signature = std::conditional_t<Which == Op::atan2 || Which == Op::fmod || Which == Op::pow,
                                     Vector(Vector, Vector), Vector(Vector)>;

#define TESSAR_SKIP(...)
#if defined(TESSAR_SLEEF)
#define TESSAR_ROW(name, types, bounds, gaps, usage, help, float_mark, double_mark) \
  TESSAR_SLEEF(TESSAR_DECLARE, name, float_mark, double_mark)
#else
#define TESSAR_ROW(name, ...) \
  template <class T>          \
  constexpr auto name() {     \
    return nullptr;           \
  }
#endif
TESSAR_CELL_OPS(TESSAR_SKIP, TESSAR_ROW)
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming,
// bugprone-reserved-identifier)

#pragma GCC diagnostic pop

}  // namespace sleef

#undef TESSAR_ROW
#undef TESSAR_SKIP
#undef TESSAR_DECLARE
#undef TESSAR_SLEEF
