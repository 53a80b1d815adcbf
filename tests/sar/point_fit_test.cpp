// Fits points on every back end to echoes that are computed from the models' definitions.
#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <ranges>
#include <utility>

#include "cpu/sar/fft.hpp"
#include "sar/geometry/pulse_paths.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/model/geometry.hpp"
#include "sar/points/fourier_points.hpp"
#include "sar/points/geometric_points.hpp"
#include "support/each_backend.hpp"
#include "support/reference.hpp"

namespace tessar::sar {
namespace {

using DelayFunction = std::function<double(const PointCoordinates&, Index row, Index column)>;

/// Returns the echo of `points`, whose phase delays in cycles `compute_delay` returns.
ComplexMatrix sum_delayed_points(std::span<const FittedPoint> points, Shape shape,
                                 const DelayFunction& compute_delay) {
  ComplexMatrix samples(shape);
  for (Index cell = 0; cell < shape.count_cells(); ++cell) {
    std::complex<double> sum;
    for (const FittedPoint& point : points) {
      const double cycles =
          compute_delay(point.position, cell / shape.columns, cell % shape.columns);
      sum += point.amplitude * std::polar(1.0, -2 * std::numbers::pi * cycles);
    }
    samples.get_cells()[cell] = Sample(sum);
  }
  return samples;
}

/// Returns an echo of `samples` that lacks one row and a diagonal pattern of single samples.
Echo make_echo_with_scattered_gaps(const ComplexMatrix& samples, bool range_compressed) {
  Mask mask(samples.get_shape());
  for (Index row = 0; row < mask.get_row_count(); ++row) {
    for (Index column = 0; column < mask.get_column_count(); ++column) {
      mask(row, column) = row != 3 && (row * row + 3 * column) % 7 != 0 ? 1 : 0;
    }
  }
  Echo echo = make_complete_echo(samples.clone(), range_compressed);
  apply_mask(echo, mask);
  return echo;
}

void expect_points_near(const PointFit& fit, std::span<const FittedPoint> expected_points,
                        double position_tolerance) {
  EXPECT_EQ(fit.stop, PointStop::noise_level);
  ASSERT_EQ(fit.points.size(), expected_points.size());
  for (const auto& [actual, expected] : std::views::zip(fit.points, expected_points)) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      EXPECT_NEAR(actual.position[axis], expected.position[axis], position_tolerance);
    }
    EXPECT_LT(std::abs(actual.amplitude - expected.amplitude), 1e-3);
  }
}

double compute_echo_error(const ComplexMatrix& actual, const ComplexMatrix& expected) {
  return reference::compute_relative_error(reference::convert_to_double(actual.get_cells()),
                                           reference::convert_to_double(expected.get_cells()));
}

TESSAR_ON_EACH_BACKEND(FitPoints);

TEST_P(FitPoints, RecoversFourierPointsFromSamplesAndFromRangeCells) {
  const std::array points{FittedPoint{{0.123, -0.31}, {0.6, 0.8}},
                          FittedPoint{{-0.27, 0.044}, {0, -0.5}}};
  const Shape shape{13, 19};
  SarAccelerator* const gpu = get_sar_kernels().get_accelerator();
  Progress silent;
  for (const bool range_compressed : {false, true}) {
    ComplexMatrix samples =
        sum_delayed_points(points, shape, [](const PointCoordinates& p, Index row, Index column) {
          return p[0] * static_cast<double>(row) + p[1] * static_cast<double>(column);
        });
    if (range_compressed) cpu::transform_rows(samples, cpu::Direction::inverse);
    const Echo echo = range_compressed ? make_complete_echo(samples.clone(), true)
                                       : make_echo_with_scattered_gaps(samples, false);
    const PointFit fit = fit_fourier_points(DeviceEcho(echo).share_with(gpu), {}, silent);
    expect_points_near(fit, points, 1e-6);
    EXPECT_LT(compute_echo_error(
                  synthesize_fourier_points(fit, shape, range_compressed, gpu).to_host(), samples),
              1e-5);
  }
}

/// Returns bistatic pulses from a 4 x 4 scan in a dielectric, each with a sweep of its own.
PulseGeometry make_bistatic_scan() {
  PulseGeometry geometry{.permittivity = 2, .frequencies = std::vector<double>(11)};
  for (const auto [row, column] :
       std::views::cartesian_product(std::views::iota(0, 4), std::views::iota(0, 4))) {
    geometry.transmitters.push_back({0.03 * column - 0.045, 0.03 * row - 0.045, 0});
    geometry.receivers.push_back({0.03 * column - 0.04, 0.03 * row - 0.05, 0.01});
    geometry.reference_ranges.push_back(0.3 + 0.001 * row);
    geometry.sweeps.push_back({3e9 + 1e7 * column, 3e8});
  }
  for (int i = 0; i < 11; ++i) geometry.frequencies[i] = 3e9 + 3e8 * i;
  return geometry;
}

TEST_P(FitPoints, RecoversPointsInAVolumeAndOnASlope) {
  const PulseGeometry geometry = make_bistatic_scan();
  runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, release_device()});
  SarAccelerator* const gpu = executor.get_devices().get_cpu().get_sar_kernels().get_accelerator();
  Progress silent;
  for (const bool is_volume : {true, false}) {
    const ImageGrid grid{{-0.06, 0.02, 7}, {-0.06, 0.02, 7}, {0.15, 0.02, is_volume ? 6 : 1}};
    const auto locate = [&](const PointCoordinates& p) {
      return Position{0.02 * p[1] - 0.06, 0.02 * p[0] - 0.06,
                      0.15 + (is_volume ? 0.02 * p[2] : 0.004 * p[0])};
    };
    PixelSet pixels = make_pixel_set(grid);
    if (!is_volume) {
      pixels.locate_pixels = [&](const Window& window, std::span<Position> positions) {
        for (Index i = 0; i < std::ssize(positions); ++i) {
          const Index row = window.row + i / window.shape.columns;
          positions[i] = locate({static_cast<double>(row),
                                 static_cast<double>(window.column + i % window.shape.columns)});
        }
      };
    }
    const std::array points{FittedPoint{{1.3, 4.6, is_volume ? 1.2 : 0}, {0.6, 0.8}},
                            FittedPoint{{4.4, 1.7, is_volume ? 3.9 : 0}, {0, -0.5}}};
    const ComplexMatrix samples = sum_delayed_points(
        points, geometry.get_echo_shape(), [&](const PointCoordinates& p, Index row, Index column) {
          const auto [start, step] = geometry.sweeps[row];
          return (start + step * static_cast<double>(column)) / speed_of_light *
                 (compute_path_length(geometry, row, locate(p)) -
                  2 * geometry.reference_ranges[row]);
        });
    const Echo echo = make_echo_with_scattered_gaps(samples, false);
    const ProjectionProblem problem{geometry, grid, pixels, {}, executor, MemoryLimit()};
    const PointFit fit =
        fit_geometric_points(DeviceEcho(echo).share_with(gpu), problem, {}, silent);
    expect_points_near(fit, points, 1e-4);
    EXPECT_LT(compute_echo_error(synthesize_geometric_points(fit, problem, silent), samples), 1e-5);
  }
}

}  // namespace
}  // namespace tessar::sar
