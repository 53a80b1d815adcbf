// Map projections, elevation models and georeferenced images, through the loadable module "gdal".
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/grid.hpp"
#include "core/shared_library.hpp"
#include "io/arrays/array_file.hpp"

namespace tessar::io {

/// The base of the module's objects, each of which may be used by one thread at a time.
class GdalObject {
 public:
  GdalObject() = default;
  GdalObject(const GdalObject&) = delete;
  GdalObject& operator=(const GdalObject&) = delete;
  virtual ~GdalObject() = default;
};

/// Converts between a CRS and WGS 84 longitudes (`x`) and latitudes (`y`) in degrees, in place.
/// Each conversion throws an Error if a point is outside the CRS's domain.
class MapProjection : public GdalObject {
 public:
  [[nodiscard]] virtual std::string get_wkt() const = 0;
  /// Returns "m", "degree" or the name of another unit of length.
  [[nodiscard]] virtual std::string get_unit() const = 0;
  virtual void convert_to_map(std::span<double> x, std::span<double> y) = 0;
  virtual void convert_to_geodetic(std::span<double> x, std::span<double> y) = 0;
};

/// The first band of a raster of terrain heights.
class ElevationModel : public GdalObject {
 public:
  [[nodiscard]] virtual Shape get_shape() const = 0;

  /// Replaces WGS 84 longitudes `x` and latitudes `y` by fractional columns and rows. Returns the
  /// height of the model's vertical datum above the ellipsoid at each point, in metres.
  virtual std::vector<double> convert_to_cells(std::span<double> x, std::span<double> y) = 0;

  /// Returns the heights of `window` in metres above the vertical datum, with NaN for NoData.
  virtual Matrix<float> read_heights(const Window& window) = 0;
};

/// A north-up CFloat32 GeoTIFF that is being written. A window's rows ascend in y, and `band`
/// counts from 0.
class TiffImage : public GdalObject {
 public:
  virtual void write_window(Index band, const Window& window, std::span<const Sample> pixels) = 0;
  virtual ComplexMatrix read_window(Index band, const Window& window) = 0;

  /// Closes the file, and verifies that it is complete.
  virtual void close_file() = 0;
};

/// The grid and the bands of a `TiffImage`.
struct TiffLayout {
  Shape shape;
  MatrixCoordinates coordinates;  ///< Both axes ascend.
  std::vector<std::string> band_names;
  std::string crs;  ///< As WKT. If it is not empty, 0 is declared as NoData.
};

/// The map functions of the module "gdal". They and their results throw an Error on failure.
struct GdalMapFunctions {
  /// Opens a CRS given as an EPSG code, WKT or a PROJ string.
  std::unique_ptr<MapProjection> (*open_projection)(const std::string& crs);

  /// Opens a DEM. Its datum is `geoid_offset` metres above the ellipsoid; without that, it is the
  /// vertical datum of its CRS, or else the ellipsoid.
  std::unique_ptr<ElevationModel> (*open_elevation_model)(const std::string& path,
                                                          std::optional<double> geoid_offset);

  std::unique_ptr<TiffImage> (*create_tiff)(const std::string& path, const TiffLayout& layout);
};

}  // namespace tessar::io

/// Returns the map functions of the module "gdal". The numeric suffix is an interface version.
extern "C" const tessar::io::GdalMapFunctions* tessar_gdal_maps_1();

namespace tessar::io {

/// Loads the module "gdal" on the first call, and returns its map functions.
inline const GdalMapFunctions& load_map_functions() {
  static const auto* const functions =
      TESSAR_FUNCTION(SharedLibrary::load_module("gdal"), tessar_gdal_maps_1)();
  return *functions;
}

}  // namespace tessar::io
