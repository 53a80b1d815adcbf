// Converts the JSON description of a DataArray to a `cf::Variable`, and returns what CF makes of
// it.
#include "python/cf_variable.hpp"

#include <nanobind/stl/array.h>

#include <algorithm>
#include <charconv>
#include <nlohmann/json.hpp>

#include "io/cf/cell_encoding.hpp"
#include "io/cf/layers.hpp"
#include "raster/commands/compiled_expression.hpp"

namespace tessar::python {
namespace {

/// Converts a JSON number, or the text of one that JSON lacks, such as "nan".
ScalarValue parse_json_number(const nlohmann::json& number) {
  if (number.is_number_unsigned()) return number.get<std::uint64_t>();
  if (number.is_number_integer()) return number.get<std::int64_t>();
  if (number.is_number()) return number.get<double>();
  const auto text = number.get<std::string>();
  double value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

/// Converts attributes, each of which is a text, or a list of a dtype and its numbers.
Attributes parse_json_attributes(const nlohmann::json& object) {
  Attributes attributes;
  for (const auto& [name, value] : object.items()) {
    Attribute& attribute = attributes[name];
    if (value.is_string()) {
      attribute.text = value.get<std::string>();
      continue;
    }
    attribute.type = calc::parse_numpy_type(value.at(0)).type;
    for (const nlohmann::json& number : value.at(1)) {
      attribute.numbers.push_back(parse_json_number(number));
    }
  }
  return attributes;
}

cf::CoordinateVariable parse_json_coordinate(const nlohmann::json& object) {
  cf::CoordinateVariable coordinate{object.at("name").get<std::string>(),
                                    parse_json_attributes(object.at("attributes")),
                                    {object.at("axis").get<std::size_t>()}};
  if (object.contains("texts")) {
    object.at("texts").get_to(coordinate.texts);
    return coordinate;
  }
  coordinate.type = calc::parse_numpy_type(object.at("values").at(0)).type;
  std::vector<double> values;
  for (const nlohmann::json& number : object.at("values").at(1)) {
    values.push_back(static_cast<double>(parse_json_number(number)));
  }
  coordinate.read_stored_values = [values] { return values; };
  return coordinate;
}

cf::Variable parse_json_variable(const nlohmann::json& object) {
  cf::Variable variable{
      object.at("name").get<std::string>(), {}, parse_json_attributes(object.at("attributes"))};
  object.at("dimensions").get_to(variable.dimension_names);
  object.at("shape").get_to(variable.shape);
  for (const nlohmann::json& coordinate : object.at("coordinates")) {
    variable.coordinates.push_back(parse_json_coordinate(coordinate));
  }
  variable.grid_mapping = parse_json_attributes(object.at("grid_mapping"));
  return variable;
}

/// Returns the fields of `tessar._cf.Layout` for the variable in `description`.
nb::dict describe_layout(const std::string& description) {
  const cf::Variable variable = parse_json_variable(nlohmann::json::parse(description));
  check_fork_safety();
  const cf::SpatialLayout layout =
      cf::read_spatial_layout(variable, cf::CellOrder::stored, geo::parse_crs);
  std::vector<Band> bands(cf::count_layers(variable, layout.axes));
  cf::label_layers(variable, layout, bands);
  nb::list dates;
  for (const Band& band : bands) dates.append(band.date.transform(&Date::format_iso));
  const auto& time = bands[0].labels->variable->time;
  nb::dict fields;
  fields["grid_axes"] = std::pair(layout.axes.y, layout.axes.x);
  fields["unit_sizes"] = std::pair(layout.y.unit_size, layout.x.unit_size);
  fields["transform"] =
      layout.grid.transform.transform([](const Transform& affine) { return affine.coefficients; });
  fields["crs"] = layout.grid.crs ? layout.grid.crs->get_wkt() : "";
  fields["is_crs_implied"] = layout.crs_is_implied;
  fields["time_name"] = time ? time->name : "";
  fields["dates"] = dates;
  return fields;
}

/// Returns whether the CRS `given` agrees with `own`. If `own` is only implied by coordinates in
/// degrees, every geographic CRS does.
bool is_crs_compatible(const std::string& given, const std::string& own, bool is_implied) {
  check_fork_safety();
  const auto crs = geo::parse_crs(given);
  return is_implied ? crs->get_metrics().is_geographic
                    : crs->is_equivalent_to(*geo::parse_crs(own));
}

/// Returns `value`, which is a cell of `type`, as a Python int or float.
nb::object convert_cell(ScalarValue value, CellType type) {
  if (is_floating_point(type)) return nb::float_(static_cast<double>(value));
  return value < 0 ? nb::int_(static_cast<std::int64_t>(value))
                   : nb::int_(static_cast<std::uint64_t>(value));
}

/// Returns the fields of `tessar._cf.Encoding` for cells of `dtype` with the JSON `attributes`.
nb::dict describe_encoding(const std::string& attributes, const std::string& dtype) {
  const cf::CellEncoding encoding(parse_json_attributes(nlohmann::json::parse(attributes)),
                                  calc::parse_numpy_type(dtype), cf::Convention::generic);
  const CellType type = encoding.format.type;
  nb::list missing_values;
  if (encoding.nodata) missing_values.append(convert_cell(*encoding.nodata, type));
  for (const ScalarValue value : encoding.other_missing_values) {
    missing_values.append(convert_cell(value, type));
  }
  nb::dict fields;
  fields["dtype"] = calc::format_numpy_type(encoding.format);
  fields["missing_values"] = missing_values;
  fields["valid_range"] = encoding.valid_range.transform([&](const auto& range) {
    return std::pair(convert_cell(range[0], type), convert_cell(range[1], type));
  });
  fields["scale"] = encoding.scale;
  fields["offset"] = encoding.offset;
  return fields;
}

}  // namespace

void apply_variable_description(const std::string& description, calc::CalcOptions& options) {
  const nlohmann::json object = nlohmann::json::parse(description);
  const calc::InputOptions& input = *std::ranges::find(
      options.inputs, object.at("input").get<std::string>(), &calc::InputOptions::name);
  const cf::Variable variable = parse_json_variable(object);
  std::vector<Band>& bands = input.source->bands;
  const cf::CellEncoding encoding(variable.attributes, bands[0].format, cf::Convention::generic);
  const std::span layers(bands.begin(), std::ranges::find(bands, Band::Role::mask, &Band::role));
  for (Band& band : layers) encoding.apply_to(band);
  const cf::SpatialLayout layout =
      cf::read_spatial_layout(variable, cf::CellOrder::stored, geo::parse_crs);
  if (std::min(layout.axes.x, layout.axes.y) + 2 == variable.shape.size() &&
      std::cmp_equal(cf::count_layers(variable, layout.axes), layers.size())) {
    cf::label_layers(variable, layout, layers);
  }
  input.overrides.apply_to(*input.source);
}

nb::dict convert_coordinates(const LayerLabels* labels) {
  nb::dict values;
  if (labels == nullptr) return values;
  for (const LayerCoordinate& coordinate : labels->coordinates) {
    values[coordinate.dimension->name.c_str()] =
        coordinate.text.empty() ? nb::cast(coordinate.value) : decode_message(coordinate.text);
  }
  return values;
}

void bind_cf(nb::module_& module) {
  module.def("describe_layout", describe_layout);
  module.def("is_crs_compatible", is_crs_compatible);
  module.def("describe_encoding", describe_encoding);
}

}  // namespace tessar::python
