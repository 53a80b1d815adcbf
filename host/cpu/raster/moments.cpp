// The vector loops that compute moments.
#include "cpu/raster/moments.hpp"

#include <array>

#include "core/simd_dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/moments.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

#include "cpu/simd/wide_loads_inl.hpp"

/// This many cells fill complete float vectors and pairs of double vectors on every instruction
/// set.
constexpr std::size_t group_cells = 16;

/// Returns the count, minimum and maximum of `cells`, whose size is a multiple of `group_cells`.
template <class T>
HWY_INLINE Moments compute_min_max(std::span<const T> cells) {
  const hn::CappedTag<T, group_cells> tag;
  const std::size_t lanes = hn::Lanes(tag);
  const auto top = hn::Set(tag, std::numeric_limits<T>::infinity());
  const auto bottom = hn::Neg(top);
  auto low = top;
  auto high = bottom;
  std::size_t count = 0;
  // Up to the first NaN, four vectors at a time need no masks and shorten the dependency chains.
  for (; count + 4 * lanes <= cells.size(); count += 4 * lanes) {
    const auto a = hn::LoadU(tag, cells.data() + count);
    const auto b = hn::LoadU(tag, cells.data() + count + lanes);
    const auto c = hn::LoadU(tag, cells.data() + count + 2 * lanes);
    const auto d = hn::LoadU(tag, cells.data() + count + 3 * lanes);
    if (!hn::AllTrue(tag, hn::And(hn::And(hn::Eq(a, a), hn::Eq(b, b)),
                                  hn::And(hn::Eq(c, c), hn::Eq(d, d))))) {
      break;
    }
    low = hn::Min(low, hn::Min(hn::Min(a, b), hn::Min(c, d)));
    high = hn::Max(high, hn::Max(hn::Max(a, b), hn::Max(c, d)));
  }
  for (std::size_t i = count; i < cells.size(); i += lanes) {
    const auto values = hn::LoadU(tag, cells.data() + i);
    const auto valid = hn::Eq(values, values);
    count += hn::CountTrue(tag, valid);
    low = hn::Min(low, hn::IfThenElse(valid, values, top));
    high = hn::Max(high, hn::IfThenElse(valid, values, bottom));
  }
  // The sign of a zero extremum depends on the lane count, so adding 0.0 makes it positive.
  return {.count = static_cast<double>(count),
          .min = hn::GetLane(hn::MinOfLanes(tag, low)) + 0.0,
          .max = hn::GetLane(hn::MaxOfLanes(tag, high)) + 0.0};
}

/// Returns the sum of the cells, or with `Squares` of their squared deviations from `mean`.
template <bool Squares, class T>
HWY_INLINE double sum_terms(std::span<const T> cells, double mean) {
  const hn::CappedTag<double, group_cells / 2> tag;
  std::array sums{hn::Zero(tag), hn::Zero(tag)};
  for (std::size_t i = 0; i < cells.size();) {
    for (auto& sum : sums) {
      const auto values = load_wide(tag, cells.data() + i);
      const auto terms = hn::IfThenElseZero(hn::Eq(values, values),
                                            Squares ? hn::Sub(values, hn::Set(tag, mean)) : values);
      sum = Squares ? hn::MulAdd(terms, terms, sum) : hn::Add(sum, terms);
      i += hn::Lanes(tag);
    }
  }
  return hn::GetLane(hn::SumOfLanes(tag, hn::Add(sums[0], sums[1])));
}

/// Implements `compute_moments` for this instruction set.
template <class T>
Moments compute_run_moments(std::span<const T> cells, MomentDetail detail) {
  Moments before;
  alignas(64) std::array<T, run_cells> padded;
  if (const std::size_t rest = cells.size() % group_cells; rest > 0) {
    if (detail == MomentDetail::min_max) {
      before = compute_min_max(cells.first(cells.size() - rest));
      cells = cells.last(rest);
    }
    std::fill_n(std::ranges::copy(cells, padded.begin()).out, group_cells - rest,
                std::numeric_limits<T>::quiet_NaN());
    cells = std::span(padded).first(cells.size() + group_cells - rest);
  }
  Moments moments = compute_min_max(cells);
  if (before.count > 0) moments.merge_moments(before);
  if (detail >= MomentDetail::sum) moments.sum = sum_terms<false>(cells, 0);
  if (detail >= MomentDetail::squared_deviations) {
    moments.squared_deviations = sum_terms<true>(cells, moments.get_mean());
  }
  return moments;
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

Moments compute_moments(std::span<const float> cells, MomentDetail detail) {
  return TESSAR_DISPATCH(compute_run_moments<float>)(cells, detail);
}
Moments compute_moments(std::span<const double> cells, MomentDetail detail) {
  return TESSAR_DISPATCH(compute_run_moments<double>)(cells, detail);
}

}  // namespace tessar::cpu
#endif
