// Tests the joint solver through geometry on each device, and the inference of missing lines.
#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <numbers>
#include <optional>
#include <random>
#include <vector>

#include "emulator/traffic.hpp"
#include "sar/completion/echo_completion.hpp"
#include "sar/completion/uneven_sampling.hpp"
#include "sar/geometry/antenna_layout.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/projection_scenes.hpp"
#include "support/each_backend.hpp"

namespace tessar::sar {
namespace {

/// Three points on a near-field turntable of 60 degrees, of which half of the pulses are kept.
struct ThinnedTurntable {
  ThinnedTurntable() {
    geometry.transmitters = sample_track(
        48, [](double t) { return Position{-std::cos(1.05 * t), std::sin(1.05 * t), 0}; });
    geometry.reference_ranges.assign(48, 1);
    for (const auto& [x, y] : {std::pair{0.031, -0.052}, {-0.064, 0.017}, {0.072, 0.058}}) {
      for (Index row = 0; row < 48; ++row) {
        const Position& antenna = geometry.transmitters[row];
        const double path = 2 * (std::hypot(antenna[0] - x, antenna[1] - y) - 1);
        for (Index column = 0; column < 16; ++column) {
          const double cycles = geometry.frequencies[column] * path / 299792458.0;
          complete(row, column) += Sample(std::polar(1.0, -2 * std::numbers::pi * cycles));
        }
      }
    }
    echo = make_complete_echo(complete.clone(), false);
    subsample_echo(echo, {24, 16}, 3);
  }

  /// Returns the error of the echo that the joint solver completes, in decibels.
  double measure_error_db(runtime::StageExecutor& executor, const JointOptions& joint) const {
    const ImageGrid grid{{-0.12, 0.01, 25}, {-0.12, 0.01, 25}};
    const PixelSet pixels = make_pixel_set(grid);
    Progress progress;
    EchoCompletion completion =
        complete_echo(echo, {geometry, grid, pixels, {}, executor, {}}, {make_pixel_set},
                      {.method = "joint", .joint = joint}, progress);
    subtract_matrix(completion.samples, complete);
    return to_decibels(compute_energy(completion.samples) / compute_energy(complete));
  }

  PulseGeometry geometry{.frequencies = make_even_band(8e9, 3e9, 16)};
  ComplexMatrix complete{{48, 16}};
  Echo echo;
};

TESSAR_ON_EACH_BACKEND(Completion);

TEST_P(Completion, TheJointSolverPredictsMissingPulses) {
  runtime::StageExecutor executor = make_projection_executor(release_device());
  const ThinnedTurntable turntable;
  EXPECT_LT(turntable.measure_error_db(executor, {.strength = 30}), -20);
  EXPECT_LT(turntable.measure_error_db(executor, {.strength = 24, .segments = 3}), -10);
}

TEST(CompletionTraffic, IterationsMoveOnlyScalars) {
  runtime::StageExecutor executor = make_projection_executor(open_emulated_projection_gpu(0));
  const ThinnedTurntable turntable;
  const auto count_traffic = [&](double strength) {
    return emulator::count_traffic(
        [&] { EXPECT_LT(turntable.measure_error_db(executor, {.strength = strength}), -3); });
  };
  const emulator::Traffic few_steps = count_traffic(8);
  const emulator::Traffic more_steps = count_traffic(20);
  EXPECT_EQ(more_steps.bytes_to_device, few_steps.bytes_to_device);
  EXPECT_LT(more_steps.bytes_to_host, few_steps.bytes_to_host + 100);
}

TEST(UnevenSampling, AThinnedRailGetsItsPositionsBack) {
  PulseGeometry rail{.frequencies = make_even_band(10e9, 4e9, 12)};
  rail.transmitters = sample_track(21, [](double t) { return Position{t, 0, 0}; });
  EXPECT_FALSE(infer_even_sampling(rail, GapInference::any_long_step));
  const std::vector kept{0, 1, 3, 4, 8, 9, 10, 13, 15, 16, 20};
  PulseGeometry thinned = select_pulses(rail, kept);
  thinned.frequencies.erase(thinned.frequencies.begin() + 4);
  const EvenSampling even =
      infer_even_sampling(thinned, GapInference::thinned).value_or(EvenSampling{});
  ASSERT_EQ(even.geometry.get_echo_shape(), rail.get_echo_shape());
  EXPECT_EQ(even.rows, std::vector<Index>(kept.begin(), kept.end()));
  EXPECT_NEAR(even.geometry.transmitters[18][0], 0.4, 1e-12);
  EXPECT_NEAR(even.geometry.frequencies[4], rail.frequencies[4], 1);
}

TEST(UnevenSampling, ArbitraryStepsAreFilledOnlyOnRequestAndScansNever) {
  PulseGeometry geometry{.frequencies = {1e9}};
  std::mt19937 rng(5);
  std::exponential_distribution<double> random_step;
  double x = 0;
  geometry.transmitters = sample_track(40, [&](double /*t*/) {
    x += 0.1 + random_step(rng);
    return Position{x, 0, 0};
  });
  EXPECT_FALSE(infer_even_sampling(geometry, GapInference::thinned));
  EXPECT_TRUE(infer_even_sampling(geometry, GapInference::any_long_step));
  for (int pulse = 0; pulse < 40; ++pulse) {
    const int line = pulse / 10;
    geometry.transmitters[pulse] = {1.0 * (pulse % 10), 1.0 * line, 0};
  }
  EXPECT_FALSE(infer_even_sampling(geometry, GapInference::any_long_step));
}

}  // namespace
}  // namespace tessar::sar
