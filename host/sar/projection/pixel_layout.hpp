// Divides an image into tiles, and locates its pixels in a frame that is aligned with its grid.
#pragma once

#include <array>
#include <mutex>
#include <vector>

#include "core/progress.hpp"
#include "kernels/projection/model.hpp"
#include "sar/projection/pixel_set.hpp"

namespace tessar::sar {

/// A `PixelSet` in a rotated frame, whose x axis follows the rows and whose z axis is normal to the
/// grid. Axis-aligned boxes then fit the tiles closely. All functions are thread-safe.
class PixelLayout {
 public:
  /// Throws a UsageError if `pixels` is empty or too large, or its steps are not finite.
  explicit PixelLayout(PixelSet pixels);

  [[nodiscard]] Shape get_layer_shape() const { return pixels_.shape; }
  [[nodiscard]] Index get_layer_count() const { return pixels_.layer_count; }
  [[nodiscard]] Shape get_image_shape() const { return pixels_.get_image_shape(); }
  [[nodiscard]] bool is_regular() const { return !pixels_.locate_pixels; }

  /// Returns the memory for the value and, unless the grid is regular, the position of one pixel.
  [[nodiscard]] double get_pixel_bytes() const {
    return sizeof(Sample) + (is_regular() ? 0 : sizeof(projection::SurfacePixel));
  }

  /// Return the distance between rows and between columns: exact if regular, else the mean.
  [[nodiscard]] projection::Point get_row_step() const { return rotate(pixels_.row_step); }
  [[nodiscard]] projection::Point get_column_step() const { return rotate(pixels_.column_step); }

  /// Returns `position` in the rotated frame.
  [[nodiscard]] projection::Point rotate(const Position& position) const;

  /// Returns the position of a pixel of a regular grid.
  [[nodiscard]] projection::Point locate_regular_pixel(Index row, Index column) const;

  /// Returns the pixels of `window` in row-major order, or nothing if the grid is regular. `window`
  /// must consist of whole tiles of `tile_side`. An excluded pixel gets the position of an included
  /// one of its tile, if there is one.
  [[nodiscard]] std::vector<projection::SurfacePixel> load_surface(const Window& window,
                                                                   int tile_side) const;

 private:
  /// Sets the steps of an irregular surface from a sparse lattice of its pixels.
  void estimate_steps();

  PixelSet pixels_;
  std::array<projection::Point, 3> axes_;
  mutable std::mutex locate_mutex_;
};

/// The tiles of an image. The last ones in each row and column may be smaller.
struct TileGrid {
  int side = 0;
  Shape shape;  ///< The numbers of tiles in one layer.
  /// Indexed as [layer, row, column]. A tile without an included pixel has a `row_count` of 0.
  std::vector<projection::Tile> tiles;
  double gpu_cell_radius = 0;  ///< As in `ProjectionPlan`.
};

/// Returns the tiles of `side` x `side` pixels. `progress` is checked for cancellation.
TileGrid make_tile_grid(const PixelLayout& layout, int side, Progress& progress);

}  // namespace tessar::sar
