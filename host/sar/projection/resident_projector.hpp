// The projection pair for an iterative solver, whose arrays and plan stay on one device.
#pragma once

#include <memory>
#include <vector>

#include "compute/device_matrix.hpp"
#include "core/nested_progress.hpp"
#include "sar/projection/region_projection.hpp"

namespace tessar::sar {

/// The operator of `Projector` without a scale. It keeps its tables and its working memory between
/// calls. Its matrices must be on its device, and have the shapes of the echo and of the image.
class ResidentProjector {
 public:
  /// `device` and `progress`, which is checked for cancellation, must outlive this object. Throws a
  /// UsageError as `Projector` does, and a MemoryError if the working memory exceeds `memory`.
  ResidentProjector(const PulseGeometry& geometry, PixelSet pixels,
                    const ProjectionOptions& options, Device& device, const MemoryLimit& memory,
                    Progress& progress);

  [[nodiscard]] double get_working_bytes() const { return working_bytes_; }

  /// Overwrites `image` with the adjoint of A, applied to `echo`.
  void backproject(const DeviceSamples& echo, DeviceSamples& image);

  /// Overwrites `echo` with A `image`.
  void project(const DeviceSamples& image, DeviceSamples& echo);

 private:
  NestedProgress progress_;
  PlannedProjection planned_;
  std::vector<projection::SurfacePixel> surface_;
  RegionProjection work_{planned_.plan};
  std::unique_ptr<ProjectionSteps> steps_;
  double working_bytes_ = 0;
};

}  // namespace tessar::sar
