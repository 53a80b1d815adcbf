// The fixed inputs of the steps that work on an echo in memory through its geometry.
#pragma once

#include "sar/projection/projector.hpp"
#include "sar/readers/geometry_options.hpp"

namespace tessar::sar {

/// One image's pulses and pixels, and the resources for projecting between them. It refers to its
/// arguments.
struct ProjectionProblem {
  const PulseGeometry& geometry;
  /// The image's axes. On a map they are in its CRS, and only `pixels` has the positions.
  const ImageGrid& grid;
  const PixelSet& pixels;
  ProjectionOptions options;
  runtime::StageExecutor& executor;
  MemoryLimit memory;  ///< Excludes the echo and its mask.
};

}  // namespace tessar::sar
