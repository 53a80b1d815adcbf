// Forms complete images on every back end, so that the emulator also runs cross-validation.
#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <utility>

#include "cpu/cpu_backend.hpp"
#include "cpu/sar/linear_algebra.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"
#include "sar/imaging/imaging.hpp"
#include "support/each_backend.hpp"
#include "support/reference.hpp"

namespace tessar::sar {
namespace {

using reference::compute_relative_error;
using reference::convert_to_double;

TESSAR_ON_EACH_BACKEND(Image);

TEST_P(Image, EachMethodRecoversOnGridScatterers) {
  const Shape shape{27, 20};
  const std::vector<std::uint8_t> bursts(shape.rows, 1);
  const std::vector<std::uint8_t> frequencies(shape.columns, 1);
  ComplexMatrix samples(shape);
  ComplexMatrix truth(shape);
  for (const auto& [p, q] : {std::pair{2, 19}, {20, 4}}) {
    truth((p + 13) % 27, (q + 10) % 20) = 1;
    const auto along = reference::make_fourier_atom(bursts, p);
    const auto across = reference::make_fourier_atom(frequencies, q);
    for (Index cell = 0; cell < shape.count_cells(); ++cell) {
      samples.get_cells()[cell] += Sample(along[cell / 20] * across[cell % 20]);
    }
  }
  Echo echo = find_gaps(std::move(samples), false);
  subsample_echo(echo, {22, 16}, 5);

  runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, release_device()});
  Progress silent;
  for (const ImagingOptions& options :
       {ImagingOptions{}, ImagingOptions{"omp"}, ImagingOptions{.atoms = {{5, 5}}}}) {
    const Reconstruction reconstruction = form_image(echo, options, executor, silent);
    EXPECT_LT(compute_relative_error(convert_to_double(reconstruction.image.get_host().get_cells()),
                                     convert_to_double(truth.get_cells())),
              1e-5);
  }
}

TEST_P(Image, JointMethodRecoversOffGridScatterers) {
  ComplexMatrix samples({24, 16});
  for (Index cell = 0; cell < samples.get_shape().count_cells(); ++cell) {
    const auto [burst, frequency] = std::div(static_cast<int>(cell), 16);
    samples.data()[cell] = Sample(std::polar(1.0, 0.91 * burst - 1.37 * frequency) +
                                  std::polar(0.4, -2.2 * burst + 0.55 * frequency));
  }
  const ComplexMatrix truth = cpu::compute_fourier_image(samples, Axes::both);
  Echo echo = find_gaps(std::move(samples), false);
  subsample_echo(echo, {19, 13}, 5);

  const JointOptions joint{.segments = 1, .texture = Texture::mixed};
  runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, release_device()});
  Progress silent;
  const Reconstruction reconstruction = form_image(echo, {.joint = joint}, executor, silent);
  EXPECT_LT(reconstruction.held_out_error.value_or(1), 0.01);
  EXPECT_LT(compute_relative_error(convert_to_double(reconstruction.image.get_host().get_cells()),
                                   convert_to_double(truth.get_cells())),
            0.02);
}

TEST_P(Image, JointMethodSolvesThroughMeasurementMatrices) {
  reference::Random random(3);
  const auto make_random_matrix = [&](Shape shape) {
    ComplexMatrix matrix(shape);
    std::normal_distribution<float> normal;
    for (Sample& cell : matrix.get_cells()) cell = {normal(random), normal(random)};
    return matrix;
  };
  ComplexMatrix samples({12, 16});
  for (Index cell = 0; cell < samples.get_shape().count_cells(); ++cell) {
    const auto [burst, frequency] = std::div(static_cast<int>(cell), 16);
    samples.data()[cell] = Sample(std::polar(1.0, 0.91 * burst - 1.37 * frequency));
  }
  ComplexMatrix azimuth_matrix = make_random_matrix({10, 12});
  ComplexMatrix range_matrix = make_random_matrix({11, 16});
  Echo echo =
      make_complete_echo(cpu::multiply_matrices(cpu::multiply_matrices(azimuth_matrix, samples),
                                                transpose_matrix(range_matrix)),
                         false);
  echo.azimuth_matrix = std::move(azimuth_matrix);
  echo.range_matrix = std::move(range_matrix);

  const JointOptions joint{.segments = 1, .texture = Texture::points};
  runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, release_device()});
  Progress silent;
  const Reconstruction reconstruction = form_image(echo, {.joint = joint}, executor, silent);
  EXPECT_LT(reconstruction.held_out_error.value_or(1), 0.01);
  EXPECT_LT(compute_relative_error(
                convert_to_double(reconstruction.image.get_host().get_cells()),
                convert_to_double(cpu::compute_fourier_image(samples, Axes::both).get_cells())),
            0.02);
}

TEST(ImagingMethods, OptionsImplyTheMethodThatOwnsThem) {
  EXPECT_EQ(resolve_method({}).name, "auto");
  EXPECT_EQ(resolve_method({.atoms = {{5, 5}}}).name, "omp");
  EXPECT_EQ(resolve_method({.joint = {.segments = 2}}).name, "joint");
  EXPECT_THROW(resolve_method({.atoms = {{5, 5}}, .joint = {.segments = 2}}), UsageError);
  EXPECT_THROW(resolve_method({.method = "fft", .oversample = 2}), UsageError);
  EXPECT_THROW(resolve_method({"unknown"}), UsageError);
}

/// A `Progress` that concatenates the notes reported to it.
class NoteCollector final : public Progress {
 public:
  void report_note(std::string_view text) override { notes_text += text; }
  std::string notes_text;
};

TEST(CrossValidation, ReportsFallbackFromAFailedGpu) {
  auto properties = emulator::get_small_gpu();
  properties.shared_bytes_per_block = 1024;  // Too little for any OMP kernel.
  const runtime::GpuDriver driver{
      [&](int /*ordinal*/) {
        return cuda::make_device(emulator::make_runtime(properties, emulator::Order::ascending));
      },
      [] { return 1; }};
  reference::Random random(1);
  Echo echo = find_gaps(reference::make_matrix({reference::make_gaussian_vector(40, random),
                                                reference::make_gaussian_vector(40, random)}),
                        false);
  subsample_echo(echo, {2, 30}, 1);

  runtime::StageExecutor executor({{}, cpu::make_device(), driver});
  NoteCollector notes;
  executor.get_devices().open_devices({.use_gpu = true}, notes);
  EXPECT_EQ(form_image(echo, {"omp"}, executor, notes).method, "omp");
  EXPECT_TRUE(notes.notes_text.starts_with("falling back to the CPU")) << notes.notes_text;

  runtime::DeviceSelector other_devices({}, cpu::make_device(), driver);
  const auto get_name_or_throw = [](const Device& device) {
    if (device.get_name() != "cpu") throw DeviceError("out of memory");
    return device.get_name();
  };
  EXPECT_EQ(other_devices.run_step({100}, notes, get_name_or_throw), "cpu");
  EXPECT_TRUE(notes.notes_text.ends_with("falling back to the CPU: out of memory"))
      << notes.notes_text;
}

}  // namespace
}  // namespace tessar::sar
