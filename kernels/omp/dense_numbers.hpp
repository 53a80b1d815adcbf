// The four number types of a dense problem, with the shared arithmetic instantiated for each.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "kernels/portable.hpp"

namespace tessar::dense {

namespace f32 {
using Real = float;
TESSAR_INLINE Real splat(float value) { return value; }
TESSAR_INLINE Real multiply_add(Real a, Real b, Real c) { return c + a * b; }
TESSAR_INLINE Real multiply_subtract(Real a, Real b, Real c) { return c - a * b; }
#include "kernels/math/complex_inl.hpp"
#include "kernels/math/real_inl.hpp"
}  // namespace f32

namespace f64 {
using Real = double;
TESSAR_INLINE Real splat(float value) { return value; }
TESSAR_INLINE Real multiply_add(Real a, Real b, Real c) { return c + a * b; }
TESSAR_INLINE Real multiply_subtract(Real a, Real b, Real c) { return c - a * b; }
#include "kernels/math/complex_inl.hpp"  // NOLINT(readability-duplicate-include)
#include "kernels/math/real_inl.hpp"     // NOLINT(readability-duplicate-include)
}  // namespace f64

using f32::add_conjugate_product, f32::add_product, f32::compute_power, f32::project_out;
using f64::add_conjugate_product, f64::add_product, f64::compute_power, f64::project_out;

/// The type of `Cell`'s real part: float or double.
template <class Cell>
using RealType = decltype(compute_power(Cell{}));

template <class Cell>
inline constexpr int component_count = std::is_floating_point_v<Cell> ? 1 : 2;

enum class NumberType : std::uint8_t { float32, float64, complex64, complex128 };

inline NumberType select_number_type(bool complex, bool is_double) {
  return static_cast<NumberType>((complex ? 2 : 0) + (is_double ? 1 : 0));
}

/// Returns `use(zero)`, where `zero` has the C++ type that `number` identifies.
template <class Use>
auto dispatch_number(NumberType number, const Use& use) {
  if (number == NumberType::float32) return use(0.0F);
  if (number == NumberType::float64) return use(0.0);
  if (number == NumberType::complex64) return use(f32::Complex{});
  return use(f64::Complex{});
}

inline std::size_t get_element_bytes(NumberType number) {
  return dispatch_number(number, [](auto zero) { return sizeof zero; });
}

}  // namespace tessar::dense
