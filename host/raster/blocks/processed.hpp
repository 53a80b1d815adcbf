// Reads blocks that another program has processed as one raster, without their halos.
#pragma once

#include <memory>
#include <string>

#include "core/progress.hpp"
#include "core/raster.hpp"
#include "io/gdal/read_context.hpp"

namespace tessar::blocks {

/// Opens the files in the directory `processed` as one raster. It must contain one raster per block
/// of `directory`, whose file name contains the block's name. If their grid has changed, the result
/// uses the grid of the first file, and each cell comes from the block whose core contains its
/// centre. Throws an IoError if a file is missing or does not match its block.
std::shared_ptr<Source> open_processed_blocks(const std::string& directory,
                                              const std::string& processed, Progress& progress,
                                              const geo::ReadContext& context);

}  // namespace tessar::blocks
