// The steps of an exact distance transform in linear time, after Meijster, Roerdink and Hesselink,
// "A general algorithm for computing distance transforms in linear time" (2000).
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/portable.hpp"

namespace tessar::regions {

#include "kernels/focal/distance_inl.hpp"

/// A column gap of at least this many cells means that a row has no target.
inline constexpr double no_target_gap = 1e15;

/// The targets among 64 consecutive cells of one row, and the row's nearest targets outside them.
struct TargetWord {
  static constexpr int length = 64;

  std::uint64_t bits;  ///< Bit i is set if the word's cell i is a target.
  double before;       ///< With `after`, a column relative to the word's first cell.
  double after;

  /// Returns the number of columns from the word's cell `offset` to the row's nearest target.
  [[nodiscard]] TESSAR_INLINE double get_gap(int offset) const {
    const std::uint64_t lower = bits << static_cast<unsigned>(length - 1 - offset);
    const std::uint64_t upper = bits >> static_cast<unsigned>(offset);
    const double left = lower != 0 ? count_leading_zeros(lower) : ::fabs(offset - before);
    const double right = upper != 0 ? count_trailing_zeros(upper) : ::fabs(after - offset);
    return left < right ? left : right;
  }

  /// Returns the number of zeros above the highest set bit. `value` must not be 0.
  TESSAR_INLINE static int count_leading_zeros(std::uint64_t value) {
#ifdef __CUDA_ARCH__
    return __clzll(static_cast<long long>(value));
#else
    return __builtin_clzll(value);
#endif
  }

  /// Returns the number of zeros below the lowest set bit. `value` must not be 0.
  TESSAR_INLINE static int count_trailing_zeros(std::uint64_t value) {
    return length - 1 - count_leading_zeros(value & (0 - value));
  }
};

/// Returns the bits of a `TargetWord` from `is_target(i)` for its first `count` cells.
template <class Predicate>
TESSAR_INLINE std::uint64_t pack_targets(long long count, const Predicate& is_target) {
  std::uint64_t bits = 0;
  for (int i = 0; i < TargetWord::length && i < count; ++i) {
    bits |= static_cast<std::uint64_t>(is_target(i)) << static_cast<unsigned>(i);
  }
  return bits;
}

/// Sets `before` and `after` in the `count` words of one row, which are `stride` words apart.
/// Columns repeat after `period` unless that is 0.
TESSAR_INLINE void link_target_words(TargetWord* words, long long count, long long stride,
                                     double period) {
  constexpr double none = 2 * no_target_gap;
  double first = none;
  for (long long i = count - 1; i >= 0; --i) {
    TargetWord& word = words[i * stride];
    const auto start = static_cast<double>(i * TargetWord::length);
    word.after = first - start;
    if (word.bits != 0) first = start + TargetWord::count_trailing_zeros(word.bits);
  }
  double last = -none;
  for (long long i = 0; i < count; ++i) {
    TargetWord& word = words[i * stride];
    const auto start = static_cast<double>(i * TargetWord::length);
    word.before = last - start;
    if (word.bits == 0) continue;
    last = start + (TargetWord::length - 1 - TargetWord::count_leading_zeros(word.bits));
  }
  for (long long i = 0; period > 0 && i < count; ++i) {
    TargetWord& word = words[i * stride];
    const auto start = static_cast<double>(i * TargetWord::length);
    if (word.before < -no_target_gap) word.before = last - period - start;
    if (word.after > no_target_gap) word.after = first + period - start;
  }
}

/// A target, and the first of the consecutive rows to which it is the nearest.
struct EnvelopeSegment {
  double term;
  int row;
  int first_row;

  [[nodiscard]] TESSAR_INLINE RowTarget get_target() const { return {term, row}; }
};

/// The nearest target of each cell of one column, as the lower envelope of the targets' distances.
struct LowerEnvelope {
  EnvelopeSegment* segments;  ///< Memory for one segment per added target, `stride` apart.
  long long stride;
  int first_row;  ///< With `end_row`, the rows that the envelope covers.
  int end_row;
  int count = 0;

  [[nodiscard]] TESSAR_INLINE const EnvelopeSegment& get_segment(int index) const {
    return segments[index * stride];
  }

  /// Returns the row after the last one of segment `index`.
  [[nodiscard]] TESSAR_INLINE int get_end_row(int index) const {
    return index + 1 < count ? get_segment(index + 1).first_row : end_row;
  }

  /// Adds `target`, whose row must follow those of all earlier targets.
  template <class Metric>
  TESSAR_INLINE void add_target(const Metric& metric, const RowTarget& target) {
    int start = first_row;
    for (; count > 0; --count) {
      const EnvelopeSegment top = get_segment(count - 1);
      if (metric.compute_square(top.first_row, top.get_target()) <=
          metric.compute_square(top.first_row, target)) {
        start = metric.find_crossing(top.get_target(), target, top.first_row, end_row);
        break;
      }
    }
    if (start < end_row) segments[count++ * stride] = {target.term, target.row, start};
  }
};

}  // namespace tessar::regions
