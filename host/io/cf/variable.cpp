// Decodes and classifies coordinate variables.
#include "io/cf/variable.hpp"

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/cf/cell_encoding.hpp"

namespace tessar::cf {

std::vector<double> CoordinateVariable::read_values() const {
  std::vector<double> values = read_stored_values();
  // A coordinate outside its valid range, such as longitude 190, is still a position.
  Attributes without_range = attributes;
  std::erase_if(without_range, [](const auto& entry) { return entry.first.starts_with("valid_"); });
  const CellEncoding encoding(without_range, {type}, Convention::netcdf);
  for (double& value : values) value = encoding.decode_value(value);
  return values;
}

Dimension CoordinateVariable::make_dimension() const {
  Dimension dimension{name, attributes, type};
  if (attributes.contains("scale_factor") || attributes.contains("add_offset")) {
    dimension.type = CellType::f64;
  }
  std::erase_if(dimension.attributes, [](const auto& entry) {
    return entry.first.starts_with('_') ||
           is_listed_name(entry.first,
                          " scale_factor add_offset missing_value valid_min valid_max valid_range "
                          "actual_range bounds climatology edges formula_terms coordinates class "
                          "name reference_list dimension_list ");
  });
  return dimension;
}

const CoordinateVariable* Variable::find_dimension_coordinate(std::size_t axis) const {
  const auto found = std::ranges::find_if(coordinates, [&](const CoordinateVariable& coordinate) {
    return coordinate.axes == std::vector{axis} && coordinate.name == dimension_names[axis];
  });
  return found != coordinates.end() ? &*found : nullptr;
}

bool is_listed_name(std::string_view name, std::string_view names) {
  return !name.empty() && !name.contains(' ') && names.contains(' ' + to_lower_case(name) + ' ');
}

bool is_time_coordinate(const std::string& name, const Attributes& attributes) {
  return to_lower_case(get_attribute_text(attributes, "units")).contains(" since ") ||
         is_listed_name(get_attribute_text(attributes, "axis"), " t ") ||
         is_listed_name(get_attribute_text(attributes, "standard_name"), " time ") ||
         is_listed_name(name, " time times t valid_time date ");
}

}  // namespace tessar::cf
