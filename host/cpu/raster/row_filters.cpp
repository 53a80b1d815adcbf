// The filters whose loops vectorize along rows: reductions, small medians and multilook.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <span>
#include <vector>

#include "core/simd_dispatch.hpp"
#include "cpu/raster/window_reducer.hpp"
#include "kernels/focal/sorting_network.hpp"
#include "kernels/portable.hpp"

// To save compile time, an SSE4 CPU runs the baseline version, which gives the same results.
#ifdef __x86_64__
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSE4 | HWY_SSSE3)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/row_filters.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
namespace cell {
#include "kernels/cell/ops_inl.hpp"
#include "kernels/focal/reductions_inl.hpp"
#include "kernels/focal/order_statistics_inl.hpp"
}
#include "cpu/raster/reduction_loops_inl.hpp"
#include "cpu/raster/strips_inl.hpp"
// clang-format on

/// Computes the `Side` x `Side` medians of `tile`, two rows at a time.
template <class T, int Side, bool HasNan>
void compute_medians(const FilterTile& tile, bool preserve_nodata) {
  const auto [rows, columns] = tile.region.shape;
  for (Index row = 0; row < rows; row += 2) {
    const Index top = std::min(row, rows - 2);
    const T* centres = tile.get_input<T>(top);
    const Index pitch = tile.input_pitch;
    T* upper = tile.get_output<T>(top);
    T* lower = tile.get_output<T>(top + 1);
    TESSAR_INDEPENDENT
    for (Index i = 0; i < columns; ++i) {
      T above;
      T below;
      cell::compute_median_pair<Side, HasNan>(centres + i, pitch, above, below);
      upper[i] = cell::mask_result(above, centres[i], HasNan && preserve_nodata);
      lower[i] = cell::mask_result(below, centres[i + pitch], HasNan && preserve_nodata);
    }
  }
}

/// Writes each result as the mean over `looks.columns` adjacent column states. `Looks` is that
/// count at compile time, which lets the loop vectorize, or 0.
template <class Mean, int Looks>
void merge_look_columns(StateRow<Mean, std::byte> columns, Shape looks,
                        std::span<typename Mean::Output> results) {
  const Index width = Looks > 0 ? Looks : looks.columns;
  const auto cell_count = static_cast<double>(looks.count_cells());
  const Index count = std::ssize(results);
  TESSAR_INDEPENDENT
  for (Index i = 0; i < count; ++i) {
    auto total = columns.get_state(i * width);
    for (Index k = 1; k < width; ++k) {
      total = Mean::merge_states(total, columns.get_state(i * width + k));
    }
    results[i] = Mean::compute_result(total, cell_count);
  }
}

/// Averages each rectangle of `looks` cells in the rows from `cells`, which are `input_pitch`
/// apart.
template <class Mean, class T>
void average_looks(const T* cells, Index input_pitch, Shape looks, std::span<T> results,
                   FilterWorkspace& workspace) {
  const Index width = std::ssize(results) * looks.columns;
  const Index pitch = ceil_div(width, 16) * 16 + 8;
  const StateRow<Mean, std::byte> columns(
      workspace.reserve_array<std::byte>(pitch * sizeof(typename Mean::State)), pitch);
  TESSAR_INDEPENDENT
  for (Index i = 0; i < width; ++i) columns.set_state(i, Mean::make_state(cells[i]));
  for (Index look = 1; look < looks.rows; ++look) {
    cells += input_pitch;
    TESSAR_INDEPENDENT
    for (Index i = 0; i < width; ++i) {
      columns.set_state(i, Mean::merge_states(columns.get_state(i), Mean::make_state(cells[i])));
    }
  }
  const auto finish = looks.columns == 1   ? merge_look_columns<Mean, 1>
                      : looks.columns == 2 ? merge_look_columns<Mean, 2>
                      : looks.columns == 4 ? merge_look_columns<Mean, 4>
                                           : merge_look_columns<Mean, 0>;
  finish(columns, looks, results);
}

/// Averages each rectangle of `filter.looks` input cells into one output cell, skipping NaN. Once
/// the faster mean has met a NaN, the rest of the output row skips it.
template <class T>
void compute_multilook(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace) {
  const Shape looks = filter.looks;
  const Index strip = ceil_div(1024, 16 * looks.columns) * 16;
  for (Index row = 0; row < tile.region.shape.rows; ++row) {
    bool has_nan = false;
    for (Index first = 0; first < tile.region.shape.columns; first += strip) {
      const std::span results(tile.get_output<T>(row, first),
                              std::min(strip, tile.region.shape.columns - first));
      const T* cells = tile.get_input<T>(row * looks.rows, first * looks.columns);
      tile.poller->add_work(std::ssize(results) * looks.count_cells());
      if (!has_nan) {
        average_looks<cell::NanFreeMean<T>>(cells, tile.input_pitch, looks, results, workspace);
        has_nan = std::ranges::count_if(results, [](T mean) { return std::isnan(mean); }) > 0;
      }
      if (has_nan) average_looks<cell::Mean<T>>(cells, tile.input_pitch, looks, results, workspace);
    }
  }
}

/// Runs the loops for the filter's kind on `tile`, which is one strip.
template <class T>
void filter_strip(const Filter& filter, Shape radius, const FilterTile& tile,
                  FilterWorkspace& workspace) {
  using Kind = Filter::Kind;
  const auto reduce = [&](const ReductionLoops& loops, double parameter = 0) {
    reduce_windows(loops, filter, tile, parameter, workspace);
  };
  switch (filter.kind) {
    case Kind::sum:
      return reduce(reduction_loops<cell::Sum<T>>);
    case Kind::min:
      return reduce(reduction_loops<cell::Extremum<T, true>>);
    case Kind::max:
      return reduce(reduction_loops<cell::Extremum<T, false>>);
    case Kind::variance:
      return reduce(reduction_loops<cell::Variance<T>>, filter.parameter);
    case Kind::mean:
      if (contains_nan<T>(tile, radius)) return reduce(reduction_loops<cell::Mean<T>>);
      return reduce(reduction_loops<cell::NanFreeMean<T>>,
                    static_cast<double>(filter.window.count_cells()));
    case Kind::count: {
      if (contains_nan<T>(tile, radius)) return reduce(reduction_loops<cell::Count<T>>);
      const auto count = static_cast<float>(filter.window.count_cells());
      for (Index row = 0; row < tile.region.shape.rows; ++row) {
        std::fill_n(tile.get_output<float>(row), tile.region.shape.columns, count);
      }
      return;
    }
    default:  // A small median.
      break;
  }
  if (tile.region.shape.rows < 2) return compute_order_statistics(filter, tile);
  const bool has_nan = contains_nan<T>(tile, radius);
  const auto compute = radius.rows == 1
                           ? (has_nan ? compute_medians<T, 3, true> : compute_medians<T, 3, false>)
                           : (has_nan ? compute_medians<T, 5, true> : compute_medians<T, 5, false>);
  compute(tile, filter.preserve_nodata);
}

/// Implements `apply_row_filter` for cells of type `T`, one vertical strip at a time.
template <class T>
void filter_strips(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace) {
  using Kind = Filter::Kind;
  if (filter.kind == Kind::multilook) return compute_multilook<T>(filter, tile, workspace);
  const bool has_nan_free_path =
      filter.kind == Kind::mean || filter.kind == Kind::count || !filter.is_reduction();
  const Shape radius = filter.window.get_radius();
  for (const FilterTile& strip : split_into_strips<T>(filter, tile, 512, has_nan_free_path)) {
    filter_strip<T>(filter, radius, strip, workspace);
    tile.poller->add_work(strip.region.shape.count_cells());
  }
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void apply_row_filter(const Filter& filter, const FilterTile& tile, FilterWorkspace& workspace) {
  if (filter.type == CellType::f32) {
    return TESSAR_DISPATCH(filter_strips<float>)(filter, tile, workspace);
  }
  TESSAR_DISPATCH(filter_strips<double>)(filter, tile, workspace);
}

}  // namespace tessar::cpu
#endif
