// Computes the area of each grid cell on the ellipsoid.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "core/error.hpp"
#include "core/pool.hpp"
#include "core/regrid/longitude.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::geo {
namespace {

/// A position or displacement in geocentric coordinates, in metres.
using Vector = std::array<double, 3>;

/// A Float64 raster of each cell's ground area in square metres.
class CellAreaSource final : public Source {
 public:
  explicit CellAreaSource(const Grid& target) : transform_(target) {
    grid = target;
    bands = {{.format = {CellType::f64}}};
    const OGRSpatialReference reference = to_spatial_reference(*grid.crs);
    radius_ = reference.GetSemiMajor();
    eccentricity_ = reference.GetEccentricity();
    unit_ = reference.GetAngularUnits();
    has_parallel_rows_ =
        reference.IsGeographic() != 0 &&
        (grid.transform ? !grid.transform->is_rotated() : !transform_.get_extent().empty());
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    auto* areas = reinterpret_cast<double*>(requested[0].cells);
    const Index width = window.shape.columns;
    if (has_parallel_rows_) {
      std::vector<double> widths;
      for (Index column = window.column; column < window.get_end_column(); ++column) {
        widths.push_back(compute_column_width(column));
      }
      for (Index row = window.row; row < window.get_end_row(); ++row, areas += width) {
        const double zone = compute_area_from_equator(row + 1) - compute_area_from_equator(row);
        for (Index c = 0; c < width; ++c) areas[c] = std::abs(zone * widths[c] * unit_);
      }
      return;
    }
    std::vector<Vector> above = compute_corners(window, window.row);
    for (Index row = window.row; row < window.get_end_row(); ++row, areas += width) {
      const std::vector<Vector> below = compute_corners(window, row + 1);
      for (Index c = 0; c < window.shape.columns; ++c) {
        areas[c] = compute_quadrangle_area(above[c], above[c + 1], below[c + 1], below[c]);
      }
      above = below;
    }
  }

 private:
  /// Returns the signed width of `column` in the unit of longitude.
  [[nodiscard]] double compute_column_width(Index column) const {
    if (grid.transform) return grid.transform->coefficients[1];
    const auto left = static_cast<double>(column);
    return transform_.to_map_coordinates({left + 1, 0}).x -
           transform_.to_map_coordinates({left, 0}).x;
  }

  /// Returns the latitude of the upper edge of `row`, in radians.
  [[nodiscard]] double compute_edge_latitude(Index row) const {
    constexpr double pole = std::numbers::pi / 2;
    const auto get_latitude = [&](double offset) {
      return transform_.to_map_coordinates({0, static_cast<double>(row) + offset}).y * unit_;
    };
    const double latitude = get_latitude(0);
    // The outermost rows of a Gaussian grid reach the poles, a quarter of a row beyond their edges.
    // Its rows are so nearly even that it may have a geotransform, which is then symmetric.
    const bool may_be_gaussian =
        grid.shape.rows >= 16 &&
        (!grid.transform || std::abs(transform_.get_extent().get_centre().y) < 1e-3);
    const double max_gap =
        may_be_gaussian ? 0.4 * std::abs(get_latitude(0.5) - get_latitude(-0.5)) : 0;
    return std::abs(latitude) + max_gap > pole ? std::copysign(pole, latitude) : latitude;
  }

  /// Returns the area between the equator and the upper edge of `row`, per radian of longitude.
  [[nodiscard]] double compute_area_from_equator(Index row) const {
    const double sine = std::sin(compute_edge_latitude(row));
    const double e = eccentricity_;
    if (e == 0) return radius_ * radius_ * sine;
    return radius_ * radius_ * (1 - e * e) / 2 *
           (sine / (1 - e * e * sine * sine) + std::atanh(e * sine) / e);
  }

  /// Returns the cell corners on the upper edge of `row`, in geocentric coordinates in metres.
  std::vector<Vector> compute_corners(const Window& window, Index row) {
    const GdalErrorScope errors;
    std::vector<double> x;
    std::vector<double> y;
    for (Index column = window.column; column <= window.get_end_column(); ++column) {
      const Point point =
          transform_.to_map_coordinates({static_cast<double>(column), static_cast<double>(row)});
      x.push_back(point.x);
      y.push_back(point.y);
    }
    const auto inverse = inverse_projections_.acquire_object([&] {
      const OGRSpatialReference projected = to_spatial_reference(*grid.crs);
      OGRSpatialReference geographic;
      geographic.CopyGeogCSFrom(&projected);
      geographic.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
      return create_transformation(projected, geographic, "cell_area cannot invert the projection");
    });
    (*inverse)->Transform(static_cast<int>(x.size()), x.data(), y.data());
    std::vector<Vector> points;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const double sine = std::sin(y[i] * unit_);
      const double normal = radius_ / std::sqrt(1 - std::pow(eccentricity_ * sine, 2));
      const double axis_distance = normal * std::cos(y[i] * unit_);
      points.push_back({axis_distance * std::cos(x[i] * unit_),
                        axis_distance * std::sin(x[i] * unit_),
                        normal * (1 - eccentricity_ * eccentricity_) * sine});
    }
    return points;
  }

  /// Returns the area of the quadrangle abcd, which is half the cross product of its diagonals.
  static double compute_quadrangle_area(const Vector& a, const Vector& b, const Vector& c,
                                        const Vector& d) {
    const Vector u{c[0] - a[0], c[1] - a[1], c[2] - a[2]};
    const Vector v{d[0] - b[0], d[1] - b[1], d[2] - b[2]};
    return std::hypot(u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2],
                      u[0] * v[1] - u[1] * v[0]) /
           2;
  }

  regrid::MapTransform transform_;
  double radius_ = 0;
  double eccentricity_ = 0;
  double unit_ = 0;                 ///< The radians in one unit of longitude or latitude.
  bool has_parallel_rows_ = false;  ///< Rows follow parallels, and columns meridians.
  Pool<Transformation> inverse_projections_;
};

}  // namespace

std::variant<double, std::shared_ptr<Source>> compute_cell_area(const Grid& grid) {
  if ((!grid.transform && !grid.geolocation) || !grid.crs) {
    throw UsageError("cell_area needs a map grid with a CRS; set one with {}",
                     option_reference("input", "NAME:crs=EPSG:N"));
  }
  if (grid.geolocation && std::min(grid.shape.rows, grid.shape.columns) < 2) {
    throw UsageError(
        "cell_area needs a cell size, which a single row or column of coordinates does not give");
  }
  const OGRSpatialReference reference = to_spatial_reference(*grid.crs);
  if (reference.IsGeographic() != 0 || !grid.transform) {
    return std::make_shared<CellAreaSource>(grid);
  }
  const double nominal =
      std::abs(grid.transform->compute_determinant()) * std::pow(reference.GetLinearUnits(), 2);
  if (reference.IsProjected() == 0) return nominal;

  auto source = std::make_shared<CellAreaSource>(grid);
  constexpr Index steps = 4;
  for (Index i = 0; i <= steps; ++i) {
    for (Index j = 0; j <= steps; ++j) {
      double area = 0;
      source->read_window(
          {(grid.shape.rows - 1) * i / steps, (grid.shape.columns - 1) * j / steps, {1, 1}},
          std::array{BandCells{0, reinterpret_cast<std::byte*>(&area)}});
      if (std::abs(area / nominal - 1) > 0.01) return source;
    }
  }
  return nominal;
}

}  // namespace tessar::geo
