// The functions of the category Terrain, from each cell's eight neighbours, in metres on any grid.
#include <array>
#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/reducers.hpp"

namespace tessar::expr {
namespace {

constexpr double degrees_per_radian = 180 / std::numbers::pi;

/// Returns the metres per height unit, from the unit name of the band.
double get_height_unit(const Value& dem) {
  const std::string unit =
      dem.metadata.band != nullptr ? to_lower_case(dem.metadata.band->unit) : "";
  if (unit == "ft" || unit == "foot" || unit == "feet") return 0.3048;
  return unit == "us survey foot" || unit == "ftus" || unit == "us-ft" ? 1200.0 / 3937 : 1;
}

/// Builds expressions on the 3 x 3 neighbourhood of each cell of a DEM.
class Surface {
 public:
  /// Wraps the digital elevation model `dem`, whose heights are multiplied by the factor `z`.
  Surface(const Call& call, const Value& dem, double z)
      : call_(call),
        graph_(call.get_graph()),
        dem_{&graph_, to_filter_input(graph_, dem)},
        z_(z * get_height_unit(dem)) {}

  /// Returns the height at an offset of `row` and `column` from each cell.
  [[nodiscard]] Expression get_cell(int row, int column) const {
    return dem_.wrap(shift_value(graph_, dem_.value, {row, column}));
  }

  /// Returns the heights of each cell's eight neighbours, as eight shifted layers.
  [[nodiscard]] std::vector<Value> list_neighbours() const {
    std::vector<Value> cells;
    for (int i = 0; i < 9; ++i) {
      if (i != 4) cells.push_back(get_cell(i / 3 - 1, i % 3 - 1).value);
    }
    return cells;
  }

  /// The rise in metres per metre towards the east and the north.
  struct Gradient {
    Expression east;
    Expression north;
  };

  /// Returns the gradient by Horn, "Hill shading and the reflectance map" (1981).
  [[nodiscard]] Gradient compute_gradient() const {
    const Expression across = compute_difference(false);
    const Expression down = compute_difference(true);
    const GroundScale ground = compute_ground_scale();
    const auto& t = ground.transform.coefficients;
    const auto part = [&](double by_across, double by_down, const Expression& metres) {
      const double scale = z_ / ground.transform.compute_determinant();
      const Expression first = across * (by_across * scale);
      const Expression second = down * (by_down * scale);
      return (by_down == 0 ? first : by_across == 0 ? second : first + second) / metres;
    };
    return {part(t[5], -t[4], ground.east), part(-t[2], t[1], ground.north)};
  }

  /// Returns the negative Laplacian, by Zevenbergen and Thorne, "Quantitative analysis of land
  /// surface topography" (1987).
  [[nodiscard]] Expression compute_curvature() const {
    const GroundScale ground = compute_ground_scale();
    const auto& t = ground.transform.coefficients;
    const auto second_difference = [&](int row, int column, double east, double north) {
      const Expression step = (ground.east * east).to_square() + (ground.north * north).to_square();
      const Expression centre = get_cell(0, 0);
      return ((centre - get_cell(row, column)) + (centre - get_cell(-row, -column)))
                 .fill_nodata(0) /
             step;
    };
    return (second_difference(0, 1, t[1], t[4]) + second_difference(1, 0, t[2], t[5])) * z_;
  }

  /// Returns `term` with the validity and the exceptions of the DEM.
  [[nodiscard]] Value make_result(const Expression& term) const {
    Value value = restrict_to_target(graph_, get_cell(0, 0).value, term.value, WindowTarget::data);
    value.exceptions = dem_.value.exceptions;
    return value;
  }

 private:
  /// Returns the height difference per column, or per row if `down`. Next to an edge or NoData it
  /// uses the available differences, so that a plane has the same slope everywhere.
  [[nodiscard]] Expression compute_difference(bool down) const {
    const auto line = [&](int side) {
      const auto cell = [&](int step) {
        return (down ? get_cell(step, side) : get_cell(side, step)).value.real;
      };
      return graph_.apply_op(Op::finite_difference, {cell(-1), cell(0), cell(1)});
    };
    return dem_.wrap(
        dem_.value.replace_cells(graph_.apply_op(Op::horn_average, {line(-1), line(0), line(1)})));
  }

  /// The grid's transform, and the metres per CRS unit along x and y.
  struct GroundScale {
    Transform transform;
    Expression east;
    Expression north;
  };

  /// Returns the metres per CRS unit at each cell, allowing for latitude and projection distortion.
  [[nodiscard]] GroundScale compute_ground_scale() const {
    const Shape looks = get_looks(graph_, dem_.value);
    const Grid grid = call_.compiler.get_environment().grid.to_coarser_grid(looks);
    require_ground_units(grid);
    const Transform transform = grid.transform.value_or(Transform{{0, 1, 0, 0, 0, -1}});
    if (!grid.crs || !grid.transform) return {transform, dem_.wrap(1), dem_.wrap(1)};
    const Crs::Metrics crs = grid.crs->get_metrics();
    const auto narrowed = [&](const Expression& wide) {
      return dem_.wrap(convert_value(graph_, wide.value, graph_.get_type(dem_.value.real)));
    };
    if (crs.is_geographic) {
      const Expression latitude =
          dem_.wrap(compute_coordinate(call_, false, looks)) * crs.unit_size;
      const double e2 = crs.eccentricity * crs.eccentricity;
      const Expression cosine = latitude(Op::cos);
      const Expression w2 = cosine.to_square() * e2 + (1 - e2);
      const Expression normal = dem_.wrap(crs.radius * crs.unit_size) / w2(Op::sqrt);
      return {transform, narrowed(normal * cosine), narrowed(normal / w2 * (1 - e2))};
    }
    // A projection that distorts areas by over 1%, as Mercator does, is assumed to be conformal.
    const auto area = call_.compiler.get_environment().get_cell_area();
    const auto* layer = std::get_if<const InputLayer*>(&area);
    if (layer == nullptr) {
      return {transform, dem_.wrap(crs.unit_size), dem_.wrap(crs.unit_size)};
    }
    Value areas = call_.compiler.read_layer(**layer).value;
    if (looks != Shape{1, 1}) areas = apply_multilook(graph_, areas, looks);
    const Expression metres =
        narrowed((dem_.wrap(areas) * (static_cast<double>(looks.count_cells()) /
                                      std::abs(transform.compute_determinant())))(Op::sqrt));
    return {transform, metres, metres};
  }

  const Call& call_;
  Graph& graph_;
  Expression dem_;
  double z_;
};

/// Returns a function body that calls `compute`. `z_argument` is the index of the height factor.
FunctionBody make_terrain_function(Expression (*compute)(const Call&, const Surface&),
                                   std::optional<int> z_argument = {}) {
  return [=](const Call& call) {
    return call.map_first([&](const Value& dem) {
      const Surface surface(call, dem, z_argument ? call.get_number(*z_argument) : 1);
      return surface.make_result(compute(call, surface));
    });
  };
}

/// Throws a UsageError if the grid has no cell size, which slope and curvature need.
void require_cell_size(const Call& call) {
  const Grid& grid = call.compiler.get_environment().grid;
  if (grid.transform || grid.is_unrectified()) return;
  throw UsageError(
      "this grid has no cell size; georeference the file, or give an array transform= or even "
      "coordinates");
}

/// Implements curvature(): the negative Laplacian of the heights, in 1/m.
Expression evaluate_curvature(const Call& call, const Surface& surface) {
  require_cell_size(call);
  return surface.compute_curvature();
}

/// Implements slope(), in the units that the call names: degrees, percent or radians.
Expression compute_slope(const Call& call, const Surface& surface) {
  require_cell_size(call);
  const std::string units = to_lower_case(call.leading[1].text);
  const auto [east, north] = surface.compute_gradient();
  const Expression rise = (east.to_square() + north.to_square())(Op::sqrt);
  if (units == "percent") return rise * 100;
  if (units != "degrees" && units != "radians") {
    throw UsageError("units must be 'degrees', 'percent' or 'radians'");
  }
  return rise(Op::atan) * (units == "degrees" ? degrees_per_radian : 1);
}

/// Implements aspect(): the downhill compass bearing in degrees, or NoData on flat ground.
Expression compute_aspect(const Call& /*call*/, const Surface& surface) {
  const auto [east, north] = surface.compute_gradient();
  const Expression angle = (east.wrap(0) - east)(Op::atan2, north(Op::negate)) * degrees_per_radian;
  const Expression bearing = (angle < 0).select_from(angle + 360, angle);
  return east("or", north).select_from((bearing < 360).select_from(bearing, 0), nodata);
}

/// Returns shaded relief from 1 to 255, as gdaldem does. The four lights of the multidirectional
/// mode are from Mark, "Multidirectional, oblique-weighted, shaded-relief image of the Island of
/// Hawaii" (1992).
Expression compute_hillshade(const Call& call, const Surface& surface) {
  const double altitude = call.get_number(2) / degrees_per_radian;
  if (altitude < 0 || altitude > std::numbers::pi / 2) {
    throw UsageError("altitude must be from 0 to 90 degrees");
  }
  const Surface::Gradient gradient = surface.compute_gradient();
  const Expression steepness = gradient.east.to_square() + gradient.north.to_square();
  const auto directional_slope = [&](double azimuth) {
    return gradient.east * std::sin(azimuth / degrees_per_radian) +
           gradient.north * std::cos(azimuth / degrees_per_radian);
  };
  const auto illuminate = [&](double azimuth) {
    return (directional_slope(azimuth) * -std::cos(altitude) + std::sin(altitude))(Op::maximum, 0);
  };
  Expression light = illuminate(call.get_number(1));
  if (call.get_number(4) != 0) {
    Expression sum = light.wrap(0);
    for (const double azimuth : {225, 270, 315, 360}) {
      sum = sum + directional_slope(azimuth).to_square() * illuminate(azimuth);
    }
    light = steepness.select_from(sum / steepness * 0.5, std::sin(altitude));
  }
  const Expression level =
      (light / (steepness + 1)(Op::sqrt) * 254 + 1.5)(Op::maximum, 1)(Op::minimum, 255);
  return level.wrap(cast_value(call.get_graph(), level.value, {CellType::u8}));
}

/// Returns the root of the summed squared height differences to the eight neighbours. See Riley,
/// DeGloria and Elliot, "A terrain ruggedness index that quantifies topographic heterogeneity"
/// (1999).
Expression compute_ruggedness(const Call& call, const Surface& surface) {
  const Expression centre = surface.get_cell(0, 0);
  std::vector<Value> squares;
  for (const Value& cell : surface.list_neighbours()) {
    squares.push_back((centre.wrap(cell) - centre).to_square().value);
  }
  return centre.wrap(reduce::compute_sum(call.get_graph(), squares))(Op::sqrt);
}

/// Returns the topographic position index: the height above the mean of the eight neighbours.
Expression compute_position_index(const Call& call, const Surface& surface) {
  const Expression centre = surface.get_cell(0, 0);
  std::vector<Value> drops;
  for (const Value& cell : surface.list_neighbours()) drops.push_back((centre - cell).value);
  return centre.wrap(reduce::compute_mean(call.get_graph(), drops));
}

}  // namespace

void require_ground_units(const Grid& grid) {
  if (grid.is_unrectified()) {
    throw UsageError("this grid has {} but no cell size; warp it with {}",
                     regrid::describe_georeferencing(grid), option_reference("like"));
  }
  const auto t = grid.transform.value_or(Transform{}).coefficients;
  const double last_y = t[3] + t[5] * static_cast<double>(grid.shape.rows);
  if (!grid.crs && std::abs(t[1]) < 1 && std::abs(t[0]) <= 360 &&
      std::max(std::abs(t[3]), std::abs(last_y)) <= 91) {
    throw UsageError("this grid has no CRS, and may be in degrees; give one, as in {}",
                     option_reference("input", "dem:crs=EPSG:4326"));
  }
}

std::vector<Function> make_terrain_functions() {
  // clang-format off
  return {
    {"Terrain", "slope(dem, units='degrees', z=1)", "The slope in 'degrees', 'percent' or 'radians'. z multiplies the heights", make_terrain_function(compute_slope, 2)},
    {"Terrain", "aspect(dem)", "The compass bearing downhill, in degrees; NoData on flat ground", make_terrain_function(compute_aspect)},
    {"Terrain", "hillshade(dem, azimuth=315, altitude=45, z=1, multidirectional=False)", "Shaded relief, from 1 in shadow to 255", make_terrain_function(compute_hillshade, 3)},
    {"Terrain", "curvature(dem, z=1)", "The negative Laplacian, in 1/m: positive on a summit", make_terrain_function(evaluate_curvature, 1)},
    {"Terrain", "tri(dem)", "Terrain ruggedness index: the root of the summed squared differences to the neighbours", make_terrain_function(compute_ruggedness)},
    {"Terrain", "tpi(dem)", "Topographic position index: the height above the neighbours' mean", make_terrain_function(compute_position_index)},
    {"Terrain", "roughness(dem)", "The highest minus the lowest of the 3 x 3 cells", {}, "abs(focal_max(dem) - focal_min(dem))"}};
  // clang-format on
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::expr
