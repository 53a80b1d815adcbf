// Evaluates a point's phase delay in double precision, and its phasor in float, with one sample of
// a pulse in each lane.
#include "cpu/sar/point_sums.hpp"

#include <algorithm>
#include <array>
#include <numbers>

#include "core/parallel.hpp"
#include "core/simd_dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sar/point_sums.cpp"
#include <hwy/foreach_target.h>
// This header must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Scalar = float;

#include "cpu/simd/arithmetic_inl.hpp"

/// Returns exp(-2 pi j `cycles`), for `cycles` from -0.5 to 0.5.
TESSAR_INLINE Complex compute_phasors(Real cycles) {
  // The Taylor series of the half angle are accurate to float32.
  constexpr std::array sine_terms{1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1.0F};
  constexpr std::array cosine_terms{-1.0F / 3628800, 1.0F / 40320, -1.0F / 720,
                                    1.0F / 24,       -1.0F / 2,    1.0F};
  const Real half_angle = cycles * splat(-std::numbers::pi_v<float>);
  const Real square = half_angle * half_angle;
  Real sine = splat(-1.0F / 39916800);
  Real cosine = splat(1.0F / 479001600);
  TESSAR_UNROLL
  for (const float term : sine_terms) sine = multiply_add(sine, square, splat(term));
  TESSAR_UNROLL
  for (const float term : cosine_terms) cosine = multiply_add(cosine, square, splat(term));
  sine = sine * half_angle;
  const Real twice_sine = sine + sine;
  return {multiply_subtract(twice_sine, sine, splat(1.0F)), twice_sine * cosine};
}

/// The samples of one pulse, with their real and imaginary parts in separate rows.
class PulseLanes {
 public:
  PulseLanes(const radar::PointScene& scene, Index sample_count)
      : scene_(scene),
        padded_count_(ceil_div(sample_count, lanes) * lanes),
        rows_({row_count, padded_count_}) {
    std::ranges::transform(scene.sweep_coordinates, scene.sweep_coordinates + sample_count,
                           &rows_(sweep_row, 0), [](double g) { return static_cast<float>(g); });
  }

  void synthesize_pulse(Index pulse, std::span<Sample> samples) {
    std::fill_n(&rows_(real_row, 0), 2 * padded_count_, 0);
    float* const real_parts = &rows_(real_row, 0);
    float* const imaginary_parts = &rows_(imaginary_row, 0);
    for (const radar::ScenePoint& point : std::span(scene_.points, scene_.point_count)) {
      const float* const cycles =
          reduce_cycles(scene_.pulses[pulse].compute_delay(point.position), point);
      const Complex amplitude = splat(point.amplitude.re, point.amplitude.im);
      for (Index i = 0, end = padded_count_; i < end; i += lanes) {
        const Complex sum =
            add_product({hn::LoadU(Tag{}, real_parts + i), hn::LoadU(Tag{}, imaginary_parts + i)},
                        amplitude, compute_phasors(hn::LoadU(Tag{}, cycles + i)));
        hn::StoreU(sum.re, Tag{}, real_parts + i);
        hn::StoreU(sum.im, Tag{}, imaginary_parts + i);
      }
    }
    for (Index i = 0; i < std::ssize(samples); ++i) {
      samples[i] = {real_parts[i], imaginary_parts[i]};
    }
  }

  /// Adds the terms of `residual`, the row of `pulse`, to each point's `sums`.
  void correlate_pulse(Index pulse, std::span<const Sample> residual,
                       std::span<radar::PointSums> sums) {
    for (Index i = 0; i < std::ssize(residual); ++i) {
      rows_(real_row, i) = residual[i].real();
      rows_(imaginary_row, i) = residual[i].imag();
    }
    for (Index k = 0; k < scene_.point_count; ++k) {
      const radar::PhaseDelay delay = scene_.pulses[pulse].compute_delay(scene_.points[k].position);
      const float* const cycles = reduce_cycles(delay, scene_.points[k]);
      Complex constant = splat(0.0F, 0.0F);
      Complex linear = constant;
      Complex quadratic = constant;
      for (Index i = 0; i < padded_count_; i += lanes) {
        const Real g = load_row(sweep_row, i);
        const Complex term =
            multiply_conjugate(compute_phasors(hn::LoadU(Tag{}, cycles + i)),
                               {load_row(real_row, i), load_row(imaginary_row, i)});
        const Complex weighted = term * g;
        constant = constant + term;
        linear = linear + weighted;
        quadratic = {multiply_add(weighted.re, g, quadratic.re),
                     multiply_add(weighted.im, g, quadratic.im)};
      }
      const radar::Complex plain = sum_lanes(constant);
      sums[k].plain = sums[k].plain + radar::widen_complex(plain);
      sums[k].add_weighted(delay.gradient.constant, plain);
      sums[k].add_weighted(delay.gradient.linear, sum_lanes(linear));
      sums[k].add_weighted(delay.gradient.quadratic, sum_lanes(quadratic));
    }
  }

 private:
  static constexpr Index real_row = 0;
  static constexpr Index imaginary_row = 1;
  static constexpr Index sweep_row = 2;
  static constexpr Index cycle_row = 3;
  static constexpr Index row_count = 4;

  [[nodiscard]] TESSAR_INLINE Real load_row(Index row, Index first) const {
    return hn::LoadU(Tag{}, &rows_(row, first));
  }

  TESSAR_INLINE static radar::Complex sum_lanes(Complex value) {
    return {hn::GetLane(hn::SumOfLanes(Tag{}, value.re)),
            hn::GetLane(hn::SumOfLanes(Tag{}, value.im))};
  }

  /// Returns the fractional part of each sample's phase delay, which is valid until the next call.
  TESSAR_INLINE const float* reduce_cycles(const radar::PhaseDelay& delay,
                                           const radar::ScenePoint& point) {
    const hn::CappedTag<double, lanes> wide;
    const hn::Rebind<float, decltype(wide)> narrow;
    const auto constant = hn::Set(wide, delay.cycles.constant - point.reference_cycles);
    const auto linear = hn::Set(wide, delay.cycles.linear);
    const auto quadratic = hn::Set(wide, delay.cycles.quadratic);
    const double* const coordinates = scene_.sweep_coordinates;
    float* const fractions = &rows_(cycle_row, 0);
    for (Index i = 0, end = padded_count_; i < end; i += static_cast<Index>(hn::Lanes(wide))) {
      const auto g = hn::LoadU(wide, coordinates + i);
      const auto cycles = hn::MulAdd(hn::MulAdd(quadratic, g, linear), g, constant);
      hn::StoreU(hn::DemoteTo(narrow, cycles - hn::Round(cycles)), narrow, fractions + i);
    }
    return fractions;
  }

  const radar::PointScene& scene_;
  Index padded_count_;
  Matrix<float> rows_;
};

void synthesize_pulse_range(const radar::PointScene& scene, Index first, Index end,
                            ComplexMatrix& samples) {
  PulseLanes pulse_lanes(scene, samples.get_column_count());
  for (Index pulse = first; pulse < end; ++pulse) {
    pulse_lanes.synthesize_pulse(pulse, samples.get_row(pulse));
  }
}

void correlate_pulse_range(const radar::PointScene& scene, Index first, Index end,
                           const ComplexMatrix& residual, std::span<radar::PointSums> sums) {
  PulseLanes pulse_lanes(scene, residual.get_column_count());
  for (Index pulse = first; pulse < end; ++pulse) {
    pulse_lanes.correlate_pulse(pulse, residual.get_row(pulse), sums);
  }
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void synthesize_points(const radar::PointScene& scene, ComplexMatrix& samples) {
  for_each_range(samples.get_row_count(), samples.get_column_count() * scene.point_count,
                 [&](Index first, Index end) {
                   TESSAR_DISPATCH(synthesize_pulse_range)(scene, first, end, samples);
                 });
}

std::vector<radar::PointSums> correlate_points(const radar::PointScene& scene,
                                               const ComplexMatrix& residual) {
  const Index pulse_count = residual.get_row_count();
  const Index part_count = std::min<Index>(pulse_count, 64);
  Matrix<radar::PointSums> parts({part_count, scene.point_count});
  for_each_index(part_count, residual.get_shape().count_cells() / part_count * scene.point_count,
                 [&](Index part) {
                   TESSAR_DISPATCH(correlate_pulse_range)(scene, part * pulse_count / part_count,
                                                          (part + 1) * pulse_count / part_count,
                                                          residual, parts.get_row(part));
                 });
  std::vector<radar::PointSums> sums(scene.point_count);
  for (Index part = 0; part < part_count; ++part) {
    std::ranges::transform(sums, parts.get_row(part), sums.begin(), std::plus{});
  }
  return sums;
}

}  // namespace tessar::cpu
#endif
