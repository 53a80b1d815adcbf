// Writes a raster as CF variables in NetCDF or Zarr. Internal to io/gdal.
#pragma once

#include <filesystem>
#include <memory>

#include "io/gdal/outputs.hpp"

namespace tessar::geo {

/// Implements `create_raster` for a `format` that is NetCDF or Zarr. The writer keeps the cells in
/// a scratch file until `finish_file`, which throws an Error if the requested kind of NetCDF file
/// cannot hold them.
std::unique_ptr<RasterWriter> create_cf_writer(const std::filesystem::path& path,
                                               const OutputFormat& format,
                                               const RasterLayout& layout);

}  // namespace tessar::geo
