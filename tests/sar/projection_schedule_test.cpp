// Tests how a projection is divided among threads, regions and GPUs.
#include <gtest/gtest.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <filesystem>
#include <span>
#include <string>

#include "core/matrix_ops.hpp"
#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "emulator/traffic.hpp"
#include "sar/projection_scenes.hpp"

namespace tessar::sar {
namespace {

bool have_equal_bits(const ComplexMatrix& a, const ComplexMatrix& b) {
  return std::ranges::equal(std::as_bytes(a.get_cells()), std::as_bytes(b.get_cells()));
}

/// The result of a back-projection in regions, with the numbers of its reads and writes.
struct StreamedImage {
  ComplexMatrix image;
  Index read_pulse_count = 0;
  int region_count = 0;
};

StreamedImage stream_image(Projector& projector, const ComplexMatrix& echo, Shape shape,
                           const std::filesystem::path& scratch_directory) {
  StreamedImage result{ComplexMatrix(shape)};
  Progress progress;
  projector.backproject(
      [&](Index first, std::span<Sample> samples) {
        result.read_pulse_count += std::ssize(samples) / echo.get_column_count();
        std::copy_n(&echo(first, 0), samples.size(), samples.begin());
      },
      [&](const Window& window, std::span<const Sample> pixels) {
        ++result.region_count;
        for (Index row = 0; row < window.shape.rows; ++row) {
          std::copy_n(&pixels[row * window.shape.columns], window.shape.columns,
                      &result.image(window.row + row, window.column));
        }
      },
      1, progress, scratch_directory);
  return result;
}

TEST(ProjectionSchedule, TheImageDoesNotDependOnThreadsOrRegions) {
  runtime::StageExecutor executor = make_projection_executor(cpu::make_device());
  SyntheticScene scene = make_spotlight_scene("large", 3000, 0.1, {700, 500}, 100);
  scene.pixels = make_surface(scene.pixels.shape, [](double row, double column) {
    return Position{0.1 * column, 0.1 * row, row < 300 ? NAN : std::sin(row / 50)};
  });
  const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 4);
  for (const ProjectionAlgorithm algorithm : both_algorithms) {
    MatrixProjector unlimited(scene, {60, algorithm}, executor);
    const ComplexMatrix expected = unlimited.backproject(echo);
    tbb::task_arena(1).execute([&] {
      EXPECT_TRUE(have_equal_bits(unlimited.backproject(echo), expected));
      MatrixProjector limited(scene, {60, algorithm}, executor, MemoryLimit(6 << 20));
      for (const std::string& directory : {std::string(), testing::TempDir()}) {
        const StreamedImage streamed =
            stream_image(limited.get_projector(), echo, expected.get_shape(), directory);
        EXPECT_GT(streamed.region_count, 2);
        EXPECT_TRUE(have_equal_bits(streamed.image, expected));
      }
      EXPECT_LT(measure_adjoint_error(limited, echo), 1e-5);
    });
  }
}

TEST(ProjectionSchedule, RegionsShareOnePassThroughAScratchFile) {
  SyntheticScene scene = make_spotlight_scene("spilled", 3000, 0.1, {512, 512}, 800);
  scene.geometry.frequencies = make_even_band(9.6e9, 300e6, 8);
  const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 4);
  for (const bool on_gpu : {false, true}) {
    runtime::StageExecutor executor =
        make_projection_executor(on_gpu ? open_emulated_projection_gpu(0) : cpu::make_device());
    tbb::task_arena(1).execute([&] {
      MatrixProjector projector(scene, {40, ProjectionAlgorithm::fast}, executor,
                                MemoryLimit(3 << 20));
      StreamedImage spilled =
          stream_image(projector.get_projector(), echo, scene.pixels.shape, testing::TempDir());
      const StreamedImage reread =
          stream_image(projector.get_projector(), echo, scene.pixels.shape, {});
      EXPECT_EQ(spilled.read_pulse_count, 800);
      EXPECT_GE(reread.read_pulse_count, 3 * 800);
      subtract_matrix(spilled.image, reread.image);
      EXPECT_LT(compute_energy(spilled.image), 1e-11 * compute_energy(reread.image));
    });
  }
}

TEST(ProjectionSchedule, SeveralGpusGiveTheImageOfOne) {
  const SyntheticScene scene = make_spotlight_scene("shared", 3000, 0.1, {140, 70});
  const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 4);
  runtime::StageExecutor one = make_projection_executor(open_emulated_projection_gpu(0));
  runtime::StageExecutor two(
      runtime::DeviceSelector({runtime::DeviceRequest::Kind::cuda}, cpu::make_device(),
                              {open_emulated_projection_gpu, [] { return 2; }}));
  EXPECT_TRUE(have_equal_bits(
      MatrixProjector(scene, {60, ProjectionAlgorithm::fast}, two).backproject(echo),
      MatrixProjector(scene, {60, ProjectionAlgorithm::fast}, one).backproject(echo)));
  EXPECT_GT(two.get_shard_counts().computed, 1);
}

TEST(ProjectionSchedule, GpuArraysStayOnTheGpu) {
  SyntheticScene scene = make_spotlight_scene("resident", 3000, 0.1, {64, 128});
  scene.geometry.frequencies = make_even_band(9.6e9, 300e6, 256);
  const ComplexMatrix echo = make_white_noise(scene.geometry.get_echo_shape(), 4);
  runtime::StageExecutor executor = make_projection_executor(open_emulated_projection_gpu(0));
  MatrixProjector projector(scene, {60, ProjectionAlgorithm::fast}, executor);
  const ComplexMatrix expected = projector.project(projector.backproject(echo));

  GpuMemory& memory = *executor.get_devices().get_active_device().get_gpu_memory();
  const std::size_t echo_bytes = echo.get_cells().size_bytes();
  const auto samples = memory.allocate_bytes(echo_bytes);
  constexpr Index echo_stride = 256 * sizeof(Sample);
  constexpr Index image_stride = 130 * sizeof(Sample);
  const auto pixels = memory.allocate_bytes(64 * image_stride);
  memory.copy_bytes(samples.get(), echo.data(), echo_bytes);
  const emulator::Traffic traffic = emulator::count_traffic([&] {
    Progress progress;
    const DeviceLocation gpu;
    projector.get_projector().backproject({samples.get(), echo_stride, gpu},
                                          {pixels.get(), image_stride, gpu}, 1, progress);
    projector.get_projector().project({pixels.get(), image_stride, gpu},
                                      {samples.get(), echo_stride, gpu}, 1, progress);
  });
  EXPECT_EQ(traffic.bytes_to_host, 0U);
  EXPECT_LT(traffic.bytes_to_device, echo_bytes / 4);
  ComplexMatrix actual(echo.get_shape());
  memory.copy_bytes(actual.data(), samples.get(), echo_bytes);
  EXPECT_TRUE(have_equal_bits(actual, expected));
}

TEST(ProjectionSchedule, ProgressAddsUpToOneAndCancels) {
  struct CountingProgress : Progress {
    void report_progress(double fraction) override {
      if (total.fetch_add(fraction) > limit) throw Error("cancelled");
    }
    std::atomic<double> total = 0;
    double limit = 1.5;
  } progress;
  runtime::StageExecutor executor = make_projection_executor(cpu::make_device());
  const SyntheticScene scene = make_deep_scene();
  Projector projector(scene.geometry, scene.pixels, {}, executor, {}, progress);
  ComplexMatrix echo(scene.geometry.get_echo_shape());
  ComplexMatrix image(scene.pixels.get_image_shape());
  projector.backproject(make_input_view(echo), make_output_view(image), 1, progress);
  EXPECT_NEAR(progress.total, 1, 1e-9);
  EXPECT_THROW(projector.project(make_input_view(image), make_output_view(echo), 1, progress),
               Error);
}

}  // namespace
}  // namespace tessar::sar
