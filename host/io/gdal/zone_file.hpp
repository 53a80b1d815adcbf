// Reads the zones for zonal statistics from a vector file.
#pragma once

#include <functional>

#include "core/regrid/geometry_projector.hpp"
#include "io/gdal/inputs.hpp"
#include "io/tables/table.hpp"

namespace tessar::geo {

/// The features of a vector layer as zones on a grid.
struct ZoneFile {
  /// One feature's ID, polygons and points, in the grid's (column, row) coordinates.
  struct Zone {
    io::Table::Cell id;
    regrid::Geometry cells;
    std::string geometry;  ///< The original geometry as WKB, if it was requested.
  };

  std::string id_field;
  std::shared_ptr<const Crs> crs;
  std::vector<Zone> zones;  ///< One per feature, including those without a geometry.
};

/// Reads each feature of the vector layer `name` as a zone on `grid`. Its ID is the field `id`,
/// otherwise the field in `name`, otherwise the feature ID. `keep_geometry` fills `Zone::geometry`.
/// `check_count` receives the number of features before any is read, if the file states it.
/// Throws a UsageError if the layer contains lines.
ZoneFile read_zones(const InputName& name, const std::string& id, const Grid& grid,
                    bool keep_geometry, const std::function<void(Index)>& check_count,
                    Progress& progress);

}  // namespace tessar::geo
