// Reads points and polygons from vector files, in longitude and latitude.
#pragma once

#include <functional>
#include <memory>

#include "io/gdal/geographic_transform.hpp"
#include "io/gdal/inputs.hpp"
#include "io/tables/table.hpp"

namespace tessar::geo {

using regrid::Polygon;

/// Reads the polygons of `argument`, which is a vector file or GeoJSON text. They are returned in
/// degrees, with short edges that follow those in the file's CRS. Without `densify`, the rings of a
/// file in WGS 84 are returned as they are stored. Throws a UsageError if there is no polygon.
std::vector<Polygon> read_polygons(const std::string& argument, bool densify, Progress& progress);

/// Returns the bounding window of each part of the features that `layer` contains.
std::vector<Window> list_feature_windows(const RasterizedLayer& layer);

/// Returns whether `path` is a vector file whose first layer has a geometry column.
bool has_geometry(const std::string& path);

class VectorLayerReader;

/// Reads the points of a vector layer with their attributes.
class PointFileReader {
 public:
  /// A non-empty `crs` replaces the layer's. Without any CRS, coordinates are taken as degrees.
  PointFileReader(const InputName& name, const std::string& crs);
  PointFileReader(const PointFileReader&) = delete;
  PointFileReader& operator=(const PointFileReader&) = delete;
  ~PointFileReader();

  [[nodiscard]] std::vector<io::Column> get_columns() const;

  /// Calls `callback` for each point, with its fields as text, each terminated by a null byte.
  /// Returns the number of features without a position. Throws a UsageError for other geometry
  /// types.
  Index read_points(const std::function<void(Point position, std::string_view fields)>& callback);

 private:
  std::unique_ptr<VectorLayerReader> layer_;
};

}  // namespace tessar::geo
