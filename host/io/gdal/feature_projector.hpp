// Puts the features of a vector layer on a grid. Internal to io/gdal.
#pragma once

#include <ogr_feature.h>

#include <memory>

#include "core/regrid/geometry_projector.hpp"

namespace tessar::geo {

/// Repairs features, and converts them from their layer's CRS to a grid's cell coordinates.
class FeatureProjector {
 public:
  /// `layer_crs` may be null. If the layer or the grid has no CRS, it is assumed to have the
  /// other's. Throws a UsageError if the grid has control points, or if it has no georeferencing
  /// and the layer has a CRS.
  FeatureProjector(const Crs* layer_crs, const Grid& grid, const Window& area,
                   regrid::GeometryProjector::RepeatedColumns repeated_columns);

  /// Returns the parts of `feature` that may lie in the area, in (column, row) coordinates. Throws
  /// an Error if its CRS is geographic but its coordinates cannot be.
  regrid::Geometry project_feature(const OGRFeature& feature);

 private:
  regrid::Reprojection reprojection_;
  regrid::GeometryProjector projector_;
};

}  // namespace tessar::geo
