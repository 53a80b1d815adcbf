// Runs the steps of a plan for one region of the image on one device, in either direction.
#pragma once

#include <functional>
#include <memory>
#include <span>

#include "compute/device.hpp"
#include "sar/projection/regions.hpp"

namespace tessar::sar {

/// Returns a view that starts at the first of `pulses`, and is valid until the next call.
using PulseSource = std::function<ConstPlaneView(projection::IndexRange pulses)>;

/// Returns the part of complex64 `view` that starts at (`row`, `column`).
template <class Byte>
BasicPlaneView<Byte> offset_view(BasicPlaneView<Byte> view, Index row, Index column) {
  view.cells += row * view.row_stride + column * Index{sizeof(Sample)};
  return view;
}

/// Returns a GPU's own kernels, or the CPU's, which have no state.
ProjectionKernels& get_projection_kernels(Device& device);

/// The work on one region. It refers to its arguments, and reports `progress_fraction` in total.
struct RegionProjection {
  const ProjectionPlan& plan;
  StepSizes sizes;
  ImageRegion region;
  std::span<const projection::SurfacePixel> surface;  ///< As in `ProjectionRegion`.
  float scale = 1;
  double progress_fraction = 0;

  /// Returns the steps that the functions below take. They may be used any number of times.
  [[nodiscard]] std::unique_ptr<ProjectionSteps> make_steps(Device& device,
                                                            Progress& progress) const;

  /// Overwrites `image`, which starts at the region's first pixel.
  void backproject(ProjectionSteps& steps, const PulseSource& get_pulses, PlaneView image,
                   Progress& progress) const;

  /// The first part of `backproject` for the fast method: adds the measured `pulses` to `top`, a
  /// set of level 1.
  void merge_pulses(ProjectionSteps& steps, const PulseSource& get_pulses,
                    projection::IndexRange pulses, const projection::ProfileSet& top,
                    Progress& progress) const;

  /// The second part: overwrites `image` from the region's profiles of level 1 in `steps`.
  void backproject_profiles(ProjectionSteps& steps, PlaneView image, Progress& progress) const;

  /// Overwrites all of `echo` with the echo of the region's pixels, or adds it if `accumulates`.
  void project(ProjectionSteps& steps, ConstPlaneView image, PlaneView echo, bool accumulates,
               Progress& progress) const;
};

}  // namespace tessar::sar
