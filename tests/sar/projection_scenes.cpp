// Builds the scenes and the executors that the tests of the projection share.
#include "sar/projection_scenes.hpp"

#include <cmath>
#include <numbers>
#include <random>
#include <span>
#include <utility>

#include "cpu/cpu_backend.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"

namespace tessar::sar {

std::vector<double> make_even_band(double center, double bandwidth, int count) {
  std::vector<double> frequencies(count);
  for (int n = 0; n < count; ++n) frequencies[n] = center + bandwidth * ((n + 0.5) / count - 0.5);
  return frequencies;
}

std::vector<Position> sample_track(int count, const std::function<Position(double)>& locate) {
  std::vector<Position> track(count);
  for (int pulse = 0; pulse < count; ++pulse) track[pulse] = locate(pulse / (count - 1.0) - 0.5);
  return track;
}

PixelSet make_centered_grid(Shape shape, double spacing) {
  return {.shape = shape,
          .origin = {-spacing * static_cast<double>(shape.columns) / 2,
                     -spacing * static_cast<double>(shape.rows) / 2, 0},
          .column_step = {spacing, 0, 0},
          .row_step = {0, spacing, 0}};
}

PixelSet make_surface(Shape shape, const std::function<Position(double, double)>& locate) {
  return {.shape = shape,
          .locate_pixels = [=](const Window& window, std::span<Position> positions) {
            for (Index index = 0; index < std::ssize(positions); ++index) {
              const Index row = window.row + index / window.shape.columns;
              const Index column = window.column + index % window.shape.columns;
              positions[index] = locate(static_cast<double>(row), static_cast<double>(column));
            }
          }};
}

Position locate_test_pixel(const PixelSet& pixels, Index index) {
  const Index row = index / pixels.shape.columns;
  const Index column = index % pixels.shape.columns;
  Position position = pixels.origin;
  if (pixels.locate_pixels) {
    pixels.locate_pixels({row, column, {1, 1}}, {&position, 1});
    return position;
  }
  const Index layer = row / pixels.shape.rows;
  for (int axis = 0; axis < 3; ++axis) {
    position[axis] += pixels.layer_step[axis] * static_cast<double>(layer) +
                      pixels.row_step[axis] * static_cast<double>(row % pixels.shape.rows) +
                      pixels.column_step[axis] * static_cast<double>(column);
  }
  return position;
}

SyntheticScene make_spotlight_scene(std::string name, double range, double squint, Shape shape,
                                    int pulse_count) {
  const double leg = range / std::numbers::sqrt2;
  PulseGeometry geometry{.frequencies = make_even_band(9.6e9, 300e6, 48)};
  geometry.transmitters = sample_track(pulse_count, [&](double t) {
    return Position{-leg * std::cos(squint), leg * std::sin(squint) + t * range * 0.02, leg};
  });
  for (const auto& [x, y, z] : geometry.transmitters) {
    geometry.reference_ranges.push_back(std::hypot(x, y, z));
  }
  return {std::move(name), std::move(geometry), make_centered_grid(shape, 0.4)};
}

SyntheticScene make_deep_scene() {
  SyntheticScene scene = make_spotlight_scene("deep", 1500, 0.1, {530, 70}, 1500);
  scene.geometry.frequencies = make_even_band(9.6e9, 300e6, 8);
  return scene;
}

ComplexMatrix make_white_noise(Shape shape, unsigned seed) {
  std::mt19937 rng(seed);
  std::normal_distribution<float> normal;
  ComplexMatrix noise(shape);
  for (Sample& cell : noise.get_cells()) cell = {normal(rng), normal(rng)};
  return noise;
}

runtime::StageExecutor make_projection_executor(std::unique_ptr<Device> device) {
  using Kind = runtime::DeviceRequest::Kind;
  if (device->get_name() == "cpu") {
    return runtime::StageExecutor(runtime::DeviceSelector({Kind::cpu}, std::move(device)));
  }
  return runtime::StageExecutor(runtime::DeviceSelector(
      {Kind::cuda, 0}, cpu::make_device(), {[&](int /*ordinal*/) { return std::move(device); }}));
}

std::unique_ptr<Device> open_emulated_projection_gpu(int ordinal) {
  cuda::DeviceProperties properties = emulator::get_large_gpu();
  properties.ordinal = ordinal;
  return cuda::make_device(emulator::make_runtime(properties, emulator::Order::ascending));
}

WideSample compute_inner_product(const ComplexMatrix& a, const ComplexMatrix& b) {
  WideSample sum;
  for (Index index = 0; index < a.get_shape().count_cells(); ++index) {
    sum += std::conj(WideSample(a.data()[index])) * WideSample(b.data()[index]);
  }
  return sum;
}

double measure_adjoint_error(MatrixProjector& projector, const ComplexMatrix& echo) {
  const ComplexMatrix image = projector.backproject(echo);
  ComplexMatrix input = make_white_noise(image.get_shape(), 5);
  const auto weight = static_cast<float>(4 / std::sqrt(compute_inner_product(image, image).real()));
  for (Index index = 0; index < image.get_shape().count_cells(); ++index) {
    input.data()[index] += weight * image.data()[index];
  }
  const WideSample expected = compute_inner_product(input, image);
  return std::abs(compute_inner_product(projector.project(input), echo) - expected) /
         std::abs(expected);
}

}  // namespace tessar::sar
