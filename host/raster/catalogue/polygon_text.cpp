// Parses polygons from text without GDAL.
#include <sstream>

#include "io/files/paths.hpp"
#include "io/tables/text_table.hpp"
#include "raster/catalogue/geos.hpp"
#include "raster/catalogue/region.hpp"

namespace tessar::catalogue {
namespace {

/// Parses WEST,SOUTH,EAST,NORTH. A box with WEST greater than EAST crosses the antimeridian.
std::optional<geo::Ring> parse_box(std::string text) {
  std::ranges::replace(text, ',', ' ');
  std::istringstream stream(text);
  Box box;
  if (!(stream >> box.low.x >> box.low.y >> box.high.x >> box.high.y) ||
      !(stream >> std::ws).eof()) {
    return std::nullopt;
  }
  const double third = (box.high.x - box.low.x + (box.high.x < box.low.x ? 360 : 0)) / 3;
  const std::array longitudes{box.low.x, box.low.x + third, box.low.x + 2 * third,
                              box.high.x + (box.high.x < box.low.x ? 360 : 0)};
  geo::Ring ring(8);
  for (std::size_t i = 0; i < longitudes.size(); ++i) {
    ring[i] = {longitudes.at(i), box.low.y};
    ring[7 - i] = {longitudes.at(i), box.high.y};
  }
  return ring;
}

/// Returns the vertices of the closed GEOS ring `line`, without the repeated last vertex.
geo::Ring to_ring(const GeosContext& geos, const GEOSGeometry* line) {
  geo::Ring ring(std::max(1, GEOSGeomGetNumPoints_r(geos.context, line)) - 1);
  const GEOSCoordSequence* vertices = GEOSGeom_getCoordSeq_r(geos.context, line);
  for (std::size_t i = 0; i < ring.size(); ++i) {
    GEOSCoordSeq_getXY_r(geos.context, vertices, i, &ring[i].x, &ring[i].y);
  }
  return ring;
}

}  // namespace

std::optional<std::vector<geo::Polygon>> parse_polygons(const std::string& argument) {
  std::string text = argument;
  if (io::exists(io::extract_file_path(argument))) {
    const std::string extension = io::get_extension(argument);
    if (extension != ".wkt" && extension != ".txt" && extension != ".geojson") return std::nullopt;
    text = io::read_text(io::LocalFile(argument).get_path(), MemoryLimit(4.0 * (1 << 30)));
  }
  text.erase(
      0, text.starts_with("SRID=4326;") ? text.find(';') + 1 : text.find_first_not_of(" \t\r\n"));
  const bool json = text.starts_with('{');
  if (json && text.contains("\"crs\"")) return std::nullopt;
  if (const auto box = json ? std::nullopt : parse_box(text)) {
    return std::vector<geo::Polygon>(1, geo::Polygon(1, *box));
  }

  const GeosContext geos;
  GEOSGeoJSONReader* reader = GEOSGeoJSONReader_create_r(geos.context);
  GEOSGeometry* geometry =
      json ? GEOSGeoJSONReader_readGeometry_r(geos.context, reader, text.c_str())
           : GEOSGeomFromWKT_r(geos.context, text.c_str());
  GEOSGeoJSONReader_destroy_r(geos.context, reader);
  // Falls back to GDAL, since GEOS rejects GeoJSON with Z coordinates or null geometries.
  if (geometry == nullptr && json) return std::nullopt;
  if (geometry == nullptr) {
    throw UsageError("expected an existing file, WKT, GeoJSON or WEST,SOUTH,EAST,NORTH: {}",
                     geos.last_error);
  }
  std::vector<GEOSGeometry*> areas;
  geos.collect_polygons(geos.wrap_geometry(geometry), areas);
  std::vector<geo::Polygon> polygons;
  for (GEOSGeometry* area : areas) {
    const GeosContext::Geometry owned = geos.wrap_geometry(area);
    geo::Polygon& polygon =
        polygons.emplace_back(1, to_ring(geos, GEOSGetExteriorRing_r(geos.context, area)));
    for (int hole = 0; hole < GEOSGetNumInteriorRings_r(geos.context, area); ++hole) {
      polygon.push_back(to_ring(geos, GEOSGetInteriorRingN_r(geos.context, area, hole)));
    }
  }
  if (polygons.empty()) throw UsageError("the geometry has no polygon");
  return polygons;
}

}  // namespace tessar::catalogue
