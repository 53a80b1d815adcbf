// The positions of an image's pixels: a plane, a volume or any surface.
#pragma once

#include <functional>
#include <span>

#include "core/grid.hpp"
#include "sar/projection/pulse_geometry.hpp"

namespace tessar::sar {

/// The pixels of an image that is stored as [layer, row, column]. Windows and views address it as
/// one matrix, in which the rows of each layer follow those of the previous one.
struct PixelSet {
  Shape shape;  ///< The rows and columns of one layer.
  Index layer_count = 1;

  /// Pixel (layer, row, column) is at origin + layer * layer_step + row * row_step + column *
  /// column_step, unless `locate_pixels` is set.
  Position origin{};
  Position column_step{};
  Position row_step{};
  Position layer_step{};

  /// Optional. Writes the positions of the pixels of `window` in row-major order. A pixel with a
  /// NaN coordinate is excluded: back-projection sets it to 0 and forward projection ignores it.
  /// Any points are valid, but neighbouring pixels that are close in space are faster. It is called
  /// on any thread, one call at a time, and may be called more than once for a pixel.
  std::function<void(const Window& window, std::span<Position> positions)> locate_pixels;

  /// Returns the shape of the matrix that holds all layers.
  [[nodiscard]] Shape get_image_shape() const { return {layer_count * shape.rows, shape.columns}; }
};

}  // namespace tessar::sar
