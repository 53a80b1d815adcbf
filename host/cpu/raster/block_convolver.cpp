// Convolution by FFT, with overlapping blocks.
#include <fftw3.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <complex>
#include <mutex>
#include <span>

#include "cpu/raster/fftw_support.hpp"
#include "cpu/raster/filters.hpp"

namespace tessar::cpu {
namespace {

// clang-format off
namespace cell {
#include "kernels/cell/ops_inl.hpp"
#include "kernels/focal/reductions_inl.hpp"
}
// clang-format on

using Complex = std::complex<double>;

/// Returns the largest magnitude in `cells`, or infinity if an FFT is too inaccurate for them. Its
/// rounding errors scale with the largest cell, and must not show in float32 beside the small ones.
double find_safe_magnitude(std::span<const double> cells) {
  constexpr double max_dynamic_range = 1e7;
  double largest = 0;
  for (const double cell : cells) largest = std::max(largest, std::abs(cell));
  const auto small_count = std::ranges::count_if(cells, [&](double cell) {
    return cell != 0 && std::abs(cell) * max_dynamic_range < largest;
  });
  // Up to 4 small cells are tolerated, since data that cross zero have a few by chance.
  return small_count > 4 || largest > 1e150 ? std::numeric_limits<double>::infinity() : largest;
}

/// Copies the tile to `cells` as float64, with 0 for NaN, and writes each cell's 0 or 1 from
/// `cell::compute_indicator` to `indicators`. Returns whether any cell is NaN.
template <class T>
bool load_block(const Filter& filter, const FilterTile& tile, double* cells, double* indicators) {
  const bool renormalize = filter.missing_policy == MissingCells::renormalize;
  bool has_nan = false;
  for (Index row = 0; row < tile.region.shape.rows; ++row) {
    for (const T value : std::span(tile.get_input<T>(row), tile.region.shape.columns)) {
      *cells++ = cell::Sum<T>::make_state(value).parts[0];
      *indicators++ = cell::compute_indicator(value, renormalize);
      has_nan |= std::isnan(value);
    }
  }
  return has_nan;
}

/// Writes the tile's results from `sums`, corrected for missing cells unless `indicators` is null.
/// Both arrays start at the tile's first cell and have rows of `pitch`.
template <class T, class Out>
void store_results(const Filter& filter, const FilterTile& tile, const double* sums,
                   const double* indicators, Index pitch) {
  const bool renormalize = filter.missing_policy == MissingCells::renormalize;
  for (Index row = 0; row < tile.region.shape.rows; ++row) {
    for (Index i = 0; i < tile.region.shape.columns; ++i) {
      const T centre = *tile.get_input<T>(row, i);
      double sum = sums[row * pitch + i];
      if (indicators != nullptr) {
        sum = cell::correct_for_missing(sum, indicators[row * pitch + i], centre, filter.parameter,
                                        renormalize);
      }
      *tile.get_output<Out>(row, i) =
          cell::mask_result(static_cast<Out>(sum), centre, filter.preserve_nodata);
    }
  }
}

}  // namespace

BlockConvolver::BlockConvolver(const Filter& filter)
    : filter_(filter),
      side_(filter.get_fft_size()),
      bin_count_(side_ * (side_ / 2 + 1)),
      spectrum_(bin_count_ * sizeof(Complex)) {
  const AlignedBuffer buffer(side_ * side_ * sizeof(double));
  auto* kernel = buffer.get_pointer<double>();
  auto* spectrum = spectrum_.get_pointer<fftw_complex>();
  const auto side = static_cast<int>(side_);
  {
    const std::scoped_lock lock(get_planner_mutex());
    forward_ = fftw_plan_dft_r2c_2d(side, side, kernel, spectrum, FFTW_ESTIMATE);
    backward_ = fftw_plan_dft_c2r_2d(side, side, spectrum, kernel, FFTW_ESTIMATE);
  }
  const double* weight = filter.weights.data();
  for (const auto& [row, column] : filter.window.list_offsets()) {
    gain_ += std::abs(*weight);
    kernel[(side - row) % side * side_ + (side - column) % side] =
        *weight++ / static_cast<double>(side_ * side_);
  }
  fftw_execute(forward_);
}

BlockConvolver::~BlockConvolver() {
  const std::scoped_lock lock(get_planner_mutex());
  fftw_destroy_plan(forward_);
  fftw_destroy_plan(backward_);
}

void BlockConvolver::convolve_block(std::span<double> cells, double magnitude,
                                    double* scratch) const {
  auto* bins = reinterpret_cast<Complex*>(scratch);
  fftw_execute_dft_r2c(forward_, cells.data(), reinterpret_cast<fftw_complex*>(bins));
  std::transform(bins, bins + bin_count_, spectrum_.get_pointer<Complex>(), bins, multiply_complex);
  fftw_execute_dft_c2r(backward_, reinterpret_cast<fftw_complex*>(bins), cells.data());
  const double noise = 1e-14 * gain_ * magnitude;
  for (double& cell : cells) cell = std::abs(cell) > noise ? cell : 0;
}

void BlockConvolver::convolve_tile(const FilterTile& tile, FilterWorkspace& workspace) const {
  const Index side = side_;
  const Shape radius = filter_.window.get_radius();
  const Shape step{side - 2 * radius.rows, side - 2 * radius.columns};
  const AlignedBuffer memory(2 * side * side * sizeof(double) + bin_count_ * sizeof(Complex));
  const std::span cells(memory.get_pointer<double>(), side * side);
  const std::span indicators(cells.data() + cells.size(), cells.size());
  double* bins = indicators.data() + indicators.size();
  const Index fft_operation_count =
      2 * side * side * std::bit_width(static_cast<std::size_t>(side));
  const bool is_float32 = filter_.type == CellType::f32;
  const auto load = is_float32 ? load_block<float> : load_block<double>;
  const auto store = filter_.get_result_type() == CellType::f32 ? store_results<float, float>
                     : is_float32                               ? store_results<float, double>
                                                                : store_results<double, double>;

  const auto process_block = [&](const Window& block) {
    const Window part = block.intersect_with(tile.region.make_relative_to(tile.region));
    const FilterTile from = tile.get_subtile(
        {block.row - radius.rows, block.column - radius.columns, {side, side}}, filter_);
    const bool has_nan = load(filter_, from, cells.data(), indicators.data());
    const double magnitude = find_safe_magnitude(cells);
    if (std::isinf(magnitude)) {
      return convolve_directly(filter_, tile.get_subtile(part, filter_), workspace);
    }
    convolve_block(cells, magnitude, bins);
    tile.poller->add_work(fft_operation_count);
    const bool corrects = has_nan && filter_.missing_policy != MissingCells::skip;
    if (corrects) convolve_block(indicators, 1, bins);
    const Index first =
        (part.row - block.row + radius.rows) * side + part.column - block.column + radius.columns;
    store(filter_, tile.get_subtile(part, filter_), &cells[first],
          corrects ? &indicators[first] : nullptr, side);
  };
  const auto first = [](Index start, Index length) {
    return -((start % length + length) % length);
  };
  for (Index row = first(tile.region.row, step.rows); row < tile.region.shape.rows;
       row += step.rows) {
    for (Index column = first(tile.region.column, step.columns); column < tile.region.shape.columns;
         column += step.columns) {
      process_block({row, column, step});
    }
  }
}

}  // namespace tessar::cpu
