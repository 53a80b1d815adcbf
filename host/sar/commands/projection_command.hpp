// Back-projection and forward projection of a caller's arrays, in host or GPU memory.
#pragma once

#include <optional>
#include <vector>

#include "sar/projection/projector.hpp"
#include "sar/readers/echo_options.hpp"

namespace tessar::sar {

/// The geometry and the grid of a projection. Of `echo`, only the antennas, the frequencies, the
/// size, the index base and the arrays are used.
struct ArrayProjectionOptions {
  EchoOptions echo;
  std::optional<ImageGrid> grid;
  ProjectionOptions projection;
};

/// A projection whose geometry has been read and checked, with the dimensions of its two arrays.
struct ArrayProjection {
  PulseGeometry geometry;
  PixelSet pixels;
  ProjectionOptions options;
  std::vector<Index> echo_dimensions;   ///< [pulse, frequency], or [y, x[, frequency]] for a scan.
  std::vector<Index> image_dimensions;  ///< [y, x] or [z, y, x].
};

/// Plans the back-projection of an echo with `echo_dimensions`, or, if those are empty, a forward
/// projection. Throws a UsageError if `options` are incomplete or do not fit the echo.
ArrayProjection plan_array_projection(const ArrayProjectionOptions& options,
                                      const std::vector<Index>& echo_dimensions,
                                      const MemoryLimit& memory, Progress& progress);

/// Returns the dimensions in which an echo of `shape` is stored: those of `scan_shape` and then the
/// frequencies if there are several, or else `shape` itself.
std::vector<Index> list_echo_dimensions(Shape shape, const std::optional<Shape>& scan_shape);

}  // namespace tessar::sar
