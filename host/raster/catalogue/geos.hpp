// Wraps a GEOS context and one prepared geometry. Internal to this directory.
#pragma once

#include <geos_c.h>

#include "core/error.hpp"
#include "raster/catalogue/geohash.hpp"

namespace tessar::catalogue {

/// Owns a GEOS library handle and, optionally, one geometry that is prepared for fast predicates.
struct GeosContext {
  struct Deleter {
    GEOSContextHandle_t context;
    void operator()(GEOSGeometry* geometry) const { GEOSGeom_destroy_r(context, geometry); }
  };
  using Geometry = std::unique_ptr<GEOSGeometry, Deleter>;

  GeosContext() {
    GEOSContext_setErrorMessageHandler_r(
        context,
        [](const char* text, void* self) { static_cast<GeosContext*>(self)->last_error = text; },
        this);
  }
  GeosContext(const GeosContext&) = delete;
  GeosContext& operator=(const GeosContext&) = delete;
  ~GeosContext() {
    GEOSPreparedGeom_destroy_r(context, prepared);
    source_geometry.reset();
    GEOS_finish_r(context);
  }

  /// Takes ownership of the result of a GEOS call. Throws Error if the result is null.
  [[nodiscard]] Geometry wrap_geometry(GEOSGeometry* geometry) const {
    if (geometry == nullptr) throw Error("GEOS cannot process the polygon: {}", last_error);
    return {geometry, {context}};
  }

  /// Converts the result of a GEOS predicate to bool. Throws Error if the predicate failed.
  [[nodiscard]] bool check_predicate(char result) const {
    if (result == 2) throw Error("GEOS cannot test the polygon: {}", last_error);
    return result == 1;
  }

  /// Returns whether `shape` intersects the prepared geometry.
  [[nodiscard]] bool test_intersection(const Geometry& shape) const {
    return check_predicate(GEOSPreparedIntersects_r(context, prepared, shape.get()));
  }

  [[nodiscard]] Geometry make_rectangle(const Box& box) const {
    return wrap_geometry(
        GEOSGeom_createRectangle_r(context, box.low.x, box.low.y, box.high.x, box.high.y));
  }

  [[nodiscard]] Geometry parse_wkb(std::string_view wkb) const {
    return wrap_geometry(GEOSGeomFromWKB_buf_r(
        context, reinterpret_cast<const unsigned char*>(wkb.data()), wkb.size()));
  }

  [[nodiscard]] std::string to_wkb(const Geometry& shape) const {
    std::size_t size = 0;
    unsigned char* bytes = GEOSGeomToWKB_buf_r(context, shape.get(), &size);
    std::string wkb(reinterpret_cast<const char*>(bytes), size);
    GEOSFree_r(context, bytes);
    return wkb;
  }

  /// Appends a clone of each non-empty polygon in `shape`. The caller owns the clones.
  void collect_polygons(const Geometry& shape, std::vector<GEOSGeometry*>& polygons) const {
    for (std::vector<const GEOSGeometry*> pending{shape.get()}; !pending.empty();) {
      const GEOSGeometry* part = pending.back();
      pending.pop_back();
      const int type = GEOSGeomTypeId_r(context, part);
      if (type == GEOS_POLYGON && GEOSisEmpty_r(context, part) == 0) {
        polygons.push_back(GEOSGeom_clone_r(context, part));
      }
      for (int i = 0; type >= GEOS_MULTIPOLYGON && i < GEOSGetNumGeometries_r(context, part); ++i) {
        pending.push_back(GEOSGetGeometryN_r(context, part, i));
      }
    }
  }

  /// Returns a multipolygon that takes ownership of `polygons`.
  [[nodiscard]] Geometry make_multipolygon(std::vector<GEOSGeometry*> polygons) const {
    return wrap_geometry(
        GEOSGeom_createCollection_r(context, GEOS_MULTIPOLYGON, polygons.data(), polygons.size()));
  }

  /// Returns the geometric union of `polygons`, and takes ownership of them.
  [[nodiscard]] Geometry compute_union(std::vector<GEOSGeometry*> polygons) const {
    const bool one = polygons.size() == 1;
    Geometry all = make_multipolygon(std::move(polygons));
    return one ? std::move(all) : wrap_geometry(GEOSUnaryUnion_r(context, all.get()));
  }

  /// Keeps `shape` and indexes it for repeated intersection tests.
  void prepare_geometry(Geometry shape) {
    source_geometry = std::move(shape);
    prepared = GEOSPrepare_r(context, source_geometry.get());
  }

  GEOSContextHandle_t context = GEOS_init_r();
  mutable std::string last_error;
  Geometry source_geometry{nullptr, {context}};
  const GEOSPreparedGeometry* prepared = nullptr;
};

}  // namespace tessar::catalogue
