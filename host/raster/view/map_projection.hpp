// Converts between map coordinates and a raster's cells. The map is a square from (0, 0) at the top
// left to (1, 1). It shows the world in Web Mercator, or else the raster on its own axes.
#pragma once

#include "io/gdal/features.hpp"
#include "runtime/job.hpp"

namespace tessar::view {

inline constexpr Index tile_size = 256;

/// Converts map coordinates in Web Mercator to longitude and latitude.
Point invert_mercator(Point point);

/// Places one raster on the web map, and converts map coordinates to its cells or to degrees.
class MapProjection {
 public:
  /// Positions `area` of `grid` on the map. `metadata` may name the axes of a radar image.
  MapProjection(Grid grid, const Window& area, const Metadata& metadata);

  [[nodiscard]] const Grid& get_grid() const { return grid_; }

  /// Converts map coordinates in place to the raster's (column, row). A failure gives NaN.
  void to_cells(std::span<Point> points) const;
  /// Converts map coordinates in place to (longitude, latitude). A failure gives NaN.
  void to_degrees(std::span<Point> points) const;

  /// Returns the raster's (column, row) at the centre of each pixel of a tile.
  [[nodiscard]] std::vector<Point> compute_tile_cells(int zoom, Index x, Index y) const;

  /// Returns the downsampling factor, a power of two, of the overview to read at `zoom`.
  [[nodiscard]] Index get_overview_factor(int zoom) const;

  /// Returns the bounds, axes and zoom level that the page needs to position the raster.
  [[nodiscard]] runtime::Json to_json() const;

 private:
  bool try_use_mercator(const Window& area);
  void set_raster_axes(const Window& area, const Metadata& metadata);

  Grid grid_;
  std::optional<geo::GeographicTransform> geographic_transform_;
  bool is_mercator_ = false;
  Transform map_to_cells_;  ///< Used only without Mercator.
  std::array<Point, 2> bounds_;
  double cells_across_ = 1;  ///< The map's width in raster cells.
  runtime::Json axes_;
};

}  // namespace tessar::view
