// The GPU memory in which the kernels of whole-raster statistics exchange their results, so that
// the host need not wait between passes. NVRTC compiles this text.
#ifndef TESSAR_KERNELS_STATISTICS_DEVICE_STATE_HPP
#define TESSAR_KERNELS_STATISTICS_DEVICE_STATE_HPP

// NOLINTBEGIN(*-avoid-c-arrays): NVRTC has no standard library

namespace tessar::statistics {

/// The bits of a key that one pass of a percentile search determines.
constexpr int digit_bits = 11;
constexpr int digit_count = 1 << digit_bits;

constexpr int max_block_count = 4096;
constexpr int max_bin_count = 1 << 16;

/// The sums of some valid cells. The other members are meaningless if `count` is 0.
struct Sums {
  double count;
  double sum;
  double min;
  double max;
};

/// The search for the cell that has the zero-based `rank` among those whose keys start with the
/// bits of `prefix` above the current digit. The other bits of `prefix` are 0.
struct RankSearch {
  unsigned long long prefix;
  unsigned long long rank;
};

/// The state of the statistics of one set of cells. It starts as zeros. Each pass over the cells
/// adds to `block_sums` or `counts`, and the step that follows consumes and clears them.
struct State {
  Sums total;
  RankSearch searches[2];  ///< For the cells below and above a percentile.
  int shift;               ///< The position of the current digit in a key.
  int bin_bits;
  int is_integer;
  Sums block_sums[max_block_count];
  unsigned long long counts[max_bin_count];
};

/// What one block does before or after a pass.
enum class Step : unsigned char {
  finish_sums,
  finish_deviations,
  start_search,
  narrow_search,
  finish_otsu
};

/// The single argument of the kernel that runs a `Step`.
struct StepArguments {
  State* state;
  Step step;
  int block_count;  ///< The number of `State::block_sums` that a pass may have used.
  int key_bits;     ///< 32 or 64.
  int bin_bits;
  int is_integer;
  double percent;
  double* moments[5];                      ///< Where `finish_sums` stores each `Kind`, or null.
  double* result;                          ///< Where the other steps store their statistic.
  unsigned long long* has_infinite_range;  ///< `finish_otsu` sets it to 1 if there are no bins.
};

}  // namespace tessar::statistics

// NOLINTEND(*-avoid-c-arrays)

#endif
