// Resamples a source by a statistic of the cells that each target cell covers. Internal to io/gdal.
#pragma once

#include <gdalwarper.h>

#include <memory>

#include "core/raster.hpp"
#include "core/regrid/cell_mapper.hpp"
#include "io/gdal/grid_transformer.hpp"

namespace tessar::geo {

/// Returns `source` on `grid`, resampled by `method`, which is neither nearest neighbour nor an
/// interpolation. `transformer` relates the two grids, and `mapper` approximates it.
std::shared_ptr<Source> make_aggregated_source(const std::shared_ptr<Source>& source,
                                               const Grid& grid, GDALResampleAlg method,
                                               std::shared_ptr<GridTransformer> transformer,
                                               regrid::CellMapper mapper);

}  // namespace tessar::geo
