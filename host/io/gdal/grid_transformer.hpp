// Transforms cell coordinates between two grids of any georeferencing. Internal to io/gdal.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "core/pool.hpp"
#include "core/regrid/longitude.hpp"

namespace tessar::geo {

/// Transforms (column, row) coordinates exactly between a source grid and a target grid, with
/// periodic longitudes. GDAL's default transformer interpolates along a window's rows, so its
/// results would depend on the window. Thread-safe.
class GridTransformer {
 public:
  /// A source without a CRS is assumed to have the target's. Throws an Error if there is no
  /// transformation between the grids.
  GridTransformer(Grid source, Grid target);

  /// Transforms target to source cell coordinates in place, giving NaN where that fails.
  void to_source_cells(std::span<double> x, std::span<double> y);
  /// Transforms source to target cell coordinates in place, giving NaN where that fails.
  void to_target_cells(std::span<double> x, std::span<double> y);

  /// Returns the median number of target cells per source cell, along x and y, where the grids
  /// overlap.
  Point estimate_scale();

  [[nodiscard]] const regrid::MapTransform& get_source_transform() const {
    return source_.transform;
  }
  [[nodiscard]] const regrid::MapTransform& get_target_transform() const {
    return target_.transform;
  }

 private:
  using GdalTransformer = std::unique_ptr<void, void (*)(void*)>;

  /// One of the two grids. GDAL transforms to and from `proxy`, which is the grid itself unless
  /// GDAL cannot locate a longitude on it: it is then a coordinate grid of the same CRS.
  struct Endpoint {
    explicit Endpoint(Grid endpoint_grid);

    /// Converts cell coordinates of the grid to those of `proxy`.
    void convert_to_proxy(std::span<double> x, std::span<double> y);
    /// Converts cell coordinates of `proxy` to those of the grid, wrapping longitudes onto it.
    void convert_from_proxy(std::span<double> x, std::span<double> y);

    Grid grid;
    regrid::Periodicity periodicity;
    regrid::MapTransform transform;
    Grid proxy;
    /// Whether the grid has control points in longitudes, to which `splines` transform from
    /// `proxy`.
    bool uses_spline = false;
    Pool<GdalTransformer> splines;
  };

  /// Transforms cell coordinates of `from` to those of `to` if `is_inverse` is false, otherwise
  /// back. `pool` holds the transformers between those grids.
  static void apply_gdal_transformer(Pool<GdalTransformer>& pool, const Grid& from, const Grid& to,
                                     bool is_inverse, std::span<double> x, std::span<double> y);

  /// Returns target positions that lie on both grids, or else the target's centre.
  std::vector<Point> list_overlap_samples();

  Endpoint source_;
  Endpoint target_;
  Pool<GdalTransformer> transformers_;
};

}  // namespace tessar::geo
