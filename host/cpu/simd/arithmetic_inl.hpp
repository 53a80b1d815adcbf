// Instantiates the shared complex arithmetic for Highway vectors of `Scalar`.

using Tag = hn::CappedTag<Scalar, 16>;
using Real = hn::Vec<Tag>;
constexpr int lanes = static_cast<int>(hn::MaxLanes(Tag{}));

TESSAR_INLINE Real splat(Scalar value) { return hn::Set(Tag{}, value); }
TESSAR_INLINE Real multiply_add(Real a, Real b, Real c) { return hn::MulAdd(a, b, c); }
TESSAR_INLINE Real multiply_subtract(Real a, Real b, Real c) { return hn::NegMulAdd(a, b, c); }

#include "kernels/math/complex_inl.hpp"
