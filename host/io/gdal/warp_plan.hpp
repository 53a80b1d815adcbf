// Divides a window of a warp into pieces on which the source's columns are continuous, as GDAL's
// warper requires. Internal to io/gdal.
#pragma once

#include <vector>

#include "io/gdal/grid_transformer.hpp"

namespace tessar::geo {

/// One call of GDAL's warper.
struct WarpPiece {
  Window window;  ///< On the target grid.
  /// Each source column is moved by whole periods of longitude to lie nearest to this one.
  double reference_column = 0;
};

/// Returns the pieces of `window`. For a global source, they divide it, and their source columns
/// lie within half a period of the source. For a regional source that a piece meets at both ends,
/// the piece is listed for each end. Pieces that do not meet the source may be left out.
std::vector<WarpPiece> plan_warp(GridTransformer& transformer, const Grid& source,
                                 const Window& window);

/// Returns the number of columns by which a global source must be extended on each side for the
/// pieces of `plan_warp`, or 0 for any other source.
Index count_wrap_padding(const GridTransformer& transformer, const Grid& source);

}  // namespace tessar::geo
