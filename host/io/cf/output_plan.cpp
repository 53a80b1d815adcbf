// Builds the coordinate variables of an output, and reuses those of the input where they match.
#include "io/cf/output_plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cfloat>
#include <cmath>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "core/geolocation.hpp"

namespace tessar::cf {
namespace {

/// A dimension of the output.
struct OutputAxis {
  Dimension dimension;  ///< `values` has the numeric coordinates, if there are any.
  std::vector<std::string> texts;
  Index length = 0;
  std::vector<Index> band_indices;            ///< Empty for the rows and the columns.
  std::vector<CoordinateVariable> auxiliary;  ///< Other coordinates along it, without their axes.
};

/// Returns the time dimension of `dates`, with the units of `input` if they give integers.
Dimension encode_dates(const std::vector<Date>& dates, const Dimension* input) {
  Dimension time = input != nullptr ? *input : Dimension{"time", {{"standard_name", {"time"}}}};
  const std::string units = get_attribute_text(time.attributes, "units");
  const std::string calendar = get_attribute_text(time.attributes, "calendar");
  const std::optional<TimeAxis> axis = TimeAxis::parse_units(units, calendar);
  // xarray reads neither months nor years.
  bool fits = axis && !units.contains("month") && !units.contains("year");
  for (const Date& date : dates) {
    const double value = axis ? axis->to_value(date).value_or(0.5) : 0.5;
    time.values.push_back(std::round(value));
    fits = fits && axis && std::abs(value) < 0x1p53 && axis->to_date(time.values.back()) == date &&
           try_convert_value(time.type, time.values.back()) == time.values.back();
  }
  if (!fits) {
    time.type = CellType::f64;
    time.attributes["units"] = {"seconds since 1970-01-01 00:00:00"};
    std::ranges::transform(dates, time.values.begin(), [](const Date& date) {
      return static_cast<double>(date.time.time_since_epoch().count());
    });
  }
  // Calendars such as "360" get their CF name.
  if (!fits || !calendar.empty()) {
    const Calendar stored = fits ? find_calendar(calendar).value_or(Calendar::standard)
                                 : std::ranges::min(dates).calendar;
    time.attributes["calendar"] = {std::string(get_calendar_name(stored))};
  }
  return time;
}

/// Sets the length and the band indices of `axis` from each band's `key`. Returns the distinct keys
/// in the order of their first occurrence.
template <class Key>
std::vector<Key> index_band_keys(const std::vector<Key>& keys, OutputAxis& axis) {
  std::map<Key, Index> indices;
  std::vector<Key> distinct;
  for (const Key& key : keys) {
    const auto [entry, is_new] = indices.try_emplace(key, std::ssize(distinct));
    if (is_new) distinct.push_back(key);
    axis.band_indices.push_back(entry->second);
  }
  axis.length = std::ssize(distinct);
  return distinct;
}

/// Returns the time axis of `bands`, or nothing unless all have dates in one calendar.
std::optional<OutputAxis> build_time_axis(std::span<const Band> bands, const VariableInfo& info) {
  std::vector<Date> dates;
  for (const Band& band : bands) {
    if (!band.date || (!dates.empty() && !dates[0].has_same_calendar(*band.date))) {
      return std::nullopt;
    }
    dates.push_back(*band.date);
  }
  OutputAxis axis;
  axis.dimension = encode_dates(index_band_keys(dates, axis), info.time.get());
  return axis;
}

/// Returns the axis of `bands` along `dimension`, or nothing if a band lacks it.
std::optional<OutputAxis> build_coordinate_axis(std::span<const Band> bands,
                                                const Dimension& dimension) {
  std::vector<std::pair<double, std::string>> keys;
  for (const Band& band : bands) {
    const LayerCoordinate* coordinate = find_coordinate(band, dimension.name);
    if (coordinate == nullptr || std::isnan(coordinate->value)) return std::nullopt;
    keys.emplace_back(coordinate->value, coordinate->text);
  }
  OutputAxis axis{dimension};
  for (const auto& [value, text] : index_band_keys(keys, axis)) {
    if (!keys[0].second.empty()) {
      axis.texts.push_back(text);
    } else if (dimension.has_coordinates) {
      axis.dimension.values.push_back(value);
    }
  }
  return axis;
}

/// Returns the coordinate of `axis` with one value for each band.
CoordinateVariable list_band_coordinates(const OutputAxis& axis) {
  const Dimension& dimension = axis.dimension;
  CoordinateVariable coordinate{dimension.name, dimension.attributes, {}, dimension.type};
  std::vector<double> values;
  for (const Index index : axis.band_indices) {
    if (axis.texts.empty()) {
      values.push_back(dimension.values.empty() ? static_cast<double>(index)
                                                : dimension.values[index]);
    } else {
      coordinate.texts.push_back(axis.texts[index]);
    }
  }
  if (axis.texts.empty()) coordinate.read_stored_values = [values] { return values; };
  return coordinate;
}

/// Returns the dimensions that `bands` fill exactly, or else one that numbers them and has the
/// others as auxiliary coordinates.
std::vector<OutputAxis> build_layer_axes(std::span<const Band> bands, const VariableInfo& info) {
  std::vector<OutputAxis> axes;
  if (auto time = build_time_axis(bands, info)) axes.push_back(std::move(*time));
  for (const LayerCoordinate& coordinate : get_coordinates(bands[0])) {
    auto axis = build_coordinate_axis(bands, *coordinate.dimension);
    if (!axis) continue;
    // A single text that was no dimension of the input, such as a GRIB level, does not become one.
    if (axis->texts.size() != 1 ||
        std::ranges::contains(info.dimension_names, axis->dimension.name)) {
      axes.push_back(std::move(*axis));
    }
  }
  std::set<std::vector<Index>> positions;
  for (std::size_t band = 0; band < bands.size(); ++band) {
    const auto get_index = [band](const OutputAxis& axis) { return axis.band_indices[band]; };
    positions.insert(axes | std::views::transform(get_index) | std::ranges::to<std::vector>());
  }
  double capacity = 1;
  for (const OutputAxis& axis : axes) capacity *= static_cast<double>(axis.length);
  if (positions.size() == bands.size() && capacity == static_cast<double>(bands.size())) {
    return axes;
  }

  OutputAxis numbers{.dimension{.name = "band", .type = CellType::i32},
                     .length = std::ssize(bands)};
  for (Index band = 0; band < numbers.length; ++band) {
    numbers.band_indices.push_back(band);
    numbers.dimension.values.push_back(static_cast<double>(band + 1));
  }
  for (const OutputAxis& axis : axes) {
    if (axis.dimension.name != "band") numbers.auxiliary.push_back(list_band_coordinates(axis));
  }
  return {numbers};
}

/// Returns the centres of the columns and of the rows. Both are empty if `grid` has no such axes.
CoordinateArrays compute_axis_centres(const Grid& grid) {
  if (grid.geolocation && grid.geolocation->get_layout() == Geolocation::Layout::axes) {
    return grid.geolocation->compute_centres(grid.shape);
  }
  CoordinateArrays centres;
  if (!grid.transform || grid.transform->is_rotated()) return centres;
  for (Index column = 0; column < grid.shape.columns; ++column) {
    centres.x.push_back((*grid.transform)({static_cast<double>(column) + 0.5, 0}).x);
  }
  for (Index row = 0; row < grid.shape.rows; ++row) {
    centres.y.push_back((*grid.transform)({0, static_cast<double>(row) + 0.5}).y);
  }
  return centres;
}

/// Returns the part of the input's dimension that has the cell `centres`, or nothing if it has
/// other cells. Without `centres`, all of it is returned if it has `length` or no coordinates.
std::optional<Dimension> crop_input_axis(const SpatialDimension& input,
                                         const std::vector<double>& centres, Index length,
                                         bool is_longitude) {
  if (!input.dimension) return std::nullopt;
  Dimension dimension = *input.dimension;
  std::vector<double>& values = dimension.values;
  if (centres.empty() && std::ssize(values) != length) values.clear();
  if (centres.empty()) return dimension;
  if (values.size() < centres.size()) return std::nullopt;
  if (input.is_reversed) std::ranges::reverse(values);
  const double step = values.size() > 1 ? std::abs(values[1] - values[0]) * input.unit_size : 0;
  const auto is_same = [&](double value, double centre) {
    const double distance = value * input.unit_size - centre;
    const double rounding =
        (dimension.type == CellType::f32 ? 2 * FLT_EPSILON : 1e-12) * std::abs(centre);
    return std::abs(is_longitude ? std::remainder(distance, 360.0) : distance) <=
           std::max(step / 50, rounding);
  };
  const std::size_t input_length = values.size();
  // A part of a global axis may run across its seam.
  if (is_longitude) values.append_range(std::vector(values));
  const auto match = std::ranges::search(values, centres, is_same);
  if (match.empty()) return std::nullopt;
  const bool is_cropped = match.size() < input_length || match.begin() != values.begin();
  values = std::vector(match.begin(), match.end());
  // A part of the axis has the grid's longitudes, which may be a period from the input's.
  for (std::size_t i = 0; is_longitude && is_cropped && i < values.size(); ++i) {
    values[i] +=
        360 * std::round((centres[i] - values[i] * input.unit_size) / 360) / input.unit_size;
  }
  if (input.is_reversed) std::ranges::reverse(values);
  return dimension;
}

/// Returns a new x or y dimension with the cell `centres`, in the unit of `crs`, which may be null.
Dimension make_spatial_dimension(bool is_x, std::vector<double> centres, const Crs* crs) {
  const std::string letter = is_x ? "x" : "y";
  Dimension dimension{letter, {{"axis", {is_x ? "X" : "Y"}}}};
  dimension.values = std::move(centres);
  if (crs == nullptr) return dimension;
  Attributes& attributes = dimension.attributes;
  const Crs::Metrics metrics = crs->get_metrics();
  const std::string angle = is_x ? "longitude" : "latitude";
  if (!metrics.is_geographic) {
    attributes["standard_name"] = {fmt::format("projection_{}_coordinate", letter)};
    attributes["units"] = {metrics.unit_size == 1 ? "m" : fmt::format("{} m", metrics.unit_size)};
  } else if (has_rotated_pole(*crs)) {
    attributes["standard_name"] = {"grid_" + angle};
    attributes["units"] = {"degrees"};
  } else {
    dimension.name = angle.substr(0, 3);
    attributes["standard_name"] = {angle};
    attributes["units"] = {is_x ? "degrees_east" : "degrees_north"};
  }
  return dimension;
}

/// Returns the axes of the rows and of the columns, and sets their directions in `layout`.
std::array<OutputAxis, 2> build_spatial_axes(const VariableInfo& info, Convention convention,
                                             SpatialLayout& layout) {
  const Grid& grid = layout.grid;
  const auto [rows, columns] = grid.shape;
  CoordinateArrays centres = compute_axis_centres(grid);
  const bool is_geographic = grid.crs && grid.crs->get_metrics().is_geographic;
  const bool is_rotated = grid.transform && grid.transform->is_rotated();
  auto x = crop_input_axis(info.x, centres.x, columns, is_geographic);
  auto y = crop_input_axis(info.y, centres.y, rows, false);
  const bool reuses_input = x && y && !is_rotated;
  if (reuses_input) {
    layout.x.is_reversed = info.x.is_reversed && !x->values.empty();
    layout.y.is_reversed =
        info.y.is_reversed && (!y->values.empty() || convention == Convention::netcdf);
  } else {
    const Crs* crs = centres.x.empty() ? nullptr : grid.crs.get();
    layout.y.is_reversed = crs == nullptr && centres.y.empty() && !grid.geolocation &&
                           convention == Convention::netcdf;
    x = make_spatial_dimension(true, std::move(centres.x), crs);
    y = make_spatial_dimension(false, std::move(centres.y), crs);
  }
  // Longitudes and latitudes that implied the input's CRS imply the output's too.
  layout.crs_is_implied = reuses_input && is_geographic && info.crs_is_implied &&
                          grid.crs->get_name().contains("EPSG:4326");
  return {OutputAxis{.dimension = std::move(*y), .length = rows},
          OutputAxis{.dimension = std::move(*x), .length = columns}};
}

/// Adds the two-dimensional longitudes and latitudes of the plan's grid, if it has them.
void add_coordinate_arrays(OutputPlan& plan, const VariableInfo& info) {
  const SpatialLayout& layout = plan.layout;
  const Grid& grid = layout.grid;
  if (!grid.geolocation || grid.geolocation->get_layout() != Geolocation::Layout::arrays) return;
  CoordinateArrays centres = grid.geolocation->compute_centres(grid.shape);
  for (const bool is_x : {true, false}) {
    std::vector<double>& values = is_x ? centres.x : centres.y;
    if (layout.y.is_reversed) std::ranges::reverse(values);
    for (const auto row : values | std::views::chunk(grid.shape.columns)) {
      if (layout.x.is_reversed != layout.y.is_reversed) std::ranges::reverse(row);
    }
    const auto& input = (is_x ? info.x : info.y).array;
    Dimension dimension = make_spatial_dimension(is_x, {}, grid.crs.get());
    dimension.attributes.erase("axis");
    plan.variable.coordinates.push_back({input ? input->name : dimension.name,
                                         dimension.attributes,
                                         {layout.axes.y, layout.axes.x},
                                         input ? input->type : CellType::f64,
                                         [stored = std::move(values)] { return stored; }});
  }
}

/// Returns `name` with the characters that NetCDF or Zarr forbid replaced, and unlike any dimension
/// or coordinate of `variable`.
std::string make_variable_name(std::string name, const Variable& variable) {
  std::ranges::replace_if(
      name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  if (name.empty()) return "value";
  const bool is_taken =
      name == "crs" || std::ranges::contains(variable.dimension_names, name) ||
      std::ranges::contains(variable.coordinates, name, &CoordinateVariable::name);
  return is_taken || name[0] == '-' ? "value_" + name : name;
}

/// Sorts `axes` in the order of the input's dimensions. Other layer axes come first, and other
/// rows and columns last.
void sort_like_input(std::vector<OutputAxis>& axes, const VariableInfo& info) {
  const std::vector<std::string>& names = info.dimension_names;
  std::ranges::stable_sort(axes, {}, [&](const OutputAxis& axis) -> Index {
    const auto found = std::ranges::find(names, axis.dimension.name);
    return found != names.end() || axis.band_indices.empty() ? found - names.begin() : -1;
  });
}

/// Returns the coordinate variable of `axis`. `indices` has its dimension, or none for a scalar.
CoordinateVariable make_axis_coordinate(const OutputAxis& axis, std::vector<std::size_t> indices) {
  const Dimension& dimension = axis.dimension;
  CoordinateVariable coordinate{dimension.name, dimension.attributes, std::move(indices),
                                dimension.type};
  coordinate.texts = axis.texts;
  if (!dimension.values.empty()) {
    coordinate.read_stored_values = [values = dimension.values] { return values; };
  }
  return coordinate;
}

/// Adds `axis`, with its coordinates, as the last dimension of `plan`.
void append_dimension(OutputPlan& plan, const OutputAxis& axis) {
  Variable& variable = plan.variable;
  const std::size_t index = variable.shape.size();
  if (!axis.dimension.values.empty() || !axis.texts.empty()) {
    variable.coordinates.push_back(make_axis_coordinate(axis, {index}));
  }
  for (const CoordinateVariable& auxiliary : axis.auxiliary) {
    variable.coordinates.emplace_back(auxiliary).axes = {index};
  }
  variable.dimension_names.push_back(axis.dimension.name);
  variable.shape.push_back(axis.length);
  for (std::size_t band = 0; band < plan.band_indices.size(); ++band) {
    plan.band_indices[band].push_back(axis.band_indices.empty() ? 0 : axis.band_indices[band]);
  }
}

}  // namespace

OutputPlan plan_output(const Grid& grid, std::span<const Band> bands, Convention convention) {
  const Band& first = bands[0];
  const VariableInfo info =
      first.labels && first.labels->variable ? *first.labels->variable : VariableInfo{};
  OutputPlan plan{.variable{.format = first.format, .attributes = info.attributes},
                  .layout{.grid = grid},
                  .band_indices = std::vector<std::vector<Index>>(bands.size()),
                  .bands{std::from_range, std::views::iota(Index{0}, std::ssize(bands))}};
  std::vector<OutputAxis> axes = build_layer_axes(bands, info);
  const auto [rows, columns] = build_spatial_axes(info, convention, plan.layout);
  axes.insert(axes.end(), {rows, columns});
  sort_like_input(axes, info);

  Variable& variable = plan.variable;
  for (const OutputAxis& axis : axes) {
    const std::string& name = axis.dimension.name;
    if (info.has_scalar_time && axis.length == 1 && info.time && name == info.time->name) {
      variable.coordinates.push_back(make_axis_coordinate(axis, {}));
      continue;
    }
    if (name == rows.dimension.name) plan.layout.axes.y = variable.shape.size();
    if (name == columns.dimension.name) plan.layout.axes.x = variable.shape.size();
    append_dimension(plan, axis);
  }
  add_coordinate_arrays(plan, info);
  variable.is_bottom_up = plan.layout.y.is_reversed && rows.dimension.values.empty();
  variable.name =
      make_variable_name(info.name.empty() && bands.size() == 1 ? first.name : info.name, variable);
  if (!first.unit.empty()) variable.attributes["units"] = {first.unit};
  if (first.scale != 1 || first.offset != 0) {
    variable.attributes["scale_factor"] = {"", {first.scale}};
    variable.attributes["add_offset"] = {"", {first.offset}};
  }
  return plan;
}

}  // namespace tessar::cf
