// Compares back-projection and forward projection with their defining sums in float64.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <random>
#include <vector>

#include "sar/projection_scenes.hpp"
#include "support/each_backend.hpp"

namespace tessar::sar {
namespace {

std::vector<SyntheticScene> list_far_scenes(std::mt19937& rng) {
  std::normal_distribution<double> normal;
  std::vector<SyntheticScene> scenes;
  scenes.push_back(make_spotlight_scene("orbit", 7e5, 0, {70, 45}));
  scenes.back().geometry.reference_ranges.clear();
  scenes.push_back(make_spotlight_scene("squinted drone", 300, 0.7, {45, 70}));

  scenes.push_back(make_spotlight_scene("bistatic with a sweep per pulse", 5e3, 0.2, {40, 70}));
  PulseGeometry& bistatic = scenes.back().geometry;
  bistatic.receivers =
      sample_track(240, [](double t) { return Position{-400, 900 + 9 * t, 200 + t}; });
  for (int pulse = 0; pulse < 240; ++pulse) {
    bistatic.sweeps.push_back({9.75e9 + 1e6 * normal(rng), -6e6 + 1e3 * normal(rng)});
  }

  scenes.push_back(make_spotlight_scene("Earth-centred terrain with holes", 2e4, 0.3, {}));
  const Position site{5.1e5, -4.87e6, 4.08e6};
  for (Position& antenna : scenes.back().geometry.transmitters) {
    for (int axis = 0; axis < 3; ++axis) antenna[axis] += site[axis];
  }
  scenes.back().pixels = make_surface({70, 75}, [=](double row, double column) {
    const bool is_hole = (row < 35 && column < 33) || std::fmod(row * 75 + column, 37) == 0;
    return Position{site[0] + 0.2 * column + 0.1 * row, site[1] + 0.1 * column - 0.2 * row,
                    is_hole ? NAN : site[2] + std::sin(row / 9) * std::cos(column / 7)};
  });

  scenes.push_back(make_spotlight_scene("rough track", 500, 0, {33, 66}));
  scenes.back().can_merge = false;
  for (Position& antenna : scenes.back().geometry.transmitters) antenna[2] += 0.05 * normal(rng);
  scenes.push_back(make_spotlight_scene("one displaced pulse", 500, 0, {33, 66}));
  scenes.back().can_merge = false;
  scenes.back().geometry.transmitters[101][2] += 0.01;

  for (const double spacing : {2.0, 60.0}) {
    scenes.push_back(make_spotlight_scene(fmt::format("{} m pixels", spacing), 1e4, 0.5, {}, 40));
    scenes.back().pixels = make_centered_grid({20, 35}, spacing);
    scenes.back().can_merge = false;
  }
  return scenes;
}

std::vector<SyntheticScene> list_near_scenes(std::mt19937& rng) {
  std::uniform_real_distribution<double> uniform(-1, 1);
  std::vector<SyntheticScene> scenes;
  PulseGeometry rail{.frequencies = make_even_band(10e9, 4e9, 41)};
  rail.transmitters =
      sample_track(200, [&](double t) { return Position{-1, 0.6 * t + 1e-3 * uniform(rng), 0}; });
  scenes.push_back({"uneven rail", rail, make_centered_grid({66, 50}, 0.004)});

  rail.transmitters = sample_track(200, [](double t) { return Position{0.2 * t, 0, 0.05}; });
  scenes.push_back({"5 cm above a rail", rail, make_centered_grid({40, 40}, 0.002)});
  rail.transmitters = sample_track(41, [](double t) { return Position{0.16 * t, 0, 0}; });
  scenes.push_back({"antennas on pixels", rail, make_centered_grid({40, 40}, 0.004), false});

  PulseGeometry circle{.permittivity = 2};
  circle.transmitters = sample_track(500, [](double t) {
    return Position{0.5 * std::cos(6.28 * t), 0.5 * std::sin(6.28 * t), 0.2};
  });
  for (int n = 0; n < 20; ++n) circle.frequencies.push_back(2.5e9 + 1.5e9 * uniform(rng));
  scenes.push_back({"circle with uneven frequencies", circle, make_centered_grid({20, 36}, 0.005)});
  scenes.back().pixels.layer_count = 2;
  scenes.back().pixels.layer_step = {0, 0, 0.03};

  PulseGeometry scanner{.frequencies = {44.56e9}};
  for (int index = 0; index < 15 * 15; ++index) {
    const int line = index / 15;
    scanner.transmitters.push_back({0.002 * (index % 15), 0.002 * line, 0.05});
  }
  scenes.push_back({"one frequency", scanner, make_centered_grid({1, 37}, 0.002), false});
  scenes.back().pixels.layer_count = 19;
  scenes.back().pixels.layer_step = {0, 0, -0.002};
  return scenes;
}

std::vector<SyntheticScene> list_projection_scenes() {
  std::mt19937 rng(19);
  std::vector<SyntheticScene> scenes = list_far_scenes(rng);
  scenes.append_range(list_near_scenes(rng));
  return scenes;
}

/// Returns the matched filter of `echo` at `point`, or 0 if the point is excluded.
WideSample sum_matched_filter(const PulseGeometry& geometry, const ComplexMatrix& echo,
                              const Position& point) {
  WideSample sum;
  if (std::isnan(point[2])) return sum;
  const auto measure_range = [&](const Position& antenna) {
    return std::hypot(antenna[0] - point[0], antenna[1] - point[1], antenna[2] - point[2]);
  };
  const auto& receivers = geometry.receivers.empty() ? geometry.transmitters : geometry.receivers;
  for (Index pulse = 0; pulse < echo.get_row_count(); ++pulse) {
    const double path =
        std::sqrt(geometry.permittivity) *
            (measure_range(geometry.transmitters[pulse]) + measure_range(receivers[pulse])) -
        2 * (geometry.reference_ranges.empty() ? 0 : geometry.reference_ranges[pulse]);
    for (int n = 0; n < echo.get_column_count(); ++n) {
      const Sample sample = echo(pulse, n);
      if (sample == Sample{}) continue;
      const double frequency = geometry.sweeps.empty()
                                   ? geometry.frequencies[n]
                                   : geometry.sweeps[pulse].start + n * geometry.sweeps[pulse].step;
      const double cycles = frequency * path / 299792458.0;
      sum +=
          WideSample(sample) * std::polar(1.0, 2 * std::numbers::pi * (cycles - std::rint(cycles)));
    }
  }
  return sum;
}

/// The float64 image of an echo at the corners of a scene and at random pixels.
class ImageReference {
 public:
  ImageReference(const SyntheticScene& scene, const ComplexMatrix& echo) {
    const Shape shape = scene.pixels.get_image_shape();
    indices_ = {0, shape.columns - 1, shape.count_cells() - shape.columns, shape.count_cells() - 1};
    std::mt19937 rng(3);
    std::uniform_int_distribution<Index> random_index(0, shape.count_cells() - 1);
    while (indices_.size() < 48) indices_.push_back(random_index(rng));
    for (const Index index : indices_) {
      values_.push_back(
          sum_matched_filter(scene.geometry, echo, locate_test_pixel(scene.pixels, index)));
    }
  }

  /// Returns the relative L2 error of `image` in decibels.
  [[nodiscard]] double measure_error_db(const ComplexMatrix& image) const {
    double error = 0;
    double energy = 0;
    for (std::size_t probe = 0; probe < indices_.size(); ++probe) {
      error += std::norm(WideSample(image.data()[indices_[probe]]) - values_[probe]);
      energy += std::norm(values_[probe]);
    }
    return 10 * std::log10(error / energy);
  }

 private:
  std::vector<Index> indices_;
  std::vector<WideSample> values_;
};

TESSAR_ON_EACH_BACKEND(Projection);

TEST_P(Projection, BothAlgorithmsMeetTheAccuracy) {
  runtime::StageExecutor executor = make_projection_executor(release_device());
  for (const SyntheticScene& scene : list_projection_scenes()) {
    const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 1);
    const ImageReference reference(scene, echo);
    for (const double accuracy : {40, 60, 80}) {
      for (const ProjectionAlgorithm algorithm : both_algorithms) {
        SCOPED_TRACE(fmt::format("{}, {} dB, fast: {}", scene.name, accuracy,
                                 algorithm == ProjectionAlgorithm::fast));
        MatrixProjector projector(scene, {accuracy, algorithm}, executor);
        EXPECT_LT(reference.measure_error_db(projector.backproject(echo)), -accuracy);
        const ProjectionAlgorithm used = projector.get_projector().get_summary().algorithm;
        EXPECT_TRUE(used == algorithm ||
                    (algorithm == ProjectionAlgorithm::fast && !scene.can_merge));
      }
    }
  }
}

TEST_P(Projection, ForwardProjectionIsTheAdjoint) {
  runtime::StageExecutor executor = make_projection_executor(release_device());
  int case_index = 0;
  for (const SyntheticScene& scene : list_projection_scenes()) {
    const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 2);
    for (const ProjectionAlgorithm algorithm : both_algorithms) {
      MatrixProjector projector(scene, {40.0 + 20 * (case_index++ % 3), algorithm}, executor);
      EXPECT_LT(measure_adjoint_error(projector, echo), 1e-5) << scene.name;
    }
  }
}

TEST_P(Projection, SeveralLevelsMeetTheAccuracyAtTheBandEdge) {
  runtime::StageExecutor executor = make_projection_executor(release_device());
  const SyntheticScene scene = make_deep_scene();
  ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 3);
  for (Index pulse = 0; pulse < echo.get_row_count(); ++pulse) {
    std::ranges::fill(echo.get_row(pulse).first(echo.get_column_count() - 1), Sample{});
  }
  const ImageReference reference(scene, echo);
  for (const double accuracy : {40, 80}) {
    MatrixProjector projector(scene, {accuracy, ProjectionAlgorithm::automatic}, executor);
    EXPECT_GE(projector.get_projector().get_summary().level_count, 2);
    EXPECT_LT(reference.measure_error_db(projector.backproject(echo)), -accuracy);
    EXPECT_LT(measure_adjoint_error(projector, echo), 1e-5);
  }
}

}  // namespace
}  // namespace tessar::sar
