// Compares every back end's interpolation with a loop over the textbook weight functions.
#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "compute/resampling_kernels.hpp"
#include "cpu/raster/interpolation.hpp"
#include "support/each_backend.hpp"

namespace tessar::resampling_test {
namespace {

using resampling::Filter;
using resampling::Method;

TESSAR_ON_EACH_BACKEND(Interpolation);

constexpr int plane_side = 40;
constexpr int first_index = 1000;  // The source row and column at which the planes start.

double compute_reference_weight(Method method, double distance) {
  const double x = std::abs(distance);
  const auto sinc = [](double t) {
    return t == 0 ? 1 : std::sin(std::numbers::pi * t) / (std::numbers::pi * t);
  };
  if (x >= get_support_radius(method)) return 0;
  if (method == Method::bilinear) return 1 - x;
  if (method == Method::lanczos) return sinc(x) * sinc(x / 3);
  if (method == Method::cubic) {
    return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : ((2.5 - 0.5 * x) * x - 4) * x + 2;
  }
  return x < 1 ? 2.0 / 3 - x * x + x * x * x / 2 : std::pow(2 - x, 3) / 6;
}

/// Returns the weighted mean of the valid cells of `plane` around (`x`, `y`), which count from the
/// first cell's centre. With `is_strict`, a NoData cell with a weight makes it NaN.
template <class Cell>
double compute_reference_mean(const Filter& filter, const Cell* plane, double x, double y,
                              bool is_strict) {
  double sum = 0;
  double weight_sum = 0;
  for (int row = 0; row < plane_side; ++row) {
    for (int column = 0; column < plane_side; ++column) {
      const double weight =
          compute_reference_weight(filter.method, (row - y) * filter.row_scale) *
          compute_reference_weight(filter.method, (column - x) * filter.column_scale);
      const double cell = plane[row * plane_side + column];
      if (weight == 0 || (std::isnan(cell) && !is_strict)) continue;
      sum += weight * cell;
      weight_sum += weight;
    }
  }
  return sum / weight_sum;
}

/// Returns the expected result for position `index` of `job` in `plane`.
template <class Cell>
double compute_expected_cell(const resampling::Job& job, const Cell* plane, int index) {
  const int column = job.columns[index] - first_index;
  const int row = job.rows[index] - first_index;
  if (column < 0 || std::isnan(plane[row * plane_side + column])) return NAN;
  const double x = column + static_cast<double>(job.column_offsets[index]);
  const double y = row + static_cast<double>(job.row_offsets[index]);
  const double mean =
      compute_reference_mean(job.filter, plane, x, y, job.filter == Filter{Method::cubic});
  return std::isnan(mean) ? compute_reference_mean({Method::bilinear}, plane, x, y, false) : mean;
}

/// Checks `filter` on two random planes with NoData, at positions of which some are outside.
template <class Cell>
void check_random_job(Device& device, const Filter& filter, double tolerance) {
  constexpr int count = 17 * resampling::cell_count_multiple;
  constexpr std::ptrdiff_t plane_cells = std::ptrdiff_t{plane_side} * plane_side;
  std::mt19937 rng(5);  // NOLINT(*-random-generator-seed, cert-*): the test is repeatable
  std::uniform_real_distribution<float> fraction(0, 1);
  std::uniform_int_distribution<int> position(first_index + 10, first_index + plane_side - 11);
  std::vector<Cell> planes(2 * plane_cells);
  for (Cell& cell : planes) cell = fraction(rng) < 0.05 ? NAN : fraction(rng);
  std::vector<int> columns(count, -1);
  std::vector<int> rows(count, -1);
  std::vector<float> offsets(std::size_t{2} * count);
  for (float& offset : offsets) offset = fraction(rng) - 0.5F;
  for (int i = 20; i < count; i += i % 7 == 0 ? 2 : 1) {
    columns[i] = position(rng);
    rows[i] = position(rng);
  }
  std::vector<Cell> results(offsets.size());
  const resampling::Job job{filter,
                            sizeof(Cell) == sizeof(double),
                            2,
                            count,
                            columns.data(),
                            rows.data(),
                            offsets.data(),
                            &offsets[count],
                            first_index,
                            first_index,
                            plane_side,
                            plane_side,
                            planes.data(),
                            results.data()};
  ResamplingKernels* gpu = device.get_gpu_resampling_kernels();
  gpu != nullptr ? gpu->interpolate_planes(job) : cpu::interpolate_planes(job);
  for (int i = 0; i < 2 * count; ++i) {
    const double expected = compute_expected_cell(job, &planes[i / count * plane_cells], i % count);
    ASSERT_TRUE(std::isnan(expected) ? std::isnan(results[i])
                                     : std::abs(results[i] - expected) < tolerance)
        << "position " << i << ": " << results[i] << " against " << expected;
  }
}

TEST_P(Interpolation, MatchesTheWeightedMeanOfTheValidCells) {
  for (const Method method :
       {Method::bilinear, Method::cubic, Method::cubic_spline, Method::lanczos}) {
    const int radius = get_support_radius(method);
    for (const Filter& filter :
         {Filter{method}, Filter{method, 3 * radius, 2 * radius, 1.0 / 3, 0.6}}) {
      SCOPED_TRACE(testing::Message() << static_cast<int>(method) << ", " << filter.column_radius);
      check_random_job<float>(get_device(), filter, 1e-5);
      check_random_job<double>(get_device(), filter, 2e-7);
    }
  }
}

}  // namespace
}  // namespace tessar::resampling_test
