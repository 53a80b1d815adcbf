// Tests that echoes on a GPU give the CPU's images, and that nothing large passes through the host.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <memory>
#include <numbers>
#include <random>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"
#include "sar/commands/array_command.hpp"
#include "support/reference.hpp"

namespace tessar::sar {
namespace {

constexpr float missing_sample = std::numeric_limits<float>::quiet_NaN();

/// The parameters of a simulated echo.
struct TestScene {
  Shape shape{48, 40};
  double missing_lines = 0.15;  ///< The fraction of the bursts and of the frequencies.
  double missing_samples = 0;   ///< The fraction of the remaining samples.
  double max_phase_error = 0;   ///< Of a burst, in radians.
  bool is_on_grid = false;      ///< Otherwise there is also noise.
  unsigned seed = 1;
};

/// Returns the echo of four scatterers. Missing bursts are zero, and other gaps are NaN.
ComplexMatrix simulate_test_echo(const TestScene& scene) {
  std::mt19937 rng(scene.seed);
  const auto draw = [&] { return static_cast<double>(rng()) / 0x1p32; };
  const auto draw_step = [&](Index size) {
    const double cell = draw() * static_cast<double>(size);
    return 2 * std::numbers::pi * (scene.is_on_grid ? std::floor(cell) : cell) /
           static_cast<double>(size);
  };
  const auto [rows, columns] = scene.shape;
  ComplexMatrix samples(scene.shape);
  for (const double amplitude : {1.0, 0.7, 0.4, 0.2}) {
    const double row_step = draw_step(rows);
    const double column_step = draw_step(columns);
    for (Index cell = 0; cell < rows * columns; ++cell) {
      const auto [row, column] = std::div(cell, columns);
      samples.data()[cell] +=
          Sample(std::polar(amplitude, row_step * static_cast<double>(row) +
                                           column_step * static_cast<double>(column)));
    }
  }
  std::vector<double> column_draws(columns);
  std::ranges::generate(column_draws, draw);
  for (Index row = 0; row < rows; ++row) {
    const bool is_missing = draw() < scene.missing_lines;
    const auto error = Sample(std::polar(1.0, scene.max_phase_error * (2 * draw() - 1)));
    for (Index column = 0; column < columns; ++column) {
      Sample& sample = samples(row, column);
      if (!scene.is_on_grid) {
        sample += Sample(std::polar(0.2 * draw(), 2 * std::numbers::pi * draw()));
      }
      sample *= is_missing ? 0 : error;
      const bool is_gap =
          column_draws[column] < scene.missing_lines || draw() < scene.missing_samples;
      if (is_gap) sample = missing_sample;
    }
  }
  return samples;
}

/// Runs on the emulator in both thread orders, where it also counts the traffic, and on a GPU.
class GpuImages : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() != "gpu") {
      driver_ = {[this](int ordinal) { return cache_.open_device(ordinal); }, [] { return 1; }};
    }
    try {
      device_ = driver_.open_device(0);
    } catch (const Error& error) {
      if (std::getenv("TESSAR_REQUIRE_GPU") != nullptr) throw;  // NOLINT(concurrency-mt-unsafe)
      GTEST_SKIP() << error.what();
    }
  }

  /// Returns the images of `count` echoes that lie in `stack` one below the other, formed in a
  /// repeated call on the GPU. Expects that call to allocate nothing and to stage nothing.
  std::vector<Sample> form_on_gpu(const ImageOptions& options, const ComplexMatrix& stack,
                                  Index count = 1) {
    GpuMemory& memory = *device_->get_gpu_memory();
    const auto source = memory.allocate_bytes(stack.get_cells().size_bytes());
    memory.copy_bytes(source.get(), stack.data(), stack.get_cells().size_bytes());
    const Shape shape{stack.get_row_count() / count, stack.get_column_count()};
    const GpuEchoes echoes{{reinterpret_cast<const Sample*>(source.get()), shape, shape.columns, 1},
                           count,
                           shape.count_cells()};
    const auto [image_count, image] = compute_gpu_image_shape(options, echoes);
    std::vector<Sample> images(image_count * image.count_cells());
    const auto target = memory.allocate_bytes(std::span(images).size_bytes());
    const auto run = [&] {
      Progress silent;
      run_gpu_images(options, echoes, reinterpret_cast<Sample*>(target.get()), silent, driver_);
      memory.wait_until_idle();
    };
    run();
    traffic = emulator::count_traffic(run);
    // How many streams run at once, and so the memory in use, varies from call to call.
    if (image_count == 1) {
      EXPECT_EQ(traffic.allocations, 0);
    }
    EXPECT_EQ(traffic.bytes_within_device + traffic.pinnings + traffic.compilations, 0);
    memory.copy_bytes(images.data(), target.get(), std::span(images).size_bytes());
    return images;
  }

  /// Expects the GPU's images of `stack` to be within `tolerance` of the CPU's, with at most 64 KiB
  /// of transfers for each.
  void expect_cpu_images(ImageOptions options, const ComplexMatrix& stack, double tolerance,
                         Index count = 1) {
    const std::vector<Sample> actual = form_on_gpu(options, stack, count);
    options.common.device.kind = runtime::DeviceRequest::Kind::cpu;
    options.echo.files = {"<echo>"};
    const Shape shape{stack.get_row_count() / count, stack.get_column_count()};
    std::vector<Sample> expected;
    std::size_t image_count = 0;
    for (Index i = 0; i < count; ++i) {
      options.echo.arrays["<echo>"] = {
          reinterpret_cast<const std::byte*>(&stack(i * shape.rows, 0)),
          io::ArrayView::Type::complex64, shape, shape.columns * Index{sizeof(Sample)},
          sizeof(Sample)};
      Progress silent;
      for (const ComplexMatrix& image : run_image(options, {silent}).images) {
        expected.append_range(image.get_cells());
        ++image_count;
      }
    }
    ASSERT_EQ(actual.size(), expected.size());
    EXPECT_LT(reference::compute_relative_error(reference::convert_to_double(actual),
                                                reference::convert_to_double(expected)),
              tolerance);
    EXPECT_LE(get_host_bytes(), image_count * (64 << 10));
    RecordProperty("host_bytes", static_cast<int>(get_host_bytes()));
  }

  [[nodiscard]] std::size_t get_host_bytes() const {
    return traffic.bytes_to_device + traffic.bytes_to_host;
  }

  emulator::Traffic traffic;  ///< Of the last `form_on_gpu`. It stays zero on a real GPU.

 private:
  cuda::DeviceCache cache_{[](int /*ordinal*/) {
    return GetParam() == "emulated_large"
               ? emulator::make_runtime(emulator::get_large_gpu(), emulator::Order::ascending)
               : emulator::make_runtime(emulator::get_small_gpu(), emulator::Order::descending);
  }};
  runtime::GpuDriver driver_;
  std::unique_ptr<Device> device_;
};

INSTANTIATE_TEST_SUITE_P(, GpuImages, testing::Values("emulated_large", "emulated_small", "gpu"),
                         [](const auto& test) { return test.param; });

/// The shape of an echo that takes more than 64 KiB.
constexpr Shape large_shape{101, 90};

TEST_P(GpuImages, CompleteEchoInEachOrientation) {
  const ComplexMatrix echo = simulate_test_echo({.shape = large_shape, .missing_lines = 0});
  expect_cpu_images({}, echo, 2e-6);
  expect_cpu_images({.echo = {.rows = RowAxis::frequencies, .conjugate = true}}, echo, 2e-6);
  expect_cpu_images({.echo = {.range_compressed = true}}, echo, 2e-6);
}

TEST_P(GpuImages, TaperAndUpsampling) {
  const ComplexMatrix echo = simulate_test_echo({.shape = large_shape});
  expect_cpu_images({.imaging = {"fft"}, .presentation = {{Taper::Kind::taylor}, 2}}, echo, 3e-6);
  expect_cpu_images({.echo = {.range_compressed = true},
                     .imaging = {"fft"},
                     .presentation = {{Taper::Kind::hann}}},
                    echo, 3e-6);
}

TEST_P(GpuImages, OmpWithFixedAtomCounts) {
  const ImageOptions options{.imaging = {.atoms = {{4, 4}}}};
  expect_cpu_images(options, simulate_test_echo({.shape = large_shape, .is_on_grid = true}), 1e-5);
  expect_cpu_images(
      options, simulate_test_echo({.shape = {16, 24}, .missing_samples = 0.1, .is_on_grid = true}),
      1e-5);
}

TEST_P(GpuImages, JointSolverReplaysOneGraphPerStep) {
  const ComplexMatrix echo = simulate_test_echo({.shape = large_shape});
  expect_cpu_images({.imaging = {.joint = {.strength = 12, .segments = 3}}}, echo, 1e-4);
  // Its 20 steps would take 80 launches.
  EXPECT_LT(traffic.launches, 50);
  expect_cpu_images({.imaging = {.joint = {.strength = 8}, .oversample = 1}},
                    simulate_test_echo({.shape = {16, 20}}), 1e-3);
}

TEST_P(GpuImages, Extrapolation) {
  expect_cpu_images({.imaging = {.joint = {.strength = 10}, .extrapolation = {2, 1.5}}},
                    simulate_test_echo({.shape = {11, 14}}), 1e-4);
}

TEST_P(GpuImages, Autofocus) {
  expect_cpu_images(
      {.focus = {.autofocus = true}},
      simulate_test_echo({.shape = large_shape, .missing_lines = 0, .max_phase_error = 1}), 2e-3);
  expect_cpu_images({.imaging = {.joint = {.strength = 10}}, .focus = {.autofocus = true}},
                    simulate_test_echo({.shape = {24, 16}, .max_phase_error = 1}), 2e-3);
}

TEST_P(GpuImages, StacksAndFrames) {
  const ComplexMatrix stack = simulate_test_echo({.shape = {60, 20}, .is_on_grid = true});
  expect_cpu_images({.imaging = {.atoms = {{3, 4}}}}, stack, 1e-4, 3);
  expect_cpu_images({.imaging = {"fft"}, .frames = FrameLayout{32, 9}}, stack, 2e-6);
}

TEST_P(GpuImages, RejectsInfiniteAndEmptyEchoes) {
  ComplexMatrix echo({4, 6});
  const auto expect_error = [&](std::string_view text) {
    try {
      form_on_gpu({}, echo);
      ADD_FAILURE() << "no error with " << text;
    } catch (const Error& error) {
      EXPECT_TRUE(std::string_view(error.what()).contains(text)) << error.what();
    }
  };
  echo(1, 1) = missing_sample;
  expect_error("every sample is zero or missing");
  echo(2, 5) = std::numeric_limits<float>::infinity();
  expect_error("sample 5 of burst 2 is infinite");
}

/// The tests with cross-validation, which take the emulator too long for a second thread order.
using ValidatedGpuImages = GpuImages;
INSTANTIATE_TEST_SUITE_P(, ValidatedGpuImages, testing::Values("emulated_small", "gpu"),
                         [](const auto& test) { return test.param; });

TEST_P(ValidatedGpuImages, JointSolver) {
  const JointOptions joint{.segments = 1, .texture = Texture::mixed};
  expect_cpu_images({.imaging = {.joint = joint}}, simulate_test_echo({.shape = {32, 32}}), 1e-3);
}

// A range-compressed echo needs OMP along one axis only, which halves the emulator's time.
TEST_P(ValidatedGpuImages, DefaultMethodFillsAnExactSceneByOmp) {
  expect_cpu_images({.echo = {.range_compressed = true}},
                    simulate_test_echo({.shape = {32, 12}, .is_on_grid = true}), 1e-5);
}

TEST_P(ValidatedGpuImages, DefaultMethodComparesTheJointSolverWithOmp) {
  expect_cpu_images({.echo = {.range_compressed = true}}, simulate_test_echo({.shape = {20, 16}}),
                    0.02);
}

TEST_P(ValidatedGpuImages, DefaultMethodOnALargeEcho) {
  if (GetParam() != "gpu") GTEST_SKIP() << "the emulator would take minutes";
  // Rounding can change which of two equally good models is selected.
  expect_cpu_images({}, simulate_test_echo({.shape = {1024, 512}}), 0.02);
}

}  // namespace
}  // namespace tessar::sar
