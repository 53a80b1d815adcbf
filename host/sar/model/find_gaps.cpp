// Detects the missing samples of an echo.
#include <algorithm>
#include <bit>
#include <cmath>
#include <mutex>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

// The scans work on the floats' bits, without branches, so that they vectorise.
constexpr std::int32_t infinity_bits = 0x7F800000;

/// Returns the bit pattern of |`part`|, which orders as the magnitude does.
std::int32_t get_magnitude_bits(float part) {
  return std::bit_cast<std::int32_t>(part) & 0x7FFFFFFF;
}

std::span<float> cast_to_floats(std::span<Sample> samples) {
  return {reinterpret_cast<float*>(samples.data()), 2 * samples.size()};
}

/// Zeroes the NaNs and flags the other samples in `known`. Returns false if a sample is infinite.
bool remove_nans(std::span<Sample> samples, std::uint8_t* __restrict known) {
  const std::span parts = cast_to_floats(samples);
  int infinite = 0;
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const std::int32_t larger =
        std::max(get_magnitude_bits(parts[2 * i]), get_magnitude_bits(parts[2 * i + 1]));
    const int is_number = larger <= infinity_bits ? 1 : 0;
    infinite |= larger == infinity_bits ? 1 : 0;
    known[i] = static_cast<std::uint8_t>(is_number);
    for (const std::size_t part : {2 * i, 2 * i + 1}) {
      parts[part] = std::bit_cast<float>(std::bit_cast<std::int32_t>(parts[part]) & -is_number);
    }
  }
  return infinite == 0;
}

/// What one pass over the samples finds: the NaNs, the nonzero lines and any infinity.
struct SampleScan {
  Mask known;
  Mask rows;                          ///< Flags the rows with a nonzero sample.
  std::vector<std::int32_t> columns;  ///< The bitwise OR of each column's real and imaginary parts.
  bool infinite = false;
};

/// Finds the NaNs, infinities and nonzero rows and columns of `samples`, and sets its NaNs to 0.
SampleScan scan_samples(ComplexMatrix& samples) {
  SampleScan scan{Mask(samples.get_shape()), Mask({1, samples.get_row_count()}),
                  std::vector<std::int32_t>(2 * samples.get_column_count())};
  std::mutex mutex;
  for_each_range(samples.get_row_count(), samples.get_column_count(), [&](Index first, Index end) {
    std::vector<std::int32_t> columns(scan.columns.size());
    bool infinite = false;
    for (Index row = first; row < end; ++row) {
      const std::span parts = cast_to_floats(samples.get_row(row));
      int has_nonfinite = 0;
      for (const float part : parts) {
        has_nonfinite |= get_magnitude_bits(part) >= infinity_bits ? -1 : 0;
      }
      std::ranges::fill(scan.known.get_row(row), 1);
      if (has_nonfinite != 0) {
        infinite |= !remove_nans(samples.get_row(row), scan.known.get_row(row).data());
      }
      std::int32_t signal = 0;
      for (std::size_t i = 0; i < parts.size(); ++i) {
        signal |= get_magnitude_bits(parts[i]);
        columns[i] |= get_magnitude_bits(parts[i]);
      }
      scan.rows(0, row) = signal != 0 ? 1 : 0;
    }
    const std::scoped_lock lock(mutex);
    std::ranges::transform(columns, scan.columns, scan.columns.begin(), std::bit_or{});
    scan.infinite |= infinite;
  });
  return scan;
}

}  // namespace

Echo find_gaps(ComplexMatrix samples, bool range_compressed) {
  const auto [height, width] = samples.get_shape();
  SampleScan scan = scan_samples(samples);
  if (scan.infinite) {
    const auto cell =
        std::ranges::find_if(samples.get_cells(),
                             [](Sample sample) { return std::isinf(compute_power(sample)); }) -
        samples.get_cells().begin();
    throw Error(
        "sample {} of burst {} is infinite or past float32's 3e38; set it to NaN to skip it",
        cell % width, cell / width);
  }
  Mask columns({1, width});
  for (Index i = 0; i < width; ++i) {
    // A range cell of zeros is a valid measurement.
    columns(0, i) =
        range_compressed || (scan.columns[2 * i] | scan.columns[2 * i + 1]) != 0 ? 1 : 0;
  }
  if (count_nonzero(scan.rows) < height || count_nonzero(columns) < width) {
    clear_unflagged_lines(scan.known, scan.rows, columns);
  }
  return {std::move(samples), std::move(scan.known), range_compressed};
}

}  // namespace tessar::sar
