// The projection operations of a device. All devices share the loop that drives them.
#pragma once

#include <cmath>
#include <memory>
#include <span>

#include "compute/projection_plan.hpp"
#include "core/grid.hpp"
#include "core/matrix.hpp"
#include "core/plane_view.hpp"
#include "core/progress.hpp"

namespace tessar {

/// The properties of a device that a plan is tuned for.
struct ProjectionTuning {
  int tile_side = 0;  ///< In pixels; a power of two.
  /// Pixels are interpolated in patches of this shape or its transpose, and a patch is faster if it
  /// spans fewer bins than it has pixels.
  Shape patch_shape;
  double table_entry_cost = 0;  ///< The time for one table entry, relative to one pixel and pulse.
  int pulse_block_size = 0;     ///< The preferred number of pulses to range-compress at once.
  double batch_bytes = 0;       ///< The preferred size of the profiles of one step.
  double memory_bytes = HUGE_VAL;  ///< The usable size of the device's own memory.
};

/// The part of the image that one `ProjectionSteps` computes or reads.
struct ProjectionRegion {
  Window window;
  /// The pixels of `window` in row-major order, in host memory; empty if the grid is regular.
  std::span<const projection::SurfacePixel> surface;
};

/// The linear steps between an echo and one region of the image, in adjoint pairs. It holds one
/// set of profiles for each level, which a step that writes a different set replaces. Views are of
/// complex64 arrays, on the host or on this device, and start at the first pulse or pixel in use.
class ProjectionSteps {
 public:
  using ProfileSet = projection::ProfileSet;
  using IndexRange = projection::IndexRange;

  virtual ~ProjectionSteps() = default;

  /// Zeroes the region's pixels. They are in `image` after `finish_image`.
  virtual void begin_image(PlaneView image) = 0;
  virtual void finish_image() = 0;
  /// Takes the region's pixels from `image`, for `sample_image`.
  virtual void load_image(ConstPlaneView image) = 0;

  /// Writes the root's profiles from `scale` times `echo`. All calls must pass the same `scale`, as
  /// must those of `expand_pulses`.
  virtual void compress_pulses(const ProfileSet& root, ConstPlaneView echo, float scale) = 0;
  /// Writes `scale` times the adjoint to `echo`, or adds it if `accumulates`.
  virtual void expand_pulses(const ProfileSet& root, PlaneView echo, float scale,
                             bool accumulates) = 0;

  /// Adds the pulses of `parents` to `children`, which are zeroed first if `parents` start at pulse
  /// 0. `children` must have all merged pulses to which those contribute.
  virtual void merge_pulses(const ProfileSet& parents, const ProfileSet& children) = 0;
  /// Overwrites the profiles of the parents of `children` with the adjoint.
  virtual void split_pulses(const ProfileSet& parents, const ProfileSet& children) = 0;

  /// Zeroes the profiles of `set`.
  virtual void clear_profiles(const ProfileSet& set) = 0;
  /// Copy the profiles of `pulses` of one `node` of `set` to or from `bins`, in host memory.
  virtual void read_profiles(const ProfileSet& set, int node, IndexRange pulses,
                             std::span<Sample> bins) = 0;
  virtual void write_profiles(const ProfileSet& set, int node, IndexRange pulses,
                              std::span<const Sample> bins) = 0;

  /// Adds the back-projection of `leaves` to the pixels of `tiles`.
  virtual void add_to_image(const ProfileSet& leaves, IndexRange tiles) = 0;
  /// Overwrites `leaves` with the adjoint.
  virtual void sample_image(const ProfileSet& leaves, IndexRange tiles) = 0;
};

/// Projection on one device. Each function, and each step, throws a DeviceError if a GPU fails.
class ProjectionKernels {
 public:
  virtual ~ProjectionKernels() = default;

  [[nodiscard]] virtual ProjectionTuning get_tuning() const = 0;

  /// Returns steps that must outlive neither the device nor the arguments. They check `progress`
  /// for cancellation.
  virtual std::unique_ptr<ProjectionSteps> make_steps(const ProjectionPlan& plan,
                                                      const ProjectionRegion& region,
                                                      Progress& progress) = 0;
};

/// Returns a view of the surface `pixels` of `window`, which may be on a GPU.
inline projection::WindowView<const projection::SurfacePixel> make_surface_view(
    const Window& window, const projection::SurfacePixel* pixels) {
  return {pixels, window.shape.columns, static_cast<int>(window.row),
          static_cast<int>(window.column)};
}

/// Returns a view of complex64 `plane`, whose first cell has the index (`row`, `column`).
template <class Cell, class Byte>
projection::WindowView<Cell> make_window_view(const BasicPlaneView<Byte>& plane, Index row,
                                              Index column) {
  return {reinterpret_cast<Cell*>(plane.cells), plane.row_stride / Index{sizeof(Cell)},
          static_cast<int>(row), static_cast<int>(column)};
}

}  // namespace tessar
