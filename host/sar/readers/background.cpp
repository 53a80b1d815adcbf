// Subtracts backgrounds without turning gaps into samples.
#include "sar/readers/background.hpp"

#include <complex>
#include <limits>
#include <utility>
#include <vector>

#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

/// Returns `echo` minus `background`, whose row 0 is repeated if it has only one.
ComplexMatrix subtract_measured_samples(Echo echo, const Echo& background) {
  const bool is_repeated = background.samples.get_row_count() == 1;
  for_each_row(echo.samples.get_shape(), [&](Index row) {
    const Index background_row = is_repeated ? 0 : row;
    for (Index column = 0; column < echo.samples.get_column_count(); ++column) {
      Sample& sample = echo.samples(row, column);
      sample = echo.measured(row, column) != 0 && background.measured(background_row, column) != 0
                   ? sample - background.samples(background_row, column)
                   : std::numeric_limits<float>::quiet_NaN();
    }
  });
  return std::move(echo.samples);
}

}  // namespace

void subtract_background(ComplexMatrix& samples, ComplexMatrix background, bool range_compressed) {
  samples = subtract_measured_samples(find_gaps(std::move(samples), range_compressed),
                                      find_gaps(std::move(background), range_compressed));
}

void subtract_mean_pulse(ComplexMatrix& samples, const Mask& mask, bool range_compressed) {
  const auto [row_count, column_count] = samples.get_shape();
  Echo echo = find_gaps(std::move(samples), range_compressed);
  if (!mask.empty()) apply_mask(echo, mask);
  std::vector<std::complex<double>> sums(column_count);
  std::vector<double> counts(column_count);
  for (Index row = 0; row < row_count; ++row) {
    for (Index column = 0; column < column_count; ++column) {
      sums[column] += echo.samples(row, column);
      counts[column] += echo.measured(row, column);
    }
  }
  ComplexMatrix mean({1, column_count});
  for (Index i = 0; i < column_count; ++i) mean(0, i) = Sample(sums[i] / std::max(counts[i], 1.0));
  samples = subtract_measured_samples(std::move(echo), make_complete_echo(std::move(mean), false));
}

}  // namespace tessar::sar
