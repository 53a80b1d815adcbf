// Lays the pixels of a map grid on the Earth, in the local frame of a CPHD scene.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/grid.hpp"
#include "io/arrays/gdal_maps.hpp"
#include "sar/readers/cphd_file.hpp"
#include "sar/readers/geometry_options.hpp"

namespace tessar::sar {

/// Returns the EPSG code, as text, of the UTM zone or the polar stereographic CRS of `point`.
std::string find_utm_crs(const GeodeticPoint& point);

/// Returns a CRS whose coordinates are metres east and north of `point`, at its height.
std::string make_local_crs(const GeodeticPoint& point);

/// The reference surface of a scene, or the terrain, in the coordinates of a map.
class MapSurface {
 public:
  /// Opens `options.crs`, which must be set, and `options.dem`. Throws a UsageError for an unknown
  /// CRS, and an Error if the DEM is unreadable or misses the scene.
  MapSurface(const CphdScene& scene, const MapOptions& options, const MemoryLimit& memory);

  [[nodiscard]] const io::MapProjection& get_projection() const { return *projection_; }

  /// Returns the map's units in one metre on the ground.
  [[nodiscard]] double get_units_per_metre() const { return units_per_metre_; }

  /// Returns the grid that covers the scene's image area. Its pixels' edges are multiples of
  /// `resolution`, which is in the map's units.
  [[nodiscard]] ImageGrid make_area_grid(double resolution) const;

  /// Writes the positions of `window` of `grid` in row-major order. A pixel without a height in the
  /// DEM is NaN.
  void locate_pixels(const ImageGrid& grid, const Window& window,
                     std::span<Position> positions) const;

  /// Returns whether `position` is above or below the scene's image area.
  [[nodiscard]] bool is_in_image_area(const Position& position) const;

 private:
  /// The position of the ellipsoid, its normal, the height or the geoid's offset, and the DEM's
  /// column and row. All are smooth enough to interpolate between nearby map coordinates.
  using Node = std::array<double, 9>;

  /// Returns the node at each of the map coordinates `x` and `y`.
  [[nodiscard]] std::vector<Node> compute_nodes(std::vector<double> x, std::vector<double> y) const;

  /// Reads the part of the DEM around `nodes`, and returns the function that interpolates it.
  [[nodiscard]] std::function<double(double column, double row)> read_terrain(
      std::span<const Node> nodes) const;

  CphdScene scene_;
  LocalFrame frame_;
  MemoryLimit memory_;
  std::unique_ptr<io::MapProjection> projection_;
  std::unique_ptr<io::ElevationModel> dem_;
  std::vector<Position> local_corners_;
  std::vector<double> corner_x_;
  std::vector<double> corner_y_;
  double units_per_metre_ = 1;
};

}  // namespace tessar::sar
