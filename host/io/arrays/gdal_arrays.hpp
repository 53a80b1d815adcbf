// Matrices in the formats that only GDAL reads or writes, through the loadable module "gdal".
#pragma once

#include "io/arrays/array_file.hpp"

namespace tessar::io {

/// The matrix reading and writing functions of the module "gdal". They throw an IoError on failure.
struct GdalArrayFunctions {
  /// Opens a raster, with one variable per band, named by the band number. NoData is read as NaN.
  std::unique_ptr<ArrayReader> (*open_raster)(const std::string& path);

  void (*write_complex_tiff)(const std::string& path, const ComplexMatrix& matrix,
                             const std::optional<MatrixCoordinates>& coordinates);
  void (*write_mask_tiff)(const std::string& path, const Mask& matrix,
                          const std::optional<MatrixCoordinates>& coordinates);
};

}  // namespace tessar::io

/// Returns the matrix functions of the module "gdal". The numeric suffix is an interface version,
/// which changes whenever `GdalArrayFunctions` does.
extern "C" const tessar::io::GdalArrayFunctions* tessar_gdal_arrays_1();
