#include "bench/sar_inputs.hpp"

#include <cmath>
#include <numbers>
#include <random>
#include <utility>

#include "core/matrix_ops.hpp"
#include "cpu/sar/linear_algebra.hpp"

namespace tessar::bench {
namespace {

using Rng = std::mt19937_64;

/// Returns one row per scatterer with its phase factors along one axis.
ComplexMatrix make_steering_vectors(const Scene& scene, Index size, Rng& rng) {
  const auto cells = static_cast<double>(size);
  ComplexMatrix rows({scene.scatterers, size});
  for (Index row = 0; row < rows.get_row_count(); ++row) {
    const double position = std::uniform_real_distribution(-cells / 4, cells / 4)(rng);
    const double phase_step =
        -2 * std::numbers::pi * (scene.on_grid ? std::round(position) : position) / cells;
    for (Index t = 0; t < size; ++t) {
      rows(row, t) = Sample(std::polar(1.0, phase_step * static_cast<double>(t)));
    }
  }
  return rows;
}

ComplexMatrix make_gaussian_matrix(Shape shape, Rng& rng) {
  std::normal_distribution<float> normal;
  ComplexMatrix matrix(shape);
  for (Sample& cell : matrix.get_cells()) cell = Sample{normal(rng), normal(rng)};
  return matrix;
}

}  // namespace

sar::Echo make_echo(const Scene& scene) {
  Rng rng(scene.shape.count_cells());
  ComplexMatrix along_bursts = make_steering_vectors(scene, scene.shape.rows, rng);
  for (Index row = 0; row < along_bursts.get_row_count(); ++row) {
    const float size = std::uniform_real_distribution(0.3F, 1.0F)(rng);
    const Sample amplitude = std::polar(size, std::uniform_real_distribution(0.0F, 6.283F)(rng));
    for (Sample& cell : along_bursts.get_row(row)) cell *= amplitude;
  }
  sar::Echo echo =
      sar::find_gaps(cpu::multiply_matrices(transpose_matrix(along_bursts),
                                            make_steering_vectors(scene, scene.shape.columns, rng)),
                     false);
  if (!scene.on_grid) sar::add_noise(echo, 20, 1);
  if (!scene.uses_sensing_matrices) {
    sar::subsample_echo(echo, scene.kept, 1);
    return echo;
  }
  ComplexMatrix azimuth = make_gaussian_matrix({scene.kept.rows, scene.shape.rows}, rng);
  ComplexMatrix range = make_gaussian_matrix({scene.kept.columns, scene.shape.columns}, rng);
  echo = sar::find_gaps(cpu::multiply_matrices(cpu::multiply_matrices(azimuth, echo.samples),
                                               transpose_matrix(range)),
                        false);
  echo.azimuth_matrix = std::move(azimuth);
  echo.range_matrix = std::move(range);
  return echo;
}

}  // namespace tessar::bench
