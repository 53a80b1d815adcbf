// Interpolates with one position in each vector lane, and gathers the taps.
#include "cpu/raster/interpolation.hpp"

#include <algorithm>
#include <array>
#include <cstddef>
#include <limits>
#include <numbers>

#include "core/simd_dispatch.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/interpolation.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <class Real>
HWY_INLINE Real splat(double value) {
  return hn::Set(hn::DFromV<Real>(), static_cast<hn::TFromV<Real>>(value));
}
template <class Mask, class Real>
HWY_INLINE Real select_where(Mask mask, Real a, Real b) {
  return hn::IfThenElse(mask, a, b);
}
template <class Real>
HWY_INLINE Real compute_abs(Real value) {
  return hn::Abs(value);
}
HWY_INLINE bool is_any_set(hn::Mask<hn::ScalableTag<float>> mask) {
  return !hn::AllFalse(hn::ScalableTag<float>(), mask);
}
HWY_INLINE bool is_any_set(hn::Mask<hn::ScalableTag<double>> mask) {
  return !hn::AllFalse(hn::ScalableTag<double>(), mask);
}

#include "kernels/resampling/interpolation_inl.hpp"

/// The taps of one vector of positions in a plane of `Cell` values.
template <class Cell>
struct GatheredTaps {
  using Tag = hn::ScalableTag<Cell>;
  using Real = hn::Vec<Tag>;

  hn::Vec<hn::RebindToSigned<Tag>> corners;
  Real centre;
  Real column_fraction;
  Real row_fraction;
  const Cell* cells;
  std::ptrdiff_t row_stride;

  [[nodiscard]] HWY_INLINE Real load_tap(int row, int column) const {
    return hn::GatherIndex(Tag(), cells + row * row_stride + column, corners);
  }
};

/// The `TapLocation` of consecutive positions, with one array per member.
template <class Cell>
struct TapBatch {
  static constexpr int capacity = 1024;

  alignas(64) std::array<hwy::MakeSigned<Cell>, capacity> centres;
  alignas(64) std::array<hwy::MakeSigned<Cell>, capacity> corners;
  alignas(64) std::array<Cell, capacity> column_fractions;
  alignas(64) std::array<Cell, capacity> row_fractions;
};

/// Interpolates the plane `cells` of `job` at the first `count` positions of `batch`.
template <class Cell>
HWY_FLATTEN void interpolate_batch(const resampling::Job& job, const TapBatch<Cell>& batch,
                                   int count, const Cell* cells, Cell* results) {
  const hn::ScalableTag<Cell> tag;
  const hn::RebindToSigned<decltype(tag)> index_tag;
  const resampling::Filter filter = job.filter;
  const int row_stride = job.column_count;
  for (int i = 0; i < count; i += static_cast<int>(hn::Lanes(tag))) {
    const auto column_fraction = hn::Load(tag, &batch.column_fractions[i]);
    const auto centre =
        hn::IfThenElse(hn::Lt(column_fraction, hn::Zero(tag)),
                       hn::Set(tag, std::numeric_limits<Cell>::quiet_NaN()),
                       hn::GatherIndex(tag, cells, hn::Load(index_tag, &batch.centres[i])));
    const GatheredTaps<Cell> taps{hn::Load(index_tag, &batch.corners[i]), centre, column_fraction,
                                  hn::Load(tag, &batch.row_fractions[i]), cells,  row_stride};
    hn::StoreU(interpolate_cell(filter, taps), tag, results + i);
  }
}

/// Implements `interpolate_planes` for this instruction set. `job` is a copy, which the compiler
/// can keep in registers.
template <class Cell>
void interpolate_typed_planes(const resampling::Job job) {  // NOLINT(performance-*-value-param)
  const std::ptrdiff_t plane_cells = static_cast<std::ptrdiff_t>(job.row_count) * job.column_count;
  TapBatch<Cell> batch;  // NOLINT(*-member-init): the loop below fills what is read
  for (int first = 0; first < job.cell_count; first += TapBatch<Cell>::capacity) {
    const int count = std::min(TapBatch<Cell>::capacity, job.cell_count - first);
    TESSAR_INDEPENDENT
    for (int i = 0; i < count; ++i) {
      const resampling::TapLocation location = locate_taps(job, first + i);
      batch.centres[i] = location.centre;
      batch.corners[i] = location.corner;
      batch.column_fractions[i] = location.column_fraction;
      batch.row_fractions[i] = location.row_fraction;
    }
    for (std::ptrdiff_t plane = 0; plane < job.plane_count; ++plane) {
      interpolate_batch(job, batch, count,
                        static_cast<const Cell*>(job.planes) + plane * plane_cells,
                        static_cast<Cell*>(job.results) + plane * job.cell_count + first);
    }
  }
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void interpolate_planes(const resampling::Job& job) {
  job.is_double ? TESSAR_DISPATCH(interpolate_typed_planes<double>)(job)
                : TESSAR_DISPATCH(interpolate_typed_planes<float>)(job);
}

}  // namespace tessar::cpu
#endif
