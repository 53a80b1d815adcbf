// Arranges the bands and the grid of a result as CF variables.
#pragma once

#include <span>
#include <vector>

#include "io/cf/spatial_layout.hpp"

namespace tessar::cf {

/// The metadata of one variable of a NetCDF or Zarr output, and the position of each band in it.
struct OutputPlan {
  /// Its attributes omit the fill value and the grid mapping, which depend on the container.
  Variable variable;
  SpatialLayout layout;
  /// For each band, its index along each dimension, with 0 for the rows and the columns.
  std::vector<std::vector<Index>> band_indices;
  std::vector<Index> bands;  ///< The index of each of its bands among those of the output.
};

/// Plans the variable that holds `bands` on `grid`. It has the names, order, direction and units of
/// the dimensions in the first band's labels, as far as they still apply. Bands whose dates and
/// coordinates do not fill an array get the dimension "band". With `convention` NetCDF, rows that
/// have no coordinates are stored from the bottom up, as GDAL expects.
OutputPlan plan_output(const Grid& grid, std::span<const Band> bands, Convention convention);

/// Plans one variable for each name that `bands` have along `variable_dimension`, or one for all
/// if some have none. Dimensions and coordinates of the same name are equal in all plans.
std::vector<OutputPlan> plan_outputs(const Grid& grid, std::span<const Band> bands,
                                     Convention convention);

}  // namespace tessar::cf
