#include "raster/catalogue/region.hpp"

#include <algorithm>
#include <cmath>

#include "core/regrid/longitude.hpp"
#include "raster/catalogue/geos.hpp"

namespace tessar::catalogue {
namespace {

/// Returns the area inside `ring`, repeated every 360 degrees wherever it overlaps -180 to 180. An
/// edge that spans over `max_span` degrees crosses the antimeridian.
GeosContext::Geometry build_ring_area(const GeosContext& geos, const geo::Ring& ring,
                                      double max_span) {
  auto* const context = geos.context;
  const auto [low, high] = regrid::Bounds::from_points(regrid::unwrap_ring(ring, max_span));
  if (high.x - low.x > 1080) {
    throw Error("a polygon ring spans {} degrees of longitude; the maximum is 1080",
                high.x - low.x);
  }
  std::vector<GEOSGeometry*> copies;
  for (auto shift = static_cast<int>(std::ceil((-180 - high.x) / 360)); low.x + 360 * shift <= 180;
       ++shift) {
    const geo::Ring copy = regrid::unwrap_ring(ring, max_span, shift);
    std::vector<double> coordinates;
    for (const Point vertex : copy) coordinates.insert(coordinates.end(), {vertex.x, vertex.y});
    coordinates.insert(coordinates.end(), {copy[0].x, copy[0].y});
    auto line = geos.wrap_geometry(GEOSGeom_createLinearRing_r(
        context,
        GEOSCoordSeq_copyFromBuffer_r(context, coordinates.data(), copy.size() + 1, 0, 0)));
    const auto area =
        geos.wrap_geometry(GEOSGeom_createPolygon_r(context, line.release(), nullptr, 0));
    geos.collect_polygons(geos.wrap_geometry(GEOSMakeValid_r(context, area.get())), copies);
  }
  return geos.compute_union(std::move(copies));
}

}  // namespace

Region::Region(std::span<const geo::Polygon> polygons, bool allow_cut_rings)
    : geos_(std::make_unique<GeosContext>()) {
  const auto build_interior = [&](const geo::Ring& ring) {
    if (ring.size() < 3) throw Error("a polygon ring has fewer than three vertices");
    for (const auto [x, y] : ring) {
      if (std::abs(x) <= 720 && std::abs(y) <= 90 + 1e-9) continue;
      throw UsageError("the vertex {} {} is not a longitude and latitude, in that order", x, y);
    }
    const double max_span = allow_cut_rings && regrid::has_antimeridian_edge(ring) ? HUGE_VAL : 180;
    wrapped_ = wrapped_ || !std::ranges::equal(regrid::unwrap_ring(ring, max_span), ring, {},
                                               &Point::x, &Point::x);
    return build_ring_area(*geos_, ring, max_span);
  };
  std::vector<GEOSGeometry*> areas;
  for (const geo::Polygon& polygon : polygons) {
    GeosContext::Geometry area = build_interior(polygon.at(0));
    std::vector<GEOSGeometry*> holes;
    for (const geo::Ring& ring : std::span(polygon).subspan(1)) {
      geos_->collect_polygons(build_interior(ring), holes);
    }
    if (!holes.empty()) {
      area = geos_->wrap_geometry(GEOSDifference_r(geos_->context, area.get(),
                                                   geos_->compute_union(std::move(holes)).get()));
    }
    geos_->collect_polygons(area, areas);
  }
  if (areas.empty()) throw Error("the polygon has no area");
  geos_->prepare_geometry(geos_->compute_union(std::move(areas)));
}

Region::Region(std::string_view wkb) : geos_(std::make_unique<GeosContext>()) {
  geos_->prepare_geometry(geos_->parse_wkb(wkb));
}

Region::~Region() = default;

Region::Coverage Region::classify_box(const Box& box) const {
  const GeosContext::Geometry shape = geos_->make_rectangle(box);
  if (!geos_->test_intersection(shape)) return Coverage::none;
  const char inside = GEOSPreparedContainsProperly_r(geos_->context, geos_->prepared, shape.get());
  return geos_->check_predicate(inside) ? Coverage::all : Coverage::some;
}

bool Region::contains_point(Point position) const {
  return geos_->test_intersection(
      geos_->wrap_geometry(GEOSGeom_createPointFromXY_r(geos_->context, position.x, position.y)));
}

bool Region::test_intersection(std::string_view wkb) const {
  return geos_->test_intersection(geos_->parse_wkb(wkb));
}

std::string Region::to_wkb() const { return geos_->to_wkb(geos_->source_geometry); }

std::string Region::to_clipped_wkb() const {
  const GeosContext::Geometry world = geos_->make_rectangle(GeohashCell{}.get_box());
  std::vector<GEOSGeometry*> areas;
  GEOSGeometry* clipped =
      GEOSIntersection_r(geos_->context, geos_->source_geometry.get(), world.get());
  geos_->collect_polygons(geos_->wrap_geometry(clipped), areas);
  return geos_->to_wkb(geos_->make_multipolygon(std::move(areas)));
}

std::vector<GeohashCell> Region::compute_cover() const {
  constexpr std::size_t max_cell_count = 32;
  std::vector<GeohashCell> cells{{}};
  while (cells[0].length < GeohashCell::max_length) {
    std::vector<GeohashCell> finer;
    for (const GeohashCell& cell : cells) {
      for (int digit = 0; digit < GeohashCell::child_count; ++digit) {
        const GeohashCell child = cell.get_child(digit);
        if (classify_box(child.get_box()) != Coverage::none) finer.push_back(child);
      }
      if (finer.size() > max_cell_count) return cells;
    }
    if (finer.empty()) break;
    cells = std::move(finer);
  }
  return cells;
}

}  // namespace tessar::catalogue
