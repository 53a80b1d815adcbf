// Implements the conversions with OGR's visitors, and the repair with GEOS.
#include "io/gdal/geometry_conversion.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "io/gdal/library.hpp"

namespace tessar::geo {
namespace {

/// Collects the parts of a geometry that has no curves.
class PartCollector final : public OGRDefaultConstGeometryVisitor {
 public:
  using OGRDefaultConstGeometryVisitor::visit;

  void visit(const OGRPoint* point) override {
    if (point->IsEmpty() == 0) {
      parts.points.push_back(to_finite_point(point->getX(), point->getY()));
    }
  }

  void visit(const OGRLineString* line) override {
    if (line->IsEmpty() == 0) parts.lines.push_back(read_vertices(*line));
  }

  void visit(const OGRPolygon* polygon) override {
    regrid::Polygon rings;
    for (const OGRLinearRing* stored : *polygon) {
      if (stored->IsEmpty() != 0) continue;
      regrid::Ring& ring = rings.emplace_back(read_vertices(*stored));
      if (ring.size() > 1 && stored->get_IsClosed() != 0) ring.pop_back();
    }
    if (!rings.empty()) parts.polygons.push_back(std::move(rings));
  }

  regrid::Geometry parts;

 private:
  static Point to_finite_point(double x, double y) {
    if (!(std::abs(x) + std::abs(y) < 1e15)) {
      throw Error("a feature has the vertex {} {}, which is NaN or is far outside the grid", x, y);
    }
    return {x, y};
  }

  static std::vector<Point> read_vertices(const OGRSimpleCurve& curve) {
    std::vector<Point> vertices;
    vertices.reserve(curve.getNumPoints());
    for (int i = 0; i < curve.getNumPoints(); ++i) {
      vertices.push_back(to_finite_point(curve.getX(i), curve.getY(i)));
    }
    return vertices;
  }
};

void write_vertices(std::span<const Point> vertices, OGRSimpleCurve& curve) {
  curve.setNumPoints(static_cast<int>(vertices.size()));
  for (int i = 0; const Point vertex : vertices) curve.setPoint(i++, vertex.x, vertex.y);
}

/// Returns whether every vertex of `ring` is a corner of its bounding box.
bool is_box(const regrid::Ring& ring) {
  const auto [low, high] = regrid::Bounds::from_points(ring);
  return std::ranges::all_of(ring, [&](Point p) {
    return (p.x == low.x || p.x == high.x) && (p.y == low.y || p.y == high.y);
  });
}

}  // namespace

std::string export_wkb(const OGRGeometry& geometry) {
  std::string wkb(geometry.WkbSize(), '\0');
  geometry.exportToWkb(wkbNDR, reinterpret_cast<unsigned char*>(wkb.data()), wkbVariantIso);
  return wkb;
}

regrid::Geometry import_geometry(const OGRGeometry* stored) {
  if (stored == nullptr) return {};
  PartCollector collector;
  if (stored->hasCurveGeometry() != 0) {
    OgrGeometry(stored->getLinearGeometry())->accept(&collector);
  } else {
    stored->accept(&collector);
  }
  return std::move(collector.parts);
}

OgrGeometry export_polygon(const regrid::Polygon& polygon) {
  auto result = std::make_unique<OGRPolygon>();
  for (const regrid::Ring& vertices : polygon) {
    auto ring = std::make_unique<OGRLinearRing>();
    write_vertices(vertices, *ring);
    ring->addPoint(vertices[0].x, vertices[0].y);
    result->addRingDirectly(ring.release());
  }
  return result;
}

OgrGeometry export_line(const std::vector<Point>& line) {
  auto result = std::make_unique<OGRLineString>();
  write_vertices(line, *result);
  return result;
}

void unwrap_polygons(std::vector<regrid::Polygon>& polygons) {
  constexpr double max_span = 270;
  for (regrid::Polygon& polygon : polygons) {
    const regrid::Ring& exterior = polygon[0];
    if (regrid::Bounds::from_points(exterior).get_size().x <= max_span || is_box(exterior) ||
        regrid::has_antimeridian_edge(exterior)) {
      continue;
    }
    polygon[0] = regrid::unwrap_ring(exterior, max_span);
    const double centre = regrid::Bounds::from_points(polygon[0]).get_centre().x;
    for (regrid::Ring& hole : std::span(polygon).subspan(1)) {
      const double hole_centre =
          regrid::Bounds::from_points(regrid::unwrap_ring(hole, max_span)).get_centre().x;
      hole = regrid::unwrap_ring(hole, max_span,
                                 static_cast<int>(std::lround((centre - hole_centre) / 360)));
    }
  }
}

void repair_polygons(std::vector<regrid::Polygon>& polygons) {
  if (polygons.empty() ||
      (polygons.size() == 1 && polygons[0].size() == 1 && regrid::is_star_shaped(polygons[0][0]))) {
    return;
  }
  OGRMultiPolygon parts;
  for (regrid::Polygon polygon : polygons) {
    if (polygon[0].size() < 3) continue;
    std::erase_if(polygon, [](const regrid::Ring& ring) { return ring.size() < 3; });
    parts.addGeometryDirectly(export_polygon(polygon).release());
  }
  const GdalErrorScope errors;
  if (parts.IsValid() != 0) return;
  constexpr std::array<const char*, 2> options{"METHOD=STRUCTURE", nullptr};
  const OgrGeometry repaired(parts.MakeValid(options.data()));
  if (!repaired) errors.check_status(false, "cannot repair an invalid polygon", ErrorKind::general);
  regrid::Geometry result = import_geometry(repaired.get());
  if (!result.polygons.empty()) polygons = std::move(result.polygons);
}

}  // namespace tessar::geo
