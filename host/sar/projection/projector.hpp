// Back-projection and its adjoint, forward projection, for any antenna geometry.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "core/memory_limit.hpp"
#include "core/plane_view.hpp"
#include "runtime/stage_executor.hpp"
#include "sar/projection/pixel_set.hpp"
#include "sar/projection/pulse_geometry.hpp"

namespace tessar::sar {

/// `fast` is factorized back-projection. `automatic` selects the lower estimated time.
enum class ProjectionAlgorithm : std::uint8_t { automatic, direct, fast };

inline constexpr double min_accuracy_db = 40;
inline constexpr double max_accuracy_db = 80;

struct ProjectionOptions {
  /// The relative L2 error against the float64 sum is at most minus this many decibels.
  double accuracy_db = 60;
  ProjectionAlgorithm algorithm = ProjectionAlgorithm::automatic;
};

/// The choices of a plan, for reports.
struct ProjectionSummary {
  /// `direct` or `fast`. It is `direct` whenever the pulses cannot be merged within the accuracy.
  ProjectionAlgorithm algorithm = ProjectionAlgorithm::direct;
  int level_count = 0;  ///< The number of factorization levels.
  Shape tile_shape;
  double upsampling = 0;  ///< The ratio of the range profiles' sample rate to the bandwidth.
  int interpolation_degree = 0;
};

/// Writes the echo's rows from `first_pulse` on to `samples`, whose size is a whole number of rows.
/// It is called on any thread, one call at a time, and may be called more than once for a pulse.
using PulseReader = std::function<void(Index first_pulse, std::span<Sample> samples)>;

/// Consumes the finished pixels of `window`, in row-major order. The windows cover the image once,
/// in any order. It is called on the thread that calls `backproject`.
using PixelWriter = std::function<void(const Window& window, std::span<const Sample> pixels)>;

/// Returns a view of all of `matrix`, for the functions of `Projector`.
inline ConstPlaneView make_input_view(const ComplexMatrix& matrix) {
  return {reinterpret_cast<const std::byte*>(matrix.data()),
          matrix.get_column_count() * Index{sizeof(Sample)}};
}
inline PlaneView make_output_view(ComplexMatrix& matrix) {
  return {reinterpret_cast<std::byte*>(matrix.data()),
          matrix.get_column_count() * Index{sizeof(Sample)}};
}

/// The planned operator A, which maps an image to its echo, and its adjoint. A pixel of 1 gives the
/// echo of a unit scatterer. Plan once and apply it any number of times, on one thread at a time.
/// Samples must be finite: pass a missing one as 0.
class Projector {
 public:
  /// `executor` must outlive the projector, and `memory` limits its working memory on the host.
  /// Throws a UsageError if the counts in `geometry` disagree, a value is not finite or the
  /// accuracy is out of range, and a MemoryError if the smallest block of work exceeds `memory`.
  Projector(const PulseGeometry& geometry, PixelSet pixels, const ProjectionOptions& options,
            runtime::StageExecutor& executor, const MemoryLimit& memory, Progress& progress);
  Projector(const Projector&) = delete;
  Projector& operator=(const Projector&) = delete;
  ~Projector();

  [[nodiscard]] ProjectionSummary get_summary() const;

  /// Computes `scale` times the adjoint of A, for an echo and an image of any size. With a `scale`
  /// of one over the number of samples, a unit scatterer gives a pixel of 1. Like the functions
  /// below, it reports a total progress of 1 and does not begin a stage.
  ///
  /// An image that exceeds the memory is formed in regions, each of which reads all pulses. With a
  /// `scratch_directory`, the fast method reads them once instead, and keeps its first level there.
  void backproject(const PulseReader& read_pulses, const PixelWriter& write_pixels, double scale,
                   Progress& progress, const std::filesystem::path& scratch_directory = {});

  /// Does the same for complex64 arrays in memory. If either is on a GPU, that GPU does the work
  /// and uses the array in place; it must be the executor's device.
  void backproject(ConstPlaneView echo, PlaneView image, double scale, Progress& progress);

  /// Overwrites `echo` with `scale` times A `image`. The arrays are as in `backproject`.
  void project(ConstPlaneView image, PlaneView echo, double scale, Progress& progress);

 private:
  class Implementation;
  std::unique_ptr<Implementation> implementation_;
};

/// Returns the factories with which other ranks take part in a `Projector`'s work.
runtime::StageFactories get_projection_stage_factories();

}  // namespace tessar::sar
