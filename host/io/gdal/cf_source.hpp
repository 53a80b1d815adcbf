// Opens the variables of NetCDF, HDF and Zarr files as sources. Internal to io/gdal.
#pragma once

#include "io/gdal/inputs.hpp"

namespace tessar::geo {

/// Opens a variable of a NetCDF, HDF5 or Zarr file on a north-up grid. Returns null if `name` has
/// another format, holds no raster, or is a product that only GDAL's raster interface can locate.
std::shared_ptr<Source> open_cf_variable(const InputName& name, const InputOverrides& overrides,
                                         const ReadContext& context);

/// Returns `source`, which reads an HDF4 variable, with the variable's attributes for
/// missing data and calibration applied, and then `overrides`.
std::shared_ptr<Source> decode_hdf4_source(std::shared_ptr<Source> source,
                                           const InputOverrides& overrides);

}  // namespace tessar::geo
