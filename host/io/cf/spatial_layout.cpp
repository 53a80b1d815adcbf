// Implements CF's rules for horizontal coordinates.
#include "io/cf/spatial_layout.hpp"

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <numbers>
#include <optional>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "core/geolocation.hpp"
#include "io/cf/grid_mapping.hpp"

namespace tessar::cf {
namespace {

/// The lower-case words that identify the x or the y axis, each with a space on both sides.
struct AxisVocabulary {
  std::string_view letter;
  std::string_view degree_units;
  std::string_view geographic_names;
  std::string_view other_names;
  double max_degrees;
};

constexpr AxisVocabulary x_vocabulary{
    " x ", longitude_units, " lon lons long longitude nav_lon xlong ",
    " x xc easting rlon grid_longitude projection_x_coordinate projection_x_angular_coordinate "
    "xdim nlon west_east ",
    720};
constexpr AxisVocabulary y_vocabulary{
    " y ", latitude_units, " lat lats latitude nav_lat xlat ",
    " y yc northing rlat grid_latitude projection_y_coordinate projection_y_angular_coordinate "
    "ydim nlat south_north ",
    90.001};

/// Returns whether `coordinate` holds the true longitudes or latitudes that `vocabulary` describes.
bool is_geographic(const CoordinateVariable& coordinate, const AxisVocabulary& vocabulary) {
  const std::string unit = get_attribute_text(coordinate.attributes, "units");
  const std::string standard_name = get_attribute_text(coordinate.attributes, "standard_name");
  if (!coordinate.read_stored_values || standard_name.starts_with("grid_")) return false;
  if (is_listed_name(unit, vocabulary.degree_units)) return true;
  return (is_listed_name(standard_name, vocabulary.geographic_names) ||
          is_listed_name(coordinate.name, vocabulary.geographic_names)) &&
         (unit.empty() || is_listed_name(unit, " degrees degree deg radians radian rad "));
}

/// Returns the index of the dimension that `vocabulary` describes. Attributes precede names.
std::optional<std::size_t> find_axis(const Variable& variable, const AxisVocabulary& vocabulary) {
  for (const CoordinateVariable& coordinate : variable.coordinates) {
    const Attributes& attributes = coordinate.attributes;
    if (coordinate.axes.size() == 1 &&
        (is_geographic(coordinate, vocabulary) ||
         is_listed_name(get_attribute_text(attributes, "axis"), vocabulary.letter) ||
         is_listed_name(get_attribute_text(attributes, "standard_name"), vocabulary.other_names))) {
      return coordinate.axes[0];
    }
  }
  for (std::size_t axis = 0; axis < variable.shape.size(); ++axis) {
    const std::string& name = variable.dimension_names[axis];
    if (is_listed_name(name, vocabulary.geographic_names) ||
        is_listed_name(name, vocabulary.other_names)) {
      return axis;
    }
  }
  return std::nullopt;
}

/// Returns whether dimension `axis` is known to be a time, a height or a list of bands.
bool is_layer_axis(const Variable& variable, std::size_t axis) {
  const CoordinateVariable* coordinate = variable.find_dimension_coordinate(axis);
  const Attributes attributes = coordinate != nullptr ? coordinate->attributes : Attributes{};
  const std::string& name = variable.dimension_names[axis];
  return is_time_coordinate(name, attributes) || attributes.contains("positive") ||
         is_listed_name(get_attribute_text(attributes, "axis"), " z ") ||
         is_listed_name(name, " band bands layer level lev plev depth height z member ") ||
         (coordinate != nullptr && !coordinate->read_stored_values);
}

/// Returns the two-dimensional longitudes or latitudes of `variable`, or null.
const CoordinateVariable* find_coordinate_array(const Variable& variable,
                                                const AxisVocabulary& vocabulary) {
  const auto found = std::ranges::find_if(variable.coordinates, [&](const auto& coordinate) {
    return coordinate.axes.size() == 2 && is_geographic(coordinate, vocabulary);
  });
  return found != variable.coordinates.end() ? &*found : nullptr;
}

bool has_unit_radians(const Attributes& attributes) {
  return is_listed_name(get_attribute_text(attributes, "units"), " rad radian radians ");
}

/// Returns the length in metres of the unit in `attributes`, or nothing if it is not a length.
std::optional<double> find_unit_length(const Attributes& attributes) {
  constexpr auto lengths = std::to_array<std::pair<std::string_view, double>>(
      {{" m meter meters metre metres ", 1},
       {" km kilometer kilometers kilometre kilometres ", 1000},
       {" cm centimeter centimeters centimetre centimetres ", 0.01},
       {" ft foot feet international_foot international_feet ", 0.3048},
       {" us_survey_foot us_survey_feet ftus ", 1200.0 / 3937},
       {" mi mile miles ", 1609.344},
       {" nmile nautical_mile nautical_miles ", 1852}});
  std::string unit = get_attribute_text(attributes, "units");
  // UDUNITS allows a factor, as in "100 km".
  const std::size_t space = unit.find(' ');
  const auto factor = find_attribute_number({{"", {unit.substr(0, space)}}}, "");
  if (factor && space != std::string::npos) unit.erase(0, space + 1);
  std::ranges::replace(unit, ' ', '_');
  for (const auto& [names, length] : lengths) {
    if (is_listed_name(unit, names)) return length * factor.value_or(1);
  }
  return std::nullopt;
}

/// Returns an existing copy of `dimension` if the previous variable has one, so that the files of a
/// long stack share their coordinates.
std::shared_ptr<const Dimension> share_dimension(Dimension dimension,
                                                 std::weak_ptr<const Dimension>& previous) {
  if (auto existing = previous.lock(); existing && *existing == dimension) return existing;
  auto shared = std::make_shared<const Dimension>(std::move(dimension));
  previous = shared;
  return shared;
}

/// Adds multiples of 360 to `longitudes`, so that no two neighbours differ by over 180 degrees.
void unwrap_longitudes(std::span<double> longitudes) {
  for (std::size_t i = 1; i < longitudes.size(); ++i) {
    const double jump = longitudes[i] - longitudes[i - 1];
    if (std::abs(jump) > 180) longitudes[i] -= 360 * std::round(jump / 360);
  }
}

/// The one-dimensional coordinates of the rows or the columns.
struct AxisCoordinates {
  /// Reads dimension `axis` of `variable`.
  AxisCoordinates(const Variable& variable, std::size_t axis, const AxisVocabulary& vocabulary)
      : dimension{.name = variable.dimension_names[axis], .has_coordinates = false} {
    const CoordinateVariable* coordinate = variable.find_dimension_coordinate(axis);
    // A model may number its cells, and list their longitudes in an auxiliary variable.
    for (const CoordinateVariable& other : std::views::reverse(variable.coordinates)) {
      if (other.axes == std::vector{axis} && is_geographic(other, vocabulary)) coordinate = &other;
    }
    if (coordinate == nullptr || !coordinate->read_stored_values) return;
    dimension = coordinate->make_dimension();
    dimension.values = coordinate->read_values();
    if (is_layer_axis(variable, axis)) return;
    centres = dimension.values;
    cell_size = coordinate->cell_size;
    is_degrees =
        is_geographic(*coordinate, vocabulary) && std::ranges::all_of(centres, [&](double centre) {
          return std::abs(centre) <= vocabulary.max_degrees;
        });
    if (is_degrees && vocabulary.letter == x_vocabulary.letter) unwrap_longitudes(centres);
    const auto is_not_rising = [](double a, double b) { return !(a < b); };
    const auto is_not_falling = [](double a, double b) { return !(a > b); };
    is_monotonic = std::ranges::adjacent_find(centres, is_not_rising) == centres.end() ||
                   std::ranges::adjacent_find(centres, is_not_falling) == centres.end();
  }

  /// Converts `centres` to the unit of `crs`, or to metres if it is null.
  void convert_unit(const Crs* crs, const Attributes& grid_mapping) {
    const Crs::Metrics metrics = crs != nullptr ? crs->get_metrics() : Crs::Metrics{};
    if (has_unit_radians(dimension.attributes)) {
      // A geostationary grid has scanning angles, where PROJ has multiples of the height.
      unit_size = metrics.is_geographic
                      ? 1 / metrics.unit_size
                      : find_attribute_number(grid_mapping, "perspective_point_height").value_or(1);
    } else if (const auto length = find_unit_length(dimension.attributes)) {
      unit_size = *length / (metrics.is_geographic ? 1 : metrics.unit_size);
      // "feet" beside a CRS in US survey feet means that CRS's unit.
      if (std::abs(unit_size - 1) < 1e-5) unit_size = 1;
    }
    if (!centres.empty()) {
      centres.front() = to_decimal_value(centres.front(), dimension.type);
      centres.back() = to_decimal_value(centres.back(), dimension.type);
    }
    for (double& centre : centres) centre *= unit_size;
    cell_size *= unit_size;
  }

  /// Returns the distance between centres. Returns nothing if it is unknown, or if a centre is off
  /// by over 1% of it and by more than its type's precision explains.
  [[nodiscard]] std::optional<double> find_even_step() const {
    if (centres.size() < 2) return cell_size != 0 ? std::optional(cell_size) : std::nullopt;
    const double step =
        (centres.back() - centres.front()) / static_cast<double>(centres.size() - 1);
    const double magnitude = std::max(std::abs(centres.front()), std::abs(centres.back()));
    const double rounding = dimension.type == CellType::f32 ? 2 * FLT_EPSILON * magnitude : 0;
    const double tolerance = std::clamp(rounding, std::abs(step) / 100, std::abs(step) / 2);
    for (std::size_t i = 0; i < centres.size(); ++i) {
      const double expected = centres.front() + step * static_cast<double>(i);
      if (!(std::abs(centres[i] - expected) < tolerance)) return std::nullopt;
    }
    return step;
  }

  /// Returns whether the centres are those of cells that start at `edge` and are `step` apart.
  [[nodiscard]] bool has_cells_at(double edge, double step) const {
    const double last = edge + step * (static_cast<double>(centres.size()) - 0.5);
    return std::abs(centres.front() - edge - step / 2) < std::abs(step) / 100 &&
           std::abs(centres.back() - last) < std::abs(step) / 100;
  }

  Dimension dimension;
  std::vector<double> centres;  ///< Empty if the dimension has no coordinates.
  double cell_size = 0;         ///< From the bounds of a single cell, or 0.
  double unit_size = 1;
  bool is_degrees = false;
  bool is_monotonic = false;
};

/// Returns the first valid CRS that the metadata of `variable` define, or null.
std::shared_ptr<const Crs> find_declared_crs(const Variable& variable, const Dimension& x,
                                             const CrsParser& parse_crs) {
  const double unit_length = find_unit_length(x.attributes).value_or(1);
  for (const std::string& definition : list_crs_definitions(variable, unit_length)) {
    try {
      return parse_crs(definition);
    } catch (const UsageError&) {
      continue;
    }
  }
  return nullptr;
}

/// Returns the geotransform that GDAL and rioxarray store with a grid mapping, if there is one.
std::optional<Transform> find_stored_transform(const Attributes& grid_mapping) {
  const std::vector<ScalarValue> numbers = get_attribute_numbers(grid_mapping, "GeoTransform");
  Transform transform;
  if (numbers.size() != transform.coefficients.size()) return std::nullopt;
  std::ranges::transform(numbers, transform.coefficients.begin(),
                         [](ScalarValue number) { return static_cast<double>(number); });
  return std::isnormal(transform.compute_determinant()) ? std::optional(transform) : std::nullopt;
}

/// Returns the geotransform of evenly spaced centres. `stored` is exact where coordinates are
/// rounded, and is preferred unless a crop has made it stale.
std::optional<Transform> fit_transform(const AxisCoordinates& x, const AxisCoordinates& y,
                                       const std::optional<Transform>& stored) {
  auto x_step = x.find_even_step();
  auto y_step = y.find_even_step();
  if (y.centres.size() == 1 && y_step) y_step = -*y_step;
  if (stored) {
    const auto [left, width, row_shear, top, column_shear, height] = stored->coefficients;
    if (x.centres.size() == 1) x_step = x_step.value_or(width);
    if (y.centres.size() == 1) y_step = y_step.value_or(-std::abs(height));
    if (x_step && y_step && x.has_cells_at(left, width) && y.has_cells_at(top, height)) {
      return stored;
    }
  }
  if (!x_step || !y_step) return std::nullopt;
  return Transform{
      {x.centres[0] - *x_step / 2, *x_step, 0, y.centres[0] - *y_step / 2, 0, *y_step}};
}

/// Returns `coordinate`, which has the two spatial dimensions, in degrees and in the grid's order.
std::vector<double> read_coordinate_array(const CoordinateVariable& coordinate,
                                          const SpatialLayout& layout) {
  const std::vector<double> stored = coordinate.read_values();
  const auto [rows, columns] = layout.grid.shape;
  const double unit = has_unit_radians(coordinate.attributes) ? 180 / std::numbers::pi : 1;
  const bool is_transposed = coordinate.axes[0] == layout.axes.x;
  std::vector<double> values;
  values.reserve(stored.size());
  for (Index row = 0; row < rows; ++row) {
    const Index y = layout.y.is_reversed ? rows - 1 - row : row;
    for (Index column = 0; column < columns; ++column) {
      const Index x = layout.x.is_reversed ? columns - 1 - column : column;
      const double value = unit * stored[is_transposed ? x * rows + y : y * columns + x];
      // Swaths mark unknown positions with values such as -999 that they do not declare.
      values.push_back(std::abs(value) <= x_vocabulary.max_degrees ? value : std::nan(""));
    }
  }
  return values;
}

/// Sets the geolocation of `layout` from the two-dimensional longitudes and latitudes of
/// `variable`. Returns false if it has none.
bool try_set_coordinate_arrays(const Variable& variable, SpatialLayout& layout) {
  const CoordinateVariable* longitudes = find_coordinate_array(variable, x_vocabulary);
  const CoordinateVariable* latitudes = find_coordinate_array(variable, y_vocabulary);
  const auto covers_grid = [&](const CoordinateVariable* coordinate) {
    return coordinate != nullptr &&
           std::ranges::is_permutation(coordinate->axes, std::array{layout.axes.x, layout.axes.y});
  };
  if (!covers_grid(longitudes) || !covers_grid(latitudes)) return false;
  layout.x.array = std::make_shared<const Dimension>(longitudes->make_dimension());
  layout.y.array = std::make_shared<const Dimension>(latitudes->make_dimension());
  layout.grid.geolocation = std::make_shared<const Geolocation>(
      layout.grid.shape, Geolocation::Layout::arrays, [x = *longitudes, y = *latitudes, layout] {
        return CoordinateArrays{read_coordinate_array(x, layout), read_coordinate_array(y, layout)};
      });
  return true;
}

/// Returns the geolocation by unevenly spaced axes. Axes that are not monotonic make it throw when
/// a position is needed.
std::shared_ptr<const Geolocation> make_axis_geolocation(const AxisCoordinates& x,
                                                         const AxisCoordinates& y, Shape shape) {
  const std::string unordered = !x.is_monotonic   ? x.dimension.name
                                : !y.is_monotonic ? y.dimension.name
                                                  : "";
  return std::make_shared<const Geolocation>(
      shape, Geolocation::Layout::axes,
      [unordered, arrays = CoordinateArrays{x.centres, y.centres}] {
        if (unordered.empty()) return arrays;
        throw Error("the coordinate {} neither rises nor falls throughout; sort the file by it",
                    unordered);
      });
}

/// Sets the georeferencing of `layout.grid`, whose CRS is the declared one, if any.
void set_georeferencing(SpatialLayout& layout, const Variable& variable, const AxisCoordinates& x,
                        const AxisCoordinates& y, const CrsParser& parse_crs) {
  Grid& grid = layout.grid;
  const bool has_centres = !x.centres.empty() && !y.centres.empty();
  const std::optional<Transform> stored = find_stored_transform(variable.grid_mapping);
  if (stored && (!has_centres || stored->is_rotated())) {
    grid.transform = stored;
    return;
  }
  // Beside longitudes and latitudes, axes without the unit of a geographic CRS only number the
  // cells.
  const bool has_index_axes =
      grid.crs && grid.crs->get_metrics().is_geographic && !has_rotated_pole(*grid.crs) &&
      !x.is_degrees && !get_attribute_text(x.dimension.attributes, "units").starts_with("deg");
  if ((!grid.crs || !has_centres || has_index_axes) &&
      try_set_coordinate_arrays(variable, layout)) {
    // A declared projection does not apply to longitudes and latitudes.
    layout.crs_is_implied =
        !grid.crs || !grid.crs->get_metrics().is_geographic || has_rotated_pole(*grid.crs);
    if (layout.crs_is_implied) grid.crs = parse_crs("EPSG:4326");
    return;
  }
  if (!has_centres) return;
  grid.transform = fit_transform(x, y, stored);
  if (!grid.transform && (grid.crs || find_axis(variable, x_vocabulary))) {
    grid.geolocation = make_axis_geolocation(x, y, grid.shape);
  }
}

}  // namespace

bool has_rotated_pole(const Crs& crs) { return crs.get_wkt().contains("DERIVINGCONVERSION"); }

SpatialAxes find_spatial_axes(const Variable& variable) {
  std::optional<std::size_t> x = find_axis(variable, x_vocabulary);
  std::optional<std::size_t> y = find_axis(variable, y_vocabulary);
  if (x == y) {
    const CoordinateVariable* longitudes = find_coordinate_array(variable, x_vocabulary);
    if (longitudes != nullptr) return {longitudes->axes[1], longitudes->axes[0]};
    x = y = std::nullopt;
  }
  const std::size_t rank = variable.shape.size();
  for (std::size_t axis = rank; axis-- > 0 && !(x && y);) {
    if (axis != x && axis != y && !is_layer_axis(variable, axis)) (x ? y : x) = axis;
  }
  return x && y ? SpatialAxes{*x, *y} : SpatialAxes{rank - 1, rank - 2};
}

SpatialLayout read_spatial_layout(const Variable& variable, CellOrder order,
                                  const CrsParser& parse_crs) {
  SpatialLayout layout{find_spatial_axes(variable)};
  AxisCoordinates x(variable, layout.axes.x, x_vocabulary);
  AxisCoordinates y(variable, layout.axes.y, y_vocabulary);
  Grid& grid = layout.grid;
  grid.shape = {variable.shape[layout.axes.y], variable.shape[layout.axes.x]};
  grid.crs = find_declared_crs(variable, x.dimension, parse_crs);
  // A projected CRS cannot describe axes of true longitudes and latitudes.
  const bool is_degrees = x.is_degrees && y.is_degrees;
  if (is_degrees && grid.crs && !grid.crs->get_metrics().is_geographic) grid.crs = nullptr;
  layout.crs_is_implied = is_degrees && !grid.crs;
  if (layout.crs_is_implied) grid.crs = parse_crs("EPSG:4326");
  x.convert_unit(grid.crs.get(), variable.grid_mapping);
  y.convert_unit(grid.crs.get(), variable.grid_mapping);

  const std::optional<Transform> stored = find_stored_transform(variable.grid_mapping);
  if (order == CellOrder::north_up && (y.centres.empty() || (stored && stored->is_rotated()))) {
    layout.y.is_reversed = variable.is_bottom_up;
  } else if (order == CellOrder::north_up) {
    layout.x.is_reversed = !x.centres.empty() && x.centres.front() > x.centres.back();
    layout.y.is_reversed = y.centres.front() < y.centres.back();
    if (layout.x.is_reversed) std::ranges::reverse(x.centres);
    if (layout.y.is_reversed) std::ranges::reverse(y.centres);
  }
  set_georeferencing(layout, variable, x, y, parse_crs);

  thread_local std::array<std::weak_ptr<const Dimension>, 2> previous;
  layout.x.dimension = share_dimension(std::move(x.dimension), previous[0]);
  layout.y.dimension = share_dimension(std::move(y.dimension), previous[1]);
  layout.x.unit_size = x.unit_size;
  layout.y.unit_size = y.unit_size;
  return layout;
}

}  // namespace tessar::cf
