// The definitions of whole-raster statistics that the CPU and the GPU share. NVRTC compiles this
// text, so it includes nothing.
#ifndef TESSAR_KERNELS_STATISTICS_FORMULAS_HPP
#define TESSAR_KERNELS_STATISTICS_FORMULAS_HPP

namespace tessar::statistics {

/// A statistic of all valid cells. The kinds before `squared_deviations` come from one pass.
enum class Kind : unsigned char {
  count,
  sum,
  mean,
  min,
  max,
  squared_deviations,
  percentile,
  otsu
};

/// Returns the number of bits of a histogram's bin index, if `group_count` sets of cells are
/// counted at once. Fewer bins need less memory.
constexpr int get_bin_bits(unsigned long long group_count) { return group_count > 16 ? 12 : 16; }

/// Returns the mean. It is exact if all cells are equal, so that their variance is exactly 0.
constexpr double compute_mean(double sum, double count, double min, double max) {
  const double mean = sum / count;
  if (mean < min) return min;  // NOLINT(*-use-std-min-max)
  return mean > max ? max : mean;
}

/// Returns the fractional zero-based position of a percentile among `count` sorted cells.
constexpr double compute_rank(double count, double percent) { return (count - 1) * percent / 100; }

/// Returns the value at `fraction` of the way between two consecutive sorted cells.
constexpr double interpolate_ranks(double low, double high, double fraction) {
  constexpr double max_finite = 0x1.fffffffffffffp1023;
  if (low == high) return low;
  return high - low <= max_finite ? low + (high - low) * fraction
                                  : low * (1 - fraction) + high * fraction;
}

/// The bins of equal width in which Otsu's method counts the cells from `min` to `max`. See Otsu,
/// "A threshold selection method from gray-level histograms" (1979).
struct OtsuBins {
  double min;
  double width;  ///< An integer if the cells are integers.
  double last;   ///< The index of the last bin.
  bool is_integer;

  constexpr OtsuBins(double min_cell, double max_cell, int bin_bits, bool has_integers)
      : min(min_cell),
        width((max_cell - min_cell) / ((1 << bin_bits) - 1)),
        last((1 << bin_bits) - 1),
        is_integer(has_integers) {
    if (!is_integer || !(width < 0x1p52)) return;
    const auto truncated = static_cast<double>(static_cast<long long>(width));
    width = truncated < width ? truncated + 1 : truncated;
  }

  /// Returns whether the cells span a finite range, without which there are no bins.
  [[nodiscard]] constexpr bool is_finite() const { return width <= 0x1.fffffffffffffp1023; }

  /// Returns the bin of a valid `cell`. The width must be positive and finite.
  [[nodiscard]] constexpr int locate_cell(double cell) const {
    const double position = (cell - min) / width;
    return static_cast<int>(position < last ? position : last);
  }

  /// Returns the threshold that puts the bins up to `bin` in the lower class.
  [[nodiscard]] constexpr double get_threshold(int bin) const {
    return min + (bin + 1) * width - (is_integer ? 1 : 0);
  }
};

/// The number of cells in some bins, and the sum of the cells' bin indices.
struct BinSums {
  double count;
  double index_sum;

  constexpr void add_bin(int bin, unsigned long long cell_count) {
    count += static_cast<double>(cell_count);
    index_sum += bin * static_cast<double>(cell_count);
  }
};

/// Returns a multiple of the variance between the class `below` and the rest of `total`, or -1 if
/// the rest is empty.
constexpr double compute_class_variance(BinSums below, BinSums total) {
  const double above = total.count - below.count;
  if (above <= 0) return -1;
  const double distance =
      below.index_sum / below.count - (total.index_sum - below.index_sum) / above;
  return below.count * above * (distance * distance);
}

/// Returns an integer of the size of `value` that sorts in its order. +0 and -0 get the same key.
template <class Key, class T>
constexpr Key encode_key(T value) {
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  const auto bits = __builtin_bit_cast(Key, value + T{0});
  return (bits & sign) != 0 ? ~bits : bits | sign;
}

/// The inverse of `encode_key`.
template <class T, class Key>
constexpr T decode_key(Key key) {
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  return __builtin_bit_cast(T, (key & sign) != 0 ? key ^ sign : ~key);
}

}  // namespace tessar::statistics

#endif
