// The pulses of one back-projected image, which are streamed, or loaded to be focused and
// completed.
#pragma once

#include <optional>
#include <vector>

#include "sar/commands/geometric_image.hpp"
#include "sar/completion/uneven_sampling.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// One frame of a scene. It refers to the arguments of its constructor.
class SceneFrame {
 public:
  SceneFrame(const ProjectionScene& scene, io::IndexRange pulses, const ImageOptions& options,
             runtime::StageExecutor& executor, const MemoryLimit& memory);

  /// Returns the geometry and the resources, less the memory of the samples if they are loaded.
  [[nodiscard]] ProjectionProblem get_problem() const;

  /// Returns the frame's samples, after reading them on the first call. Throws a MemoryError if
  /// they exceed the memory.
  Echo& load_echo();

  /// Fills the gaps as the options request, which may add pulses and frequencies. Returns the
  /// report's entries. It begins a stage of `progress` if it runs the solver.
  Json fill_gaps(Progress& progress);

  /// Returns the reader of the tapered samples, which must not outlive this object.
  [[nodiscard]] PulseReader make_reader() const;

  /// Returns the number of samples by which the matched filter is divided.
  [[nodiscard]] Index count_samples() const;

 private:
  /// Removes the samples that lie outside the bands of all pulses from the geometry and `echo`.
  void crop_to_bands(Echo& echo);

  /// Returns the number of samples that are missing within the bands.
  [[nodiscard]] Index count_gaps() const;

  /// Completes the echo in `sampling`, or in its own if that is empty. Returns the report's
  /// entries.
  Json complete_samples(std::optional<EvenSampling> sampling, Progress& progress);

  const ProjectionScene& scene_;
  io::IndexRange pulses_;
  const ImageOptions& options_;
  runtime::StageExecutor& executor_;
  MemoryLimit memory_;
  PulseGeometry geometry_;
  std::vector<io::IndexRange> bands_;  ///< As in `ProjectionScene`.
  Echo echo_;                          ///< Empty until it is loaded.
};

}  // namespace tessar::sar
