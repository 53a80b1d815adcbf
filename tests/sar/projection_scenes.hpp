// Synthetic collections, and a projector on whole matrices, for the tests of the projection.
#pragma once

#include <array>
#include <complex>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "sar/projection/projector.hpp"

namespace tessar::sar {

using WideSample = std::complex<double>;

inline constexpr std::array both_algorithms{ProjectionAlgorithm::direct, ProjectionAlgorithm::fast};

struct SyntheticScene {
  std::string name;
  PulseGeometry geometry;
  PixelSet pixels;
  bool can_merge = true;  ///< Whether the fast method must find at least one level.
};

std::vector<double> make_even_band(double center, double bandwidth, int count);

/// Returns `locate(t)` for `count` values of t from -1/2 to 1/2.
std::vector<Position> sample_track(int count, const std::function<Position(double)>& locate);

/// Returns a grid in the plane z = 0 that is centred on the origin.
PixelSet make_centered_grid(Shape shape, double spacing);

/// Returns the pixels at `locate(row, column)`.
PixelSet make_surface(Shape shape, const std::function<Position(double, double)>& locate);

/// Returns the position of the pixel at the flat `index`.
Position locate_test_pixel(const PixelSet& pixels, Index index);

/// Returns an X-band spotlight collection at `range` that looks `squint` radians off broadside.
SyntheticScene make_spotlight_scene(std::string name, double range, double squint, Shape shape,
                                    int pulse_count = 240);

/// Returns a scene that is large enough for several levels.
SyntheticScene make_deep_scene();

ComplexMatrix make_white_noise(Shape shape, unsigned seed);

/// Returns an executor that runs everything on `device`.
runtime::StageExecutor make_projection_executor(std::unique_ptr<Device> device);

std::unique_ptr<Device> open_emulated_projection_gpu(int ordinal);

/// A projector with functions on whole matrices.
class MatrixProjector {
 public:
  MatrixProjector(const SyntheticScene& scene, const ProjectionOptions& options,
                  runtime::StageExecutor& executor, const MemoryLimit& memory = {})
      : scene_(scene),
        projector_(scene.geometry, scene.pixels, options, executor, memory, progress_) {}

  [[nodiscard]] Projector& get_projector() { return projector_; }

  ComplexMatrix backproject(const ComplexMatrix& echo) {
    ComplexMatrix image = make_white_noise(scene_.pixels.get_image_shape(), 7);
    projector_.backproject(make_input_view(echo), make_output_view(image), 1, progress_);
    return image;
  }

  ComplexMatrix project(const ComplexMatrix& image) {
    ComplexMatrix echo = make_white_noise(scene_.geometry.get_echo_shape(), 8);
    projector_.project(make_input_view(image), make_output_view(echo), 1, progress_);
    return echo;
  }

 private:
  const SyntheticScene& scene_;
  Progress progress_;
  Projector projector_;
};

WideSample compute_inner_product(const ComplexMatrix& a, const ComplexMatrix& b);

/// Returns the relative difference between (A x, y) and (x, A* y), for y = `echo` and an x that
/// keeps them far from 0: noise plus a multiple of A* y.
double measure_adjoint_error(MatrixProjector& projector, const ComplexMatrix& echo);

}  // namespace tessar::sar
