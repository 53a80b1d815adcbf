// Converts between OGR's geometries and Tessar's, and repairs polygons. Internal to io/gdal.
#pragma once

#include <ogr_geometry.h>

#include <memory>
#include <string>
#include <vector>

#include "core/regrid/geometry_projector.hpp"

namespace tessar::geo {

using OgrGeometry = std::unique_ptr<OGRGeometry>;

/// Returns `geometry` as little-endian ISO well-known binary.
std::string export_wkb(const OGRGeometry& geometry);

/// Returns the polygons, lines and points of `stored`, with curves linearized and Z dropped.
/// `stored` may be null. Throws an Error if a coordinate is NaN or exceeds 1e15.
regrid::Geometry import_geometry(const OGRGeometry* stored);

OgrGeometry export_polygon(const regrid::Polygon& polygon);
OgrGeometry export_line(const std::vector<Point>& line);

/// Makes the longitudes of each ring of `polygons`, in degrees, continuous where an edge of over
/// 270 degrees jumps across the antimeridian. A box, and a ring that is already cut, stay as they
/// are.
void unwrap_polygons(std::vector<regrid::Polygon>& polygons);

/// Replaces `polygons`, the parts of one feature, with valid ones unless they are valid already:
/// self-intersections are resolved and overlapping parts are merged. Polygons that have no area at
/// all are kept.
void repair_polygons(std::vector<regrid::Polygon>& polygons);

}  // namespace tessar::geo
