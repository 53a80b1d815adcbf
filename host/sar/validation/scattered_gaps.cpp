// Measures the runs of scattered gaps, and holds out single samples, lines or strips.
#include "sar/validation/scattered_gaps.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/matrix_ops.hpp"
#include "cpu/sar/fft.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

/// Returns the largest correlation between two two-dimensional Fourier atoms, under a mask that
/// lacks only the scattered gaps of `measured`.
double compute_scattered_coherence(const SamplingMask& measured) {
  const Shape shape = measured.get_shape();
  ComplexMatrix ones(shape);
  for_each_row(shape, [&](Index row) {
    for (Index column = 0; column < shape.columns; ++column) {
      const bool is_in_lines =
          (measured.get_rows()(0, row) & measured.get_columns()(0, column)) != 0;
      ones(row, column) = is_in_lines && !measured.is_measured(row, column) ? 0.0F : 1.0F;
    }
  });
  ComplexMatrix response = cpu::compute_fourier_image(ones, Axes::both);
  const float centre = std::abs(std::exchange(response(shape.rows / 2, shape.columns / 2), 0));
  return find_peak_magnitude(response) / centre;
}

/// Returns the mean length of the runs of zeros along the rows of `mask`, which wrap around,
/// divided by the length that independent gaps would give. Each row must contain a sample.
double compute_relative_run_length(const Mask& mask) {
  Index run_count = 0;
  for (Index row = 0; row < mask.get_row_count(); ++row) {
    std::uint8_t previous = mask.get_row(row).back();
    for (const std::uint8_t flag : mask.get_row(row)) {
      run_count += std::exchange(previous, flag) > flag ? 1 : 0;
    }
  }
  const auto kept = static_cast<double>(count_nonzero(mask));
  const auto total = static_cast<double>(mask.get_shape().count_cells());
  return (total - kept) / static_cast<double>(run_count) * kept / total;
}

}  // namespace

ScatteredGaps::ScatteredGaps(const SamplingMask& measured) : measured_(measured) {
  if (!measured.is_separable()) {
    classify_layout();
  } else if (measured.count_samples() == measured.get_shape().count_cells()) {
    layout_ = Layout::independent;
  }
}

void ScatteredGaps::classify_layout() {
  row_indices_ = list_flagged_indices<Index>(measured_.get_rows());
  column_indices_ = list_flagged_indices<Index>(measured_.get_columns());
  Mask bursts(measured_.count_lines());
  for_each_row(bursts.get_shape(), [&](Index row) {
    std::ranges::transform(column_indices_, bursts.get_row(row).begin(), [&](Index column) {
      return measured_.is_measured(row_indices_[row], column) ? 1 : 0;
    });
  });
  Mask frequencies = transpose_matrix(bursts);
  const double row_run = compute_relative_run_length(bursts);
  const double column_run = compute_relative_run_length(frequencies);
  const bool has_runs = std::max(row_run, column_run) > 2;
  // Runs that are shorter than chance would make them are the teeth of a comb.
  const bool has_combs = std::min(row_run, column_run) < 0.8;
  const double coherence = compute_scattered_coherence(measured_);
  if (is_aliased(coherence, has_runs)) return;
  layout_ = Layout::independent;
  if (!has_runs && !has_combs) return;

  const auto [rows, columns] = bursts.get_shape();
  const bool columns_have_longer_runs =
      column_run > 2 && (row_run <= 2 || column_run * static_cast<double>(columns) >
                                             row_run * static_cast<double>(rows));
  is_transposed_ = has_runs ? columns_have_longer_runs : column_run < row_run;
  lines_ = std::move(is_transposed_ ? frequencies : bursts);
  // A line is predicted from its neighbours only if the gaps change often, and at random.
  constexpr double max_random_coherence = 0.35;
  const double run_across = is_transposed_ ? row_run : column_run;
  const double max_run_across = std::max(2.0, static_cast<double>(lines_.get_row_count()) / 24);
  if (!has_runs || (run_across <= max_run_across && coherence <= max_random_coherence)) {
    layout_ = Layout::line_segments;
    lines_per_run_ = std::max<Index>(1, std::lround(run_across));
    return;
  }
  layout_ = Layout::holes;
  DepthSum gap_depths;
  for (Index line = 0; line < lines_.get_row_count(); ++line) {
    for (const Gap& gap : find_gap_runs(lines_.get_row(line))) {
      gap_depths.add_gap(gap, lines_.get_column_count());
    }
  }
  DepthSum strip_depths;
  static_cast<void>(select_strips(0, strip_depths));
  depth_ratio_ = gap_depths.compute_ratio_to(strip_depths);
}

Mask ScatteredGaps::select_held_out(int fold, std::mt19937_64& rng) const {
  if (layout_ == Layout::none) return {};
  if (layout_ == Layout::line_segments) return expand_flags(select_lines(rng));
  if (layout_ == Layout::holes) {
    DepthSum depths;
    return expand_flags(select_strips(fold, depths));
  }
  Mask held_out(measured_.get_shape());
  Index remaining = measured_.count_samples() / 3;
  for (Index row = 0; row < held_out.get_row_count(); ++row) {
    for (Index column = 0; column < held_out.get_column_count() && remaining > 0; ++column) {
      const bool is_selected = rng() % held_out_interval == 0;
      held_out(row, column) = is_selected && measured_.is_measured(row, column) ? 1 : 0;
      remaining -= held_out(row, column);
    }
  }
  return held_out;
}

Mask ScatteredGaps::select_lines(std::mt19937_64& rng) const {
  Mask flags(lines_.get_shape());
  const Index line_count = lines_.get_row_count();
  // One run in each interval, so that runs do not merge into longer ones.
  const Index interval = held_out_interval * lines_per_run_;
  for (Index first = 0; first < line_count; first += interval) {
    const Index start = first + static_cast<Index>(rng() % static_cast<std::uint64_t>(std::min(
                                                               interval, line_count - first)));
    for (Index line = start; line < std::min(start + lines_per_run_, line_count); ++line) {
      std::ranges::copy(lines_.get_row(line), flags.get_row(line).begin());
    }
  }
  return flags;
}

Mask ScatteredGaps::select_strips(int fold, DepthSum& depths) const {
  constexpr double max_run_fraction = 0.25;
  const bool prefers_after = fold % 2 == 0;
  const Index size = lines_.get_column_count();
  Mask flags(lines_.get_shape());
  for (Index line = 0; line < lines_.get_row_count(); ++line) {
    const std::vector<Gap> gaps = find_gap_runs(lines_.get_row(line));
    for (std::size_t i = 0; i < gaps.size(); ++i) {
      const Gap strip = find_adjacent_strip(gaps, i, size, prefers_after, max_run_fraction);
      // A run between two gaps loses samples at one end only.
      if (gaps.size() > 1 && (strip.start > gaps[i].start) != prefers_after) continue;
      std::ranges::fill(flags.get_row(line).subspan(strip.start, strip.length), 1);
      depths.add_strip(strip.length);
    }
  }
  return flags;
}

Mask ScatteredGaps::expand_flags(const Mask& flags) const {
  Mask held_out(measured_.get_shape());
  const Shape shape = measured_.count_lines();
  for_each_row(shape, [&](Index row) {
    for (Index i = 0; i < shape.columns; ++i) {
      held_out(row_indices_[row], column_indices_[i]) =
          is_transposed_ ? flags(i, row) : flags(row, i);
    }
  });
  return held_out;
}

}  // namespace tessar::sar
