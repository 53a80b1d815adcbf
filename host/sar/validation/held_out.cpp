// Selects held-out bursts and frequencies, and the held-out samples of single signals.
#include "sar/validation/held_out.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tessar::sar {
namespace {

/// Flags in `held_out` about one in `interval` of the measured samples in `mask`, in random runs
/// with the lengths of `gaps`.
void select_random_runs(std::span<const std::uint8_t> mask, std::span<const Gap> gaps, int interval,
                        std::span<std::uint8_t> held_out, std::mt19937_64& rng) {
  const Index size = std::ssize(mask);
  const Index kept = std::ranges::count(mask, 1);
  const Index target_count = std::min(kept - 1, (kept + interval - 1) / interval);
  for (Index selected = 0; selected < target_count;) {
    const Index length = gaps.empty() ? 1 : gaps[rng() % gaps.size()].length;
    const auto start = static_cast<Index>(rng() % mask.size());
    for (Index i = 0; i < length && selected < (kept + 1) / 2; ++i) {
      const Index sample = (start + i) % size;
      selected += mask[sample] - held_out[sample];
      held_out[sample] = mask[sample];
    }
  }
}

}  // namespace

bool HeldOutSamples::operator==(const HeldOutSamples& other) const {
  return row_kinds == other.row_kinds && column_kinds == other.column_kinds &&
         std::ranges::equal(scattered.get_cells(), other.scattered.get_cells());
}

GapMap::AxisGaps::AxisGaps(const Mask& in_use, GapKind easy, GapKind hard, RegularGaps regular_gaps)
    : measured_(in_use.get_cells().begin(), in_use.get_cells().end()),
      easy_(easy),
      hard_(hard),
      kinds_(measured_.size(), GapKind::none) {
  const std::span inner = trim_long_end_gaps(measured_);
  const Index inner_start = inner.data() - measured_.data();
  const GapPattern pattern = classify_line_gaps(inner);
  const bool is_regular =
      pattern.kind == GapPattern::Kind::regular && regular_gaps == RegularGaps::ambiguous;
  const std::vector<Gap> gaps = find_gap_runs(measured_);
  for (const Gap& gap : gaps) {
    const bool is_trimmed = gap.start < inner_start || gap.start >= inner_start + std::ssize(inner);
    const bool is_long =
        pattern.kind == GapPattern::Kind::long_gap && 2 * gap.length > pattern.longest_gap;
    const bool is_hard_gap = is_trimmed || is_regular || is_long;
    (is_hard_gap ? hard_gaps_ : easy_gaps_).push_back(gap);
    std::fill_n(kinds_.begin() + gap.start, gap.length, is_hard_gap ? hard : easy);
  }
  const bool has_runs = std::ranges::count(measured_, 1) > 2 * std::ssize(gaps);
  is_aliased_ = is_regular && is_aliased(pattern.coherence, has_runs);
}

double GapMap::AxisGaps::compute_hard_fraction() const {
  return static_cast<double>(std::ranges::count(kinds_, hard_)) /
         static_cast<double>(kinds_.size());
}

double GapMap::AxisGaps::compute_depth_ratio(double max_fraction) const {
  DepthSum gap_depths;
  for (const Gap& gap : hard_gaps_) gap_depths.add_gap(gap, std::ssize(measured_));
  DepthSum strip_depths;
  for (const Gap& strip : select_strips(0, max_fraction)) strip_depths.add_strip(strip.length);
  return gap_depths.compute_ratio_to(strip_depths);
}

std::vector<GapKind> GapMap::AxisGaps::select_held_out_lines(int variant, double max_fraction,
                                                             std::mt19937_64& rng) const {
  std::vector<GapKind> held_out(measured_.size(), GapKind::none);
  if (!easy_gaps_.empty()) {
    std::vector<std::uint8_t> flags(measured_.size());
    select_random_runs(measured_, easy_gaps_, held_out_interval, flags, rng);
    std::ranges::transform(flags, held_out.begin(),
                           [&](std::uint8_t flag) { return flag != 0 ? easy_ : GapKind::none; });
  }
  for (const Gap& strip : select_strips(variant, max_fraction)) {
    for (Index line = strip.start; line < strip.get_end(); ++line) {
      if (measured_[line] != 0) held_out[line] = hard_;
    }
  }
  return held_out;
}

std::vector<Gap> GapMap::AxisGaps::select_strips(int variant, double max_fraction) const {
  constexpr double max_run_fraction = 2.0 / 3;
  if (hard_gaps_.empty() || is_aliased_) return {};
  const auto gap_count = static_cast<int>(hard_gaps_.size());
  std::vector<std::size_t> order(gap_count);
  std::ranges::iota(order, 0);
  std::mt19937_64 rng(gap_count);
  std::ranges::shuffle(order, rng);
  // The folds start evenly spaced in that order, so that they overlap little.
  const int spacing = std::max(1, gap_count / max_fold_count);
  std::ranges::rotate(order, order.begin() + variant * spacing % gap_count);

  const Index kept = std::ranges::count(measured_, 1);
  const auto max_count = static_cast<Index>(max_fraction * static_cast<double>(kept));
  std::vector<Gap> strips;
  Index selected = 0;
  for (const std::size_t index : order) {
    if (selected >= max_count || selected * held_out_interval >= kept) break;
    const bool prefers_after = (variant / gap_count + strips.size()) % 2 == 0;
    Gap strip = find_adjacent_strip(hard_gaps_, index, std::ssize(measured_), prefers_after,
                                    max_run_fraction);
    // The limit counts measured lines, and a strip may also contain short gaps.
    const auto count_lines = [&] {
      return std::ranges::count(std::span(measured_).subspan(strip.start, strip.length), 1);
    };
    for (Index excess = selected + count_lines() - max_count; excess > 0;
         excess = selected + count_lines() - max_count) {
      strip.length -= excess;
      if (strip.start < hard_gaps_[index].start) strip.start += excess;
    }
    selected += count_lines();
    strips.push_back(strip);
  }
  return strips;
}

GapMap::GapMap(const SamplingMask& measured, RegularGaps regular_gaps)
    : measured_(measured),
      rows_(measured.get_rows(), GapKind::bursts, GapKind::hard_bursts, regular_gaps),
      columns_(measured.get_columns(), GapKind::frequencies, GapKind::hard_frequencies,
               regular_gaps),
      scattered_(measured) {
  const auto count = [](const AxisGaps& lines, std::size_t kind) {
    return static_cast<double>(std::ranges::count(lines.get_kinds(), static_cast<GapKind>(kind)));
  };
  const auto [rows, columns] = measured.get_shape();
  const double kept_rows = count(rows_, missing_counts_.size());
  const double kept_columns = count(columns_, missing_counts_.size());
  for (std::size_t kind = 0; kind < missing_counts_.size(); ++kind) {
    missing_counts_.at(kind) =
        count(rows_, kind) * (static_cast<double>(columns) + kept_columns) / 2 +
        count(columns_, kind) * (static_cast<double>(rows) + kept_rows) / 2;
  }
  const Index kept = measured.count_samples();
  missing_counts_.at(to_index(get_scattered_kind())) =
      kept == measured.get_shape().count_cells()
          ? 1
          : kept_rows * kept_columns - static_cast<double>(kept);

  // A sample in the hard gaps of both axes has the sum of both depths.
  const double row_fraction = rows_.compute_hard_fraction();
  const double column_fraction = columns_.compute_hard_fraction();
  const double overlap = row_fraction * column_fraction;
  const double corner_factor =
      overlap > 0 ? 1 + overlap / (row_fraction + column_fraction - overlap) : 1;
  depth_ratios_.fill(1);
  depth_ratios_.at(to_index(GapKind::hard_bursts)) =
      corner_factor * rows_.compute_depth_ratio(get_max_strip_fraction());
  depth_ratios_.at(to_index(GapKind::hard_frequencies)) =
      corner_factor * columns_.compute_depth_ratio(get_max_strip_fraction());
  depth_ratios_.at(to_index(GapKind::hard_scattered)) = scattered_.get_depth_ratio();
}

double GapMap::get_max_strip_fraction() const {
  return has_gaps(GapKind::hard_bursts) && has_gaps(GapKind::hard_frequencies) ? 0.25 : 1.0 / 3;
}

HeldOutSamples GapMap::select_held_out(int index) const {
  std::mt19937_64 rng(index);
  // With hard gaps along both axes, four folds cover all combinations of their sides.
  const int column_variant = has_gaps(GapKind::hard_bursts) ? index + index / 2 : index;
  return {rows_.select_held_out_lines(index, get_max_strip_fraction(), rng),
          columns_.select_held_out_lines(column_variant, get_max_strip_fraction(), rng),
          scattered_.select_held_out(index, rng)};
}

std::vector<SignalDraw> draw_signals(std::span<const double> energies, Index count) {
  const double total = std::accumulate(energies.begin(), energies.end(), 0.0);
  const auto nonzero_count =
      static_cast<double>(std::ssize(energies) - std::ranges::count(energies, 0.0));
  std::vector<SignalDraw> draws;
  double cumulative_count = 0.5;
  for (Index row = 0; row < std::ssize(energies); ++row) {
    if (energies[row] == 0) continue;
    const double expected =
        static_cast<double>(count) * (1 / nonzero_count + energies[row] / total) / 2;
    cumulative_count += expected;
    draws.resize(static_cast<std::size_t>(cumulative_count), {row, 1 / expected});
  }
  return draws;
}

Mask select_signal_samples(const Measurement& measurement, std::span<const SignalDraw> draws,
                           const GapPattern& pattern, bool imitate_pattern) {
  Mask held_out(
      {measurement.is_dense() ? 1 : std::ssize(draws), measurement.get_masks().get_column_count()});
  const Index size = held_out.get_column_count() - pattern.padding;
  std::mt19937_64 rng(held_out.get_column_count());
  for (Index row = 0; row < held_out.get_row_count(); ++row) {
    const auto mask = measurement.get_signal_mask(draws[row].row).first(size);
    if (!imitate_pattern || pattern.kind == GapPattern::Kind::random) {
      select_random_runs(mask, find_gap_runs(mask), 8, held_out.get_row(row), rng);
      continue;
    }
    const Index shift = (row % 2 == 0 ? 1 : -1) * pattern.longest_gap;
    for (Index i = 0; i < size; ++i) {
      const Index shifted_index = (i + shift + size) % size;
      if (mask[i] == 0) held_out(row, shifted_index) = mask[shifted_index];
    }
  }
  return held_out;
}

}  // namespace tessar::sar
