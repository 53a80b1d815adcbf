// Parses polygons in longitude and latitude, and tests points, boxes and footprints against them.
#pragma once

#include <memory>

#include "io/gdal/features.hpp"
#include "raster/catalogue/geohash.hpp"

namespace tessar::catalogue {

struct GeosContext;

/// Parses WKT, GeoJSON in degrees, WEST,SOUTH,EAST,NORTH, or a .wkt, .txt or .geojson file. Returns
/// nothing if only GDAL can read it. Throws UsageError if the text is invalid.
std::optional<std::vector<geo::Polygon>> parse_polygons(const std::string& argument);

/// An area on the Earth, including its boundary. Not thread-safe.
class Region {
 public:
  /// Builds the union of `polygons`. An edge that spans over 180 degrees crosses the antimeridian,
  /// and a ring that circles the Earth contains the nearer pole. With `allow_cut_rings`, a ring
  /// with an edge along the antimeridian counts as already cut, and keeps its longitudes.
  Region(std::span<const geo::Polygon> polygons, bool allow_cut_rings);
  explicit Region(const geo::Ring& outline) : Region(std::array{geo::Polygon{outline}}, false) {}
  explicit Region(std::string_view wkb);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  /// How much of a box lies inside the region.
  enum class Coverage : std::uint8_t { none, some, all };
  [[nodiscard]] Coverage classify_box(const Box& box) const;
  [[nodiscard]] bool contains_point(Point position) const;
  /// Returns whether the geometry `wkb` intersects the region.
  [[nodiscard]] bool test_intersection(std::string_view wkb) const;

  /// Returns whether any edge was taken to cross the antimeridian.
  [[nodiscard]] bool is_wrapped() const { return wrapped_; }

  /// Returns the region as WKB. A part across the antimeridian has an uncut copy on each side.
  [[nodiscard]] std::string to_wkb() const;

  /// Returns the region as a WKB multipolygon that is cut at the antimeridian.
  [[nodiscard]] std::string to_clipped_wkb() const;

  /// Returns at most 32 geohash cells of one length that together contain the region.
  [[nodiscard]] std::vector<GeohashCell> compute_cover() const;

 private:
  std::unique_ptr<GeosContext> geos_;
  bool wrapped_ = false;
};

}  // namespace tessar::catalogue
