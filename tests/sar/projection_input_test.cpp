// Tests the projection on extreme and on invalid arguments.
#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <functional>
#include <numbers>
#include <string>

#include "cpu/cpu_backend.hpp"
#include "sar/projection_scenes.hpp"

namespace tessar::sar {
namespace {

TEST(ProjectionInput, AnAntennaAtInfinityGivesPlaneWaves) {
  SyntheticScene scene = make_spotlight_scene("plane waves", 1e12, 0.3, {40, 40});
  const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 6);
  runtime::StageExecutor executor = make_projection_executor(cpu::make_device());
  const ComplexMatrix image =
      MatrixProjector(scene, {80, ProjectionAlgorithm::fast}, executor).backproject(echo);
  const Position point = locate_test_pixel(scene.pixels, 0);
  WideSample expected;
  for (Index pulse = 0; pulse < echo.get_row_count(); ++pulse) {
    const auto [x, y, z] = scene.geometry.transmitters[pulse];
    const double path = -2 * (x * point[0] + y * point[1]) / std::hypot(x, y, z);
    for (Index n = 0; n < echo.get_column_count(); ++n) {
      const double cycles = scene.geometry.frequencies[n] * path / 299792458.0;
      expected += WideSample(echo(pulse, n)) * std::polar(1.0, 2 * std::numbers::pi * cycles);
    }
  }
  const double rms = std::sqrt(compute_inner_product(echo, echo).real());
  EXPECT_LT(std::abs(WideSample(image(0, 0)) - expected), 1e-4 * rms);
}

TEST(ProjectionInput, ExcludingEveryPixelGivesZeros) {
  SyntheticScene scene = make_spotlight_scene("excluded", 3000, 0, {});
  scene.pixels =
      make_surface({3, 40}, [](double row, double column) { return Position{row, column, NAN}; });
  runtime::StageExecutor executor = make_projection_executor(cpu::make_device());
  MatrixProjector projector(scene, {}, executor);
  const ComplexMatrix image =
      projector.backproject(make_white_noise(scene.geometry.get_echo_shape(), 1));
  const ComplexMatrix echo = projector.project(make_white_noise(image.get_shape(), 2));
  EXPECT_EQ(compute_inner_product(image, image) + compute_inner_product(echo, echo), WideSample{});
}

TEST(ProjectionInput, InvalidArgumentsAreRefused) {
  runtime::StageExecutor executor = make_projection_executor(cpu::make_device());
  const SyntheticScene valid = make_spotlight_scene("valid", 3000, 0, {40, 40});
  const auto get_refusal = [&](const std::function<void(SyntheticScene&)>& change) {
    SyntheticScene scene = valid;
    change(scene);
    try {
      const MatrixProjector projector(scene, {}, executor);
    } catch (const UsageError& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  EXPECT_EQ(get_refusal([](auto& scene) { scene.geometry.receivers.resize(7); }),
            "the geometry has 240 transmitter positions but 7 receiver positions");
  EXPECT_EQ(get_refusal([](auto& scene) { scene.geometry.transmitters[5][1] = NAN; }),
            "the antenna position at index 5 is not finite");
  EXPECT_EQ(get_refusal([](auto& scene) { scene.geometry.frequencies.clear(); }),
            "cannot project 240 pulses of 0 frequencies");
  EXPECT_TRUE(
      get_refusal([](auto& scene) { scene.pixels.column_step[0] = 1e9; }).contains("range bins"));
  EXPECT_THROW(MatrixProjector(valid, {81}, executor), UsageError);
  EXPECT_THROW(MatrixProjector(valid, {}, executor, MemoryLimit(1e5)), MemoryError);
}

}  // namespace
}  // namespace tessar::sar
