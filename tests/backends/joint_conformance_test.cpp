// Every back end's joint solver against the same steps in double precision, by the DFT's
// definition.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "compute/joint_solver.hpp"
#include "core/parallel.hpp"
#include "sar/joint/basis_solver.hpp"
#include "sar/joint/continuation.hpp"
#include "support/each_backend.hpp"
#include "support/reference.hpp"

namespace tessar::joint_test {
namespace {

using namespace reference;  // NOLINT(*-using-namespace)
using DoubleMatrix = std::vector<Vector>;

DoubleMatrix make_zeros(Index rows, Index columns) {
  DoubleMatrix plane(rows, Vector(columns));
  return plane;
}

DoubleMatrix transpose_matrix(const DoubleMatrix& plane) {
  DoubleMatrix result = make_zeros(std::ssize(plane[0]), std::ssize(plane));
  for (std::size_t row = 0; row < plane.size(); ++row) {
    for (std::size_t column = 0; column < result.size(); ++column) {
      result[column][row] = plane[row][column];
    }
  }
  return result;
}

/// Returns the unscaled DFT of each column, and of each row if `rows_too`. `sign` is the
/// exponent's.
DoubleMatrix transform_matrix(DoubleMatrix plane, int sign, bool rows_too) {
  for (Vector& row : plane) row = rows_too ? compute_dft(row, sign) : row;
  plane = transpose_matrix(plane);
  for (Vector& column : plane) column = compute_dft(column, sign);
  return transpose_matrix(plane);
}

/// Returns the base-2 logarithm, interpolated linearly within each octave.
double compute_linear_log2(double value) {
  int exponent = 0;
  const double fraction = std::frexp(value, &exponent);
  return exponent + 2 * fraction - 2;
}

/// Returns the factor, from 0 to 1, by which `rule` scales a scene cell of the given `power`.
double compute_gain(double power, const Shrinkage& rule) {
  if (power == 0) return 0;
  const double level =
      rule.exponent * (compute_linear_log2(rule.threshold) - compute_linear_log2(power));
  const double ratio = std::exp2(std::floor(level)) * (1 + level - std::floor(level));
  return rule.sparse ? std::max(0.0, 1 - ratio) : 1 / (1 + ratio);
}

/// Scales each cell by the gain for its power, smoothed over a 3 x 3 window that wraps at the
/// edges.
DoubleMatrix shrink_scene(const DoubleMatrix& scene, const Shrinkage& rule) {
  const Index rows = std::ssize(scene);
  const Index columns = std::ssize(scene[0]);
  const auto weight = [&](Index offset) {
    return offset == 0 ? 1 - 2.0 * rule.smoothing : rule.smoothing;
  };
  DoubleMatrix result = scene;
  for (Index cell = 0; cell < rows * columns; ++cell) {
    double power = 0;
    for (Index near = 0; near < 9; ++near) {
      const Index down = near / 3 - 1;
      const Index across = near % 3 - 1;
      power +=
          weight(down) * weight(across) *
          std::norm(
              scene[(cell / columns + down + rows) % rows][(cell + across + columns) % columns]);
    }
    result[cell / columns][cell % columns] *= compute_gain(power, rule);
  }
  return result;
}

/// A direct double-precision implementation of the joint solver. Gaps in `known` are NaN.
class ReferenceSolver {
 public:
  ReferenceSolver(const ComplexMatrix& known, const JointGrid& grid)
      : phase_corrections(known.get_row_count(), 1),
        estimate(make_zeros(grid.shape.rows, grid.shape.columns)),
        known_(known),
        grid_(grid),
        extrapolated_(estimate) {}

  void run_step(const JointStep& step, bool refocus) {
    for (Index row = 0; row < known_.get_row_count(); ++row) {
      insert_known_samples(row, refocus);
    }
    DoubleMatrix next = make_zeros(grid_.shape.rows, grid_.shape.columns);
    for (int segment = 0; segment < grid_.segments; ++segment) {
      add_segment(segment, step.shrinkage, next);
    }
    for (Index row = 0; row < grid_.shape.rows; ++row) {
      std::ranges::transform(
          next[row], estimate[row], extrapolated_[row].begin(),
          [&](Number a, Number b) { return a + (a - b) * double{step.momentum}; });
    }
    estimate = next;
  }

  Vector phase_corrections;
  DoubleMatrix estimate;

 private:
  /// Overwrites the extrapolated estimate of burst `row` with its measured samples. If `refocus`,
  /// first updates the burst's phase correction.
  void insert_known_samples(Index row, bool refocus) {
    const Vector samples = convert_to_double(known_.get_row(row));
    Number sum;
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (!std::isnan(samples[i].real())) sum += std::conj(samples[i]) * extrapolated_[row][i];
    }
    if (refocus) phase_corrections[row] = std::polar(1.0, std::arg(sum));
    for (std::size_t i = 0; i < samples.size(); ++i) {
      if (!std::isnan(samples[i].real())) {
        extrapolated_[row][i] = samples[i] * phase_corrections[row];
      }
    }
  }

  /// Windows one segment of bursts, shrinks its scene by `rule`, and overlap-adds it to `next`.
  void add_segment(int segment, const Shrinkage& rule, DoubleMatrix& next) const {
    const auto [rows, columns] = grid_.shape;
    const Index length = grid_.segments == 1 ? rows : 2 * rows / grid_.segments;
    const auto size = static_cast<double>(length);
    const auto get_row = [&](Index i) { return (segment * length / 2 + i) % grid_.shape.rows; };
    const auto window = [&](Index i) {
      const double angle = std::numbers::pi * (static_cast<double>(i) + 0.5) / size;
      return grid_.segments == 1 ? 1 : std::sin(angle);
    };
    DoubleMatrix part(length);
    for (Index i = 0; i < length; ++i) {
      for (const Number cell : extrapolated_[get_row(i)]) part[i].push_back(cell * window(i));
    }
    const bool both = !grid_.range_compressed;
    part = transform_matrix(shrink_scene(transform_matrix(part, 1, both), rule), -1, both);
    const double scale = 1 / (both ? size * static_cast<double>(columns) : size);
    for (Index cell = 0; cell < length * columns; ++cell) {
      const Index i = cell / columns;
      next[get_row(i)][cell % columns] += part[i][cell % columns] * window(i) * scale;
    }
  }

  const ComplexMatrix& known_;
  JointGrid grid_;
  DoubleMatrix extrapolated_;
};

/// Noise whose unscaled DFT has a power near 1, with a missing burst and scattered gaps.
ComplexMatrix make_incomplete_noise(Shape shape, bool range_compressed, Random& rng) {
  const Index length = range_compressed ? shape.rows : shape.count_cells();
  const Vector noise = make_gaussian_vector(static_cast<int>(shape.count_cells()), rng);
  ComplexMatrix known(shape);
  for (Index cell = 0; cell < shape.count_cells(); ++cell) {
    const bool missing = cell / shape.columns == 2 || (cell > 0 && rng() % 4 == 0);
    known.data()[cell] = missing ? Sample(std::numeric_limits<float>::quiet_NaN())
                                 : Sample(noise[cell] / std::sqrt(length));
  }
  return known;
}

/// Returns the first `corner.rows` rows and `corner.columns` columns of `estimate`.
Vector crop_estimate(const DoubleMatrix& estimate, Shape corner) {
  Vector cells;
  for (Index row = 0; row < corner.rows; ++row) {
    cells.insert(cells.end(), estimate[row].begin(), estimate[row].begin() + corner.columns);
  }
  return cells;
}

/// Expects three steps of the back end's solver, on a batch of two folds of noise, to match
/// `ReferenceSolver`.
void expect_same_steps(SarKernels& kernels, Shape samples, const JointGrid& grid, Shrinkage rule,
                       bool refocus = false) {
  SCOPED_TRACE(samples.to_string() + " on " + grid.shape.to_string());
  SarAccelerator* const gpu = kernels.get_accelerator();
  std::vector<JointStep> steps;
  for (const float momentum : {0.3F, 0.9F, 0.5F}) {
    steps.push_back({rule, momentum});
    rule.threshold /= 2;
  }
  Random rng(samples.count_cells());
  const std::array known{make_incomplete_noise(samples, grid.range_compressed, rng),
                         make_incomplete_noise(samples, grid.range_compressed, rng)};
  std::vector<ReferenceSolver> references;
  std::vector<JointFold> folds;
  Vector expected_samples;
  for (const ComplexMatrix& fold_samples : known) {
    ReferenceSolver& reference = references.emplace_back(fold_samples, grid);
    for (const JointStep& step : steps) reference.run_step(step, refocus);
    const Vector corner = crop_estimate(reference.estimate, samples);
    std::vector<Index> indices;
    for (Index cell = 0; cell < samples.count_cells(); cell += 7 + 4 * std::ssize(folds)) {
      indices.push_back(cell);
      expected_samples.push_back(corner[cell]);
    }
    folds.push_back({DeviceSamples::borrow(fold_samples).share_with(gpu),
                     DeviceMatrix<Index>::from_values(gpu, indices)});
  }
  expected_samples.resize(2 * folds[0].validation_indices.get_column_count());

  Progress silent;
  const auto solver = sar::make_joint_solver({folds, grid, refocus});
  solver->run_steps(std::span(steps).first(2), silent);
  solver->run_steps(std::span(steps).last(1), silent);
  const auto expect_close = [](const DeviceSamples& actual, const Vector& expected) {
    constexpr double tolerance = 3e-5;  // The gain's logarithm keeps 17 bits.
    EXPECT_LT(compute_relative_error(convert_to_double(actual.to_vector()), expected), tolerance);
  };
  expect_close(solver->get_estimate(grid.shape), crop_estimate(references[0].estimate, grid.shape));
  expect_close(solver->get_estimate(samples), crop_estimate(references[0].estimate, samples));
  expect_close(solver->get_validation_samples(), expected_samples);
  if (refocus) expect_close(solver->get_phase_corrections(), references[0].phase_corrections);
}

constexpr Shrinkage smooth{1, 0.78F, 0.22F};

TESSAR_ON_EACH_BACKEND(Joint);

TEST_P(Joint, OneSceneMatchesTheDefinition) {
  expect_same_steps(get_sar_kernels(), {13, 10}, {{18, 16}}, smooth);
  expect_same_steps(get_sar_kernels(), {21, 101}, {{25, 128}}, smooth);
  expect_same_steps(get_sar_kernels(), {70, 1}, {{90, 48}}, smooth);
}

TEST_P(Joint, SegmentsMatchTheDefinition) {
  expect_same_steps(get_sar_kernels(), {37, 30}, {{48, 48}, 3}, smooth);
  expect_same_steps(get_sar_kernels(), {20, 9}, {{30, 16}, 2}, {0.5F, 1, 0.1F});
}

TEST_P(Joint, RangeCompressedSamplesTransformInAzimuthOnly) {
  expect_same_steps(get_sar_kernels(), {19, 27}, {{24, 32}, 1, true}, smooth);
  expect_same_steps(get_sar_kernels(), {30, 16}, {{40, 16}, 4, true}, smooth);
}

TEST_P(Joint, SparseScenesTakeAnyGrid) {
  constexpr Shrinkage sparse{1, 0.7F, 0, true};
  expect_same_steps(get_sar_kernels(), {7, 13}, {{14, 26}}, sparse);
  expect_same_steps(get_sar_kernels(), {10, 9}, {{20, 18}}, sparse);
  expect_same_steps(get_sar_kernels(), {1, 23}, {{1, 23}}, sparse);
  expect_same_steps(get_sar_kernels(), {23, 1}, {{23, 1}}, sparse);
  expect_same_steps(get_sar_kernels(), {11, 5}, {{33, 5}, 1, true}, sparse);
}

TEST_P(Joint, RefocusingCorrectsThePhaseOfEachBurst) {
  expect_same_steps(get_sar_kernels(), {35, 40}, {{45, 48}}, smooth, true);
}

TEST_P(Joint, ResultIsIndependentOfThreadCount) {
  if (get_device().get_name() != "cpu") {
    GTEST_SKIP() << "a GPU's blocks do not follow the host's threads";
  }
  Random rng(3);
  const std::array folds{JointFold{make_incomplete_noise({100, 300}, false, rng)}};
  const auto estimate_on = [&](int threads) {
    const tbb::global_control allowed(tbb::global_control::max_allowed_parallelism, threads);
    return tbb::task_arena(threads).execute([&] {
      Progress silent;
      const auto solver = sar::make_joint_solver({folds, {{120, 384}, 3}, true});
      solver->run_steps(std::vector<JointStep>(3, {smooth, 0.5F}), silent);
      return convert_to_double(solver->get_estimate({100, 300}).to_vector());
    });
  };
  const Vector serial = estimate_on(1);
  for (const int threads : {2, 5, 7}) EXPECT_TRUE(estimate_on(threads) == serial) << threads;
}

}  // namespace
}  // namespace tessar::joint_test
