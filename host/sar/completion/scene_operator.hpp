// The joint solver's linear model through geometry: a scene for each of overlapping sub-apertures.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "sar/completion/solver_grid.hpp"
#include "sar/model/device_algebra.hpp"
#include "sar/projection/projection_problem.hpp"
#include "sar/projection/resident_projector.hpp"

namespace tessar::sar {

/// The pixels of each segment's scene, as [layer * row, column].
using SceneSet = std::vector<DeviceSamples>;

/// The unknowns of one joint solve.
struct SceneLayout {
  ImageGrid extent;  ///< The part of the scene that is modelled.
  ImageGrid grid;
  int segment_count = 1;

  /// Returns the approximate number of pixels times pulses in one projection of `pulse_count`.
  [[nodiscard]] double count_projections(Index pulse_count) const;

  /// Returns the size of one `SceneSet`.
  [[nodiscard]] double count_scene_bytes() const {
    return count_grid_pixels(grid) * segment_count * sizeof(Sample);
  }
};

/// Returns the layout with `segment_count` scenes that cover `extent`.
SceneLayout make_scene_layout(const ImageGrid& extent, int segment_count,
                              const ProjectionProblem& problem, const SceneDomain& domain);

/// Maps scenes to the samples of some pulses. Segments overlap by half, and the squares of their
/// windows add up to 1. All matrices are on one device.
class SceneOperator {
 public:
  /// `pulses` are ascending indices into `problem.geometry`, and an echo has a row for each.
  /// `device` and `progress` must outlive this object. Throws a MemoryError if the working memory
  /// exceeds `problem.memory`.
  SceneOperator(const ProjectionProblem& problem, const SceneDomain& domain,
                const SceneLayout& layout, std::span<const int> pulses, Device& device,
                Progress& progress);

  [[nodiscard]] const SceneLayout& get_layout() const { return layout_; }

  /// Return matrices of zeros.
  [[nodiscard]] SceneSet make_scenes() const;
  [[nodiscard]] DeviceSamples make_echo() const;

  /// Overwrites `echo` with the samples of `scenes`.
  void project(const SceneSet& scenes, DeviceSamples& echo);

  /// Overwrites `scenes`, a result of `make_scenes`, with the adjoint.
  void backproject(const DeviceSamples& echo, SceneSet& scenes);

 private:
  struct Segment {
    int index = 0;
    Index first_row = 0;
    DeviceSamples window;   ///< One factor for each of its rows.
    DeviceSamples samples;  ///< Its rows of the echo.
    std::unique_ptr<ResidentProjector> projector;
  };

  SceneLayout layout_;
  SarAccelerator* gpu_;
  Shape echo_shape_;
  std::vector<Segment> segments_;  ///< Those that contain a pulse.
};

}  // namespace tessar::sar
