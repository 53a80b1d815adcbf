// Classifies the gaps along one axis.
#include "sar/model/gap_pattern.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/sar/fft.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

/// A random mask with as many gaps passes each test with less than this probability.
constexpr double significance = 1e-3;

/// The length from which a gap can count as long.
constexpr Index min_long_gap = 4;

/// Returns the largest correlation between two Fourier atoms under a one-dimensional `mask`.
double compute_line_coherence(std::span<const std::uint8_t> mask) {
  const std::vector<Sample> ones(mask.begin(), mask.end());
  cpu::Fft fft(std::ssize(mask), cpu::Direction::forward);
  const auto spectrum = fft(ones);
  return std::sqrt(compute_power(std::ranges::max(spectrum.subspan(1), {}, compute_power)) /
                   compute_power(spectrum[0]));
}

/// Classifies the zeros of a one-dimensional `mask` as random, regular or one long gap, without
/// regard to its ends.
GapPattern classify_inner_gaps(std::span<const std::uint8_t> mask) {
  const std::vector<Gap> gaps = find_gap_runs(mask);
  if (gaps.empty() || gaps.front().length == std::ssize(mask)) return {};
  const Gap longest = std::ranges::max(gaps, {}, &Gap::length);
  GapPattern pattern{GapPattern::Kind::random, longest.length, compute_line_coherence(mask)};

  const auto size = static_cast<double>(mask.size());
  const auto missing = static_cast<double>(std::ranges::count(mask, 0));
  const auto length = static_cast<double>(longest.length);
  const double random_coherence =
      std::sqrt(missing / (size - missing) / (size - 1) * std::log(size / significance));
  const bool long_gap =
      longest.length >= min_long_gap && size * std::pow(missing / size, length) < significance;
  const bool coherent = pattern.coherence > std::clamp(random_coherence, 0.2, 0.9);
  // A single gap gives adjacent atoms a coherence of up to its length over the sample count.
  if (coherent && (!long_gap || pattern.coherence > 2 * length / (size - missing))) {
    pattern.kind = GapPattern::Kind::regular;
  } else if (long_gap) {
    pattern.kind = GapPattern::Kind::long_gap;
  }
  return pattern;
}

}  // namespace

std::vector<Gap> find_gap_runs(std::span<const std::uint8_t> mask) {
  std::vector<Gap> gaps;
  for (Index i = 0; i < std::ssize(mask); ++i) {
    if (mask[i] != 0) continue;
    if (i == 0 || mask[i - 1] != 0) gaps.push_back({i, 0});
    ++gaps.back().length;
  }
  return gaps;
}

std::span<const std::uint8_t> trim_long_end_gaps(std::span<const std::uint8_t> mask) {
  const Index leading = std::ranges::find(mask, 1) - mask.begin();
  const Index trailing = mask.end() - std::ranges::find_last(mask, 1).begin() - 1;
  const Index inner_size = std::ssize(mask) - leading - trailing;
  // The added gap keeps the estimate of their probability above zero.
  const double missing_fraction =
      static_cast<double>(inner_size - std::ranges::count(mask, 1) + 1) /
      static_cast<double>(inner_size + 1);
  const auto get_trimmed_length = [&](Index length) {
    const double probability = std::pow(missing_fraction, static_cast<double>(length));
    return length >= min_long_gap && 4 * probability < significance ? length : 0;
  };
  return mask.first(mask.size() - get_trimmed_length(trailing))
      .subspan(get_trimmed_length(leading));
}

GapPattern classify_line_gaps(std::span<const std::uint8_t> mask) {
  const std::span inner = trim_long_end_gaps(mask);
  GapPattern pattern = classify_inner_gaps(inner);
  if (inner.size() == mask.size() || pattern.kind == GapPattern::Kind::regular) return pattern;
  return {GapPattern::Kind::long_gap,
          std::ranges::max(find_gap_runs(mask), {}, &Gap::length).length,
          compute_line_coherence(mask)};
}

GapPattern classify_gaps(const Mask& masks, Index padding) {
  constexpr Index max_row_count = 15;
  const Mask used = find_measured_rows(masks);
  std::vector<Index> rows;
  for (Index row = 0; row < masks.get_row_count(); ++row) {
    if (used(0, row) != 0) rows.push_back(row);
  }
  const Index count = std::min(max_row_count, std::ssize(rows));
  std::vector<GapPattern> patterns;
  patterns.reserve(count);
  for (Index i = 0; i < count; ++i) {
    patterns.push_back(classify_line_gaps(masks.get_row(rows[i * std::ssize(rows) / count])
                                              .first(masks.get_column_count() - padding)));
  }
  std::ranges::stable_sort(patterns, {}, &GapPattern::kind);
  GapPattern median = patterns.empty() ? GapPattern{} : patterns[count / 2];
  median.padding = padding;
  return median;
}

void mark_end_gaps(std::span<std::uint8_t> mask) {
  for (const Gap& gap : find_gap_runs(mask)) {
    if (gap.is_at_end(std::ssize(mask)) && gap.length > 1) {
      std::ranges::fill(mask.subspan(gap.start, gap.length), 1);
    }
  }
}

}  // namespace tessar::sar
