// Convolution by sums of products. Each cell's products are added in the window's order, so the
// result does not depend on the vector width.
#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "core/simd_dispatch.hpp"
#include "cpu/raster/filters.hpp"
#include "kernels/portable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/direct_convolver.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
namespace cell {
#include "kernels/cell/ops_inl.hpp"
#include "kernels/focal/reductions_inl.hpp"
}
#include "cpu/raster/strips_inl.hpp"
#include "cpu/simd/wide_loads_inl.hpp"
// clang-format on

/// One weight of a convolution.
struct Tap {
  Index offset;  ///< In cells from the centre.
  double weight;
};

using Taps = std::vector<Tap>;

/// The term that a weighted sum takes from each cell: its value, its value with 0 for NaN, 1 if it
/// is valid, or 1 if it is NaN.
enum class Summand : std::uint8_t { cells, valid_cells, valid_indicators, nan_indicators };

/// Loads a vector of cells at `from` as doubles, and returns the terms that `Kind` selects.
template <Summand Kind, class Tag, class T>
HWY_INLINE hn::Vec<Tag> load_summand(Tag tag, const T* from) {
  const auto cells = load_wide(tag, from);
  if constexpr (Kind == Summand::cells) return cells;
  const auto valid = hn::Eq(cells, cells);
  if constexpr (Kind == Summand::nan_indicators) return hn::IfThenZeroElse(valid, hn::Set(tag, 1));
  return hn::IfThenElseZero(valid, Kind == Summand::valid_cells ? cells : hn::Set(tag, 1));
}

/// Computes `sum_taps` in groups of `Vectors` vectors, the last of which overlaps the previous one.
/// Returns false if `count` cells do not fill one group.
template <Summand Kind, Index Vectors, class Tag, class T>
bool try_sum_taps(Tag tag, const Taps& taps, const T* cells, Index count, double* sums) {
  const auto lanes = static_cast<Index>(hn::Lanes(tag));
  if (count < Vectors * lanes) return false;
  for (Index next = 0; next < count; next += Vectors * lanes) {
    const Index first = std::min(next, count - Vectors * lanes);
    std::array<hn::Vec<Tag>, Vectors> parts;
    TESSAR_UNROLL
    for (Index v = 0; v < Vectors; ++v) parts[v] = hn::Zero(tag);
    for (const auto& [offset, weight] : taps) {
      const auto factor = hn::Set(tag, weight);
      TESSAR_UNROLL
      for (Index v = 0; v < Vectors; ++v) {
        parts[v] = hn::MulAdd(factor, load_summand<Kind>(tag, cells + first + offset + v * lanes),
                              parts[v]);
      }
    }
    TESSAR_UNROLL
    for (Index v = 0; v < Vectors; ++v) hn::StoreU(parts[v], tag, sums + first + v * lanes);
  }
  return true;
}

/// Sets each of `count` sums to the weighted sum of the cells at the taps' offsets.
template <Summand Kind, class T>
void sum_taps(const Taps& taps, const T* cells, Index count, double* sums) {
  const hn::ScalableTag<double> tag;
  if (try_sum_taps<Kind, 8>(tag, taps, cells, count, sums)) return;
  if (try_sum_taps<Kind, 2>(tag, taps, cells, count, sums)) return;
  try_sum_taps<Kind, 1>(hn::CappedTag<double, 1>{}, taps, cells, count, sums);
}

/// Convolves the vertical strips of one tile. `Renormalizes` rescales each sum by the weight of the
/// window's valid cells, as a mean also requires.
template <class T, bool Renormalizes>
class Convolver {
 public:
  Convolver(const Filter& filter, Index pitch, CancellationPoller& poller)
      : filter_(filter), poller_(poller), radius_(filter.get_support_radius()) {
    for (const auto& [row, column] : filter.window.list_offsets()) {
      window_taps_.push_back(
          {row * pitch + column, filter.weights.empty() ? 1 : filter.weights[window_taps_.size()]});
    }
    for (Index i = 0; i < std::ssize(filter.column_weights); ++i) {
      if (filter.column_weights[i] != 0) {
        column_taps_.push_back({(i - radius_.rows) * pitch, filter.column_weights[i]});
      }
    }
  }

  void convolve_strip(const FilterTile& strip, FilterWorkspace& workspace) {
    const Index columns = strip.region.shape.columns;
    const Index pitch = ceil_div(columns + 2 * radius_.columns, 8) * 8;
    auto* sums = workspace.reserve_array<double>(3 * pitch);
    double* indicator_sums = sums + pitch;
    column_sums_ = indicator_sums + pitch;
    const bool has_nan = contains_nan<T>(strip, radius_);
    const bool preserve_nodata = filter_.preserve_nodata;
    const bool mean = filter_.kind == Filter::Kind::mean;
    const double total = mean ? static_cast<double>(window_taps_.size()) : filter_.parameter;
    std::fill_n(indicator_sums, columns, 0.0);
    for (Index row = 0; row < strip.region.shape.rows; ++row) {
      const T* centres = strip.get_input<T>(row);
      auto* results = strip.get_output<Output>(row);
      if (!has_nan) {
        if constexpr (Renormalizes) {
          sum_row<Summand::cells>(centres, columns, sums);
          for (Index i = 0; i < columns; ++i) {
            results[i] = static_cast<Output>(mean ? sums[i] / total : sums[i]);
          }
        } else {
          sum_row<Summand::cells>(centres, columns, results);
        }
        continue;
      }
      sum_row<Summand::valid_cells>(centres, columns, sums);
      if (Renormalizes || filter_.missing_policy == MissingCells::replace_with_centre) {
        sum_row<Renormalizes ? Summand::valid_indicators : Summand::nan_indicators>(
            centres, columns, indicator_sums);
      }
      TESSAR_INDEPENDENT
      for (Index i = 0; i < columns; ++i) {
        const double sum = mean ? sums[i] / indicator_sums[i]
                                : cell::correct_for_missing(sums[i], indicator_sums[i], centres[i],
                                                            total, Renormalizes);
        results[i] = cell::mask_result(static_cast<Output>(sum), centres[i], preserve_nodata);
      }
    }
  }

 private:
  using Output = std::conditional_t<Renormalizes, T, double>;

  /// Writes the weighted sums of the windows around `columns` consecutive cells from `centres`.
  template <Summand Kind>
  void sum_row(const T* centres, Index columns, double* sums) const {
    if (column_taps_.empty()) return sum_in_parts<Kind>(window_taps_, centres, columns, sums);
    sum_in_parts<Kind>(column_taps_, centres - radius_.columns, columns + 2 * radius_.columns,
                       column_sums_);
    sum_in_parts<Summand::cells>(window_taps_, column_sums_ + radius_.columns, columns, sums);
  }

  /// Calls `sum_taps` on parts of the row that are short enough to poll between them.
  template <Summand Kind, class Cell>
  void sum_in_parts(const Taps& taps, const Cell* cells, Index count, double* sums) const {
    const Index part_length =
        ceil_div(CancellationPoller::poll_interval, 32 * std::ssize(taps)) * 64;
    for (Index first = 0; first < count; first += part_length) {
      const Index length = std::min(part_length, count - first);
      sum_taps<Kind>(taps, cells + first, length, sums + first);
      poller_.add_work(length * std::ssize(taps));
    }
  }

  const Filter& filter_;
  CancellationPoller& poller_;
  Shape radius_;
  Taps window_taps_;
  Taps column_taps_;
  double* column_sums_ = nullptr;
};

template <class T, bool Renormalizes>
void convolve_strips(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace) {
  Convolver<T, Renormalizes> convolver(filter, tile.input_pitch, *tile.poller);
  const Index width = filter.get_support_radius().rows > 4 ? 384 : 1024;
  for (const FilterTile& strip : split_into_strips<T>(filter, tile, width, true)) {
    convolver.convolve_strip(strip, workspace);
  }
}

void convolve_tile(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace) {
  const bool is_float32 = filter.type == CellType::f32;
  const auto convolve =
      filter.missing_policy == MissingCells::renormalize || filter.kind == Filter::Kind::mean
          ? (is_float32 ? convolve_strips<float, true> : convolve_strips<double, true>)
          : (is_float32 ? convolve_strips<float, false> : convolve_strips<double, false>);
  convolve(filter, tile, workspace);
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void convolve_directly(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace) {
  TESSAR_DISPATCH(convolve_tile)(filter, tile, workspace);
}

}  // namespace tessar::cpu
#endif
