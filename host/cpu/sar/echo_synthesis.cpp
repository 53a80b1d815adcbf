#include "cpu/sar/echo_synthesis.hpp"

#include <array>
#include <numbers>

#include "core/simd_dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sar/echo_synthesis.cpp"
#include <hwy/foreach_target.h>
// These two headers must follow foreach_target.h.
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

/// Implements `sum_point_echoes` for this instruction set.
void sum_scatterers(std::span<const Scatterer> scatterers, const PulsePhases& pulses,
                    std::span<Sample> samples) {
  const hn::CappedTag<double, 8> wide;
  const hn::Rebind<float, decltype(wide)> narrow;
  const auto lanes = static_cast<Index>(hn::Lanes(wide));
  for (Index first = 0; first < std::ssize(samples); first += lanes) {
    const auto common = hn::Load(wide, &pulses.cycles(0, first));
    const auto along_range = hn::Load(wide, &pulses.cycles(1, first));
    const auto across = hn::Load(wide, &pulses.cycles(2, first));
    auto re = hn::Zero(wide);
    auto im = hn::Zero(wide);
    for (const Scatterer& point : scatterers) {
      // The total phase, thousands of cycles, needs a double. Its fractional part fits a float.
      const auto cycles = hn::MulAdd(hn::Set(wide, point.range), along_range,
                                     hn::MulAdd(hn::Set(wide, point.cross_range), across, common));
      const auto phase =
          hn::DemoteTo(narrow, (hn::Round(cycles) - cycles) * hn::Set(wide, 2 * std::numbers::pi));
      const auto cosine = hn::PromoteTo(wide, hn::Cos(narrow, phase));
      const auto sine = hn::PromoteTo(wide, hn::Sin(narrow, phase));
      const auto real = hn::Set(wide, point.amplitude.real());
      const auto imaginary = hn::Set(wide, point.amplitude.imag());
      re = hn::MulAdd(real, cosine, hn::NegMulAdd(imaginary, sine, re));
      im = hn::MulAdd(real, sine, hn::MulAdd(imaginary, cosine, im));
    }
    std::array<std::array<float, 8>, 2> parts{};
    hn::StoreU(hn::DemoteTo(narrow, re), narrow, parts[0].data());
    hn::StoreU(hn::DemoteTo(narrow, im), narrow, parts[1].data());
    for (Index i = 0; i < std::min(lanes, std::ssize(samples) - first); ++i) {
      samples[first + i] = {parts[0][i], parts[1][i]};
    }
  }
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void sum_point_echoes(std::span<const Scatterer> scatterers, const PulsePhases& pulses,
                      std::span<Sample> samples) {
  TESSAR_DISPATCH(sum_scatterers)(scatterers, pulses, samples);
}

}  // namespace tessar::cpu
#endif
