// Chooses the reprojection from a layer to a grid, and checks the features' coordinates.
#include "io/gdal/feature_projector.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/error.hpp"
#include "io/gdal/geometry_conversion.hpp"
#include "io/gdal/reprojection.hpp"

namespace tessar::geo {
namespace {

/// Returns whether all coordinates within `bounds` can be those of a CRS with `periodicity`. The
/// limits leave room for boxes that generously enclose the Earth.
bool is_within_earth(const regrid::Bounds& bounds, const regrid::Periodicity& periodicity) {
  const double max_x = periodicity.period > 0 ? 3 * periodicity.period : HUGE_VAL;
  const double max_y = 2 * periodicity.get_pole();
  return bounds.empty() || (bounds.low.x >= -max_x && bounds.high.x <= max_x &&
                            bounds.low.y >= -max_y && bounds.high.y <= max_y);
}

/// Returns whether the cell centres of `grid`, which has no CRS, can be those of a CRS with
/// `periodicity`: they span at most one period, and do not pass a pole.
bool can_have_periodicity(const Grid& grid, const regrid::Periodicity& periodicity) {
  const regrid::Bounds extent = regrid::MapTransform(grid).get_extent();
  const Point size = extent.get_size();
  const regrid::Bounds centres =
      extent.expand_by({-0.51 * size.x / static_cast<double>(grid.shape.columns),
                        -0.51 * size.y / static_cast<double>(grid.shape.rows)});
  return is_within_earth(centres, periodicity) && centres.get_size().x <= periodicity.period &&
         std::max(-centres.low.y, centres.high.y) <= periodicity.get_pole();
}

regrid::Reprojection choose_reprojection(const Crs* layer_crs, const Grid& grid) {
  if (grid.is_unrectified() && !grid.geolocation) {
    throw UsageError(
        "vector data need a map grid, but this raster has control points; warp it with {}",
        option_reference("like"));
  }
  if (!grid.is_georeferenced()) {
    if (layer_crs == nullptr) return {};
    throw UsageError(
        "the layer is in {}, but the raster has no georeferencing; georeference the raster, or "
        "give columns and rows in a file without a CRS, such as a CSV table with the column WKT or "
        "a Shapefile without a .prj file",
        layer_crs->get_name());
  }
  const regrid::Periodicity periodicity = find_periodicity(grid.crs ? grid.crs.get() : layer_crs);
  if (!grid.crs && !can_have_periodicity(grid, periodicity)) return {};
  if (layer_crs == nullptr || !grid.crs || layer_crs->is_equivalent_to(*grid.crs)) {
    return {periodicity, periodicity};
  }
  return {find_periodicity(layer_crs), periodicity, make_point_mapper(*layer_crs, *grid.crs),
          make_point_mapper(*grid.crs, *layer_crs)};
}

}  // namespace

FeatureProjector::FeatureProjector(const Crs* layer_crs, const Grid& grid, const Window& area,
                                   regrid::GeometryProjector::RepeatedColumns repeated_columns)
    : reprojection_(choose_reprojection(layer_crs, grid)),
      projector_(grid, area, reprojection_, repeated_columns) {}

regrid::Geometry FeatureProjector::project_feature(const OGRFeature& feature) {
  regrid::Geometry geometry = import_geometry(feature.GetGeometryRef());
  const regrid::Periodicity& periodicity = reprojection_.layer_periodicity;
  if (periodicity.period > 0 && feature.GetGeometryRef() != nullptr) {
    OGREnvelope box;
    feature.GetGeometryRef()->getEnvelope(&box);
    if (!is_within_earth({{box.MinX, box.MinY}, {box.MaxX, box.MaxY}}, periodicity)) {
      throw Error(
          "feature {} spans x from {} to {} and y from {} to {}, which are not {}; correct the "
          "layer's CRS",
          feature.GetFID(), box.MinX, box.MaxX, box.MinY, box.MaxY,
          periodicity.is_geographic ? "longitudes and latitudes" : "positions on the Earth");
    }
  }
  if (periodicity.is_geographic && periodicity.period == 360) unwrap_polygons(geometry.polygons);
  repair_polygons(geometry.polygons);
  return projector_.project_geometry(std::move(geometry));
}

}  // namespace tessar::geo
