// The shared arithmetic on Highway's vectors, with one problem in each lane.
//
// The *_inl.hpp files here and in cpu/sar have no include guards or includes: omp_lanes.cpp and
// joint_lanes.cpp include them inside each instruction set's namespace.

namespace hn = hwy::HWY_NAMESPACE;
using Scalar = float;

#include "cpu/simd/arithmetic_inl.hpp"
// The butterflies need `Complex`, so this include must come second.
#include "kernels/math/butterfly_inl.hpp"

template <class T>
using PerLane = std::array<T, lanes>;

TESSAR_INLINE Complex splat(Sample value) { return splat(value.real(), value.imag()); }
TESSAR_INLINE float& get_lane(Real& vector, int lane) {
  return reinterpret_cast<float*>(&vector)[lane];
}
TESSAR_INLINE float get_lane(const Real& vector, int lane) {
  // NOLINTNEXTLINE(clang-analyzer-security.ArrayBound): callers keep `lane` below `lanes`
  return reinterpret_cast<const float*>(&vector)[lane];
}
TESSAR_INLINE Sample get_lane(const Complex& vector, int lane) {
  return {get_lane(vector.re, lane), get_lane(vector.im, lane)};
}
TESSAR_INLINE void set_lane(Complex& vector, int lane, Sample value) {
  get_lane(vector.re, lane) = value.real();
  get_lane(vector.im, lane) = value.imag();
}

/// An aligned, zero-initialized array of vectors.
template <class T>
class Vectors {
 public:
  explicit Vectors(Index count) : pages_(count * sizeof(T)) {}
  [[nodiscard]] T* data() const { return pages_.get_pointer<T>(); }
  T& operator[](Index index) const { return data()[index]; }

 private:
  AlignedBuffer pages_;
};

/// The candidate for the next atom in each lane: the strongest correlation so far, and the first
/// among equals. Atom indices are stored as floats, which are exact up to 2^24.
struct Pivots {
  Real power;
  Real atom;
  Complex correlation;
};

TESSAR_INLINE Pivots make_empty_pivots() { return {splat(0.0F), splat(0.0F), splat(0.0F, 0.0F)}; }

/// Replaces `best` in each lane where the weighted power of `correlation` is higher.
TESSAR_INLINE void update_pivots(Pivots& best, Real atom, Real weight, Complex correlation) {
  const Real strength = compute_power(correlation) * weight;
  const auto better = hn::Gt(strength, best.power);
  best = {hn::Max(best.power, strength),
          hn::IfThenElse(better, atom, best.atom),
          {hn::IfThenElse(better, correlation.re, best.correlation.re),
           hn::IfThenElse(better, correlation.im, best.correlation.im)}};
}

/// The state of OMP problems that are solved together, one per SIMD lane. `mask` is the index of
/// each problem's sampling mask.
struct Group {
  PerLane<int> mask;
  PerLane<bool> running;
  const PerLane<int>* atoms;  ///< The atoms chosen so far, in order.
};
