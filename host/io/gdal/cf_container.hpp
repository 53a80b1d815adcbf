// Opens NetCDF, HDF5 and Zarr through GDAL's multidimensional interface. Internal to io/gdal.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "io/cf/variable.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {

using MdArray = std::shared_ptr<GDALMDArray>;

/// A file or a store of variables.
struct CfContainer {
  enum class Kind : std::uint8_t { classic_netcdf, hdf5, zarr };  ///< NetCDF-4 is `hdf5`.

  std::string path;
  Kind kind = Kind::classic_netcdf;

  /// Returns the container at `file_path`, or nothing if that has another format.
  static std::optional<CfContainer> identify_format(const std::string& file_path);

  /// Opens a handle, which one thread at a time may use. Throws an IoError if the file is damaged
  /// or truncated, or needs a later GDAL.
  [[nodiscard]] Dataset open_dataset() const;

  /// Must precede the calling thread's use of a handle, or else HDF5 prints errors on stderr.
  void disable_library_messages() const;
};

/// Converts a GDAL connection string such as NETCDF:"file":variable to a file and a variable. Other
/// names are returned unchanged.
InputName parse_connection_string(const InputName& name);

/// Returns the variable of two or more dimensions that has the path or the name `name.part`, or the
/// only one if that is empty. Returns null if `dataset` has none at all. Throws a UsageError if the
/// name is unknown or ambiguous.
MdArray find_raster_variable(GDALDataset& dataset, const InputName& name);

/// Returns the variable whose full name is `path`. Throws an IoError if `dataset` has none.
MdArray open_variable(GDALDataset& dataset, const std::string& path);

/// Returns the text and number attributes of `array`, and those that GDAL shows as its properties.
Attributes read_attributes(const GDALMDArray& array);

/// Returns all values of the numeric `array`, as stored. Throws an IoError on failure.
std::vector<double> read_numbers(const GDALMDArray& array);

/// Returns all values of `array`, which holds strings. Throws an IoError on failure.
std::vector<std::string> read_texts(const GDALMDArray& array);

/// Returns the format in which the numeric `array` is read. Before GDAL 3.7, Int8 is read as Int16.
CellFormat get_array_format(const GDALAbstractMDArray& array);

/// Returns the metadata of `array`, a variable in `dataset`, which is a handle of `container`. The
/// result does not refer to the handle.
cf::Variable read_variable_metadata(const CfContainer& container, GDALDataset& dataset,
                                    const GDALMDArray& array);

}  // namespace tessar::geo
