// The properties of one file of a STAC item.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/calendar.hpp"
#include "core/regrid/polygon.hpp"

namespace tessar::stac {

/// What an item states about one band of a file. Each member may be empty.
struct AssetBand {
  std::string name;
  std::string common_name;
  std::string unit;
  std::optional<double> nodata;
  std::optional<double> scale;
  std::optional<double> offset;
};

/// One raster file, with the metadata that it inherits from its item.
struct Asset {
  std::string path;              ///< Local, or in one of GDAL's virtual file systems.
  std::vector<AssetBand> bands;  ///< At least one. A single entry applies to all bands of the file.
  std::optional<int> band;       ///< The selected band of several, counted from 1.
  std::optional<Time> time;
  std::optional<Time> end_time;  ///< Equals `time` unless the item has only a range of times.
  std::vector<regrid::Polygon> footprint;  ///< In longitude and latitude. May be empty.
  std::string crs;                         ///< A code or WKT, or empty.
  std::optional<Transform> transform;
  Shape shape;       ///< Zero if the item does not state it.
  std::string note;  ///< Describes a scale or offset that is not the stated one. May be empty.
};

}  // namespace tessar::stac
