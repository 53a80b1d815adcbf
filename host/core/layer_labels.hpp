// The name, dimensions and coordinates that a layer has as part of a multidimensional variable.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/raster.hpp"

namespace tessar {

/// The value of an attribute: a text, or numbers.
struct Attribute {
  std::string text;
  std::vector<ScalarValue> numbers;
  CellType type = CellType::f64;  ///< The type in which `numbers` are stored.

  bool operator==(const Attribute&) const = default;
};

using Attributes = std::map<std::string, Attribute>;

/// Returns the text of the attribute `name` without surrounding spaces, or "" if it is absent.
std::string get_attribute_text(const Attributes& attributes, const std::string& name);

/// Returns the numbers of the attribute `name`. A text is parsed if it consists only of numbers.
std::vector<ScalarValue> get_attribute_numbers(const Attributes& attributes,
                                               const std::string& name);

/// Returns the first number of the attribute `name`, or nothing if it has none.
std::optional<double> find_attribute_number(const Attributes& attributes, const std::string& name);

/// Returns the decimal number that `value` of `type` stands for: 0.1 for the Float32 nearest to it.
double to_decimal_value(double value, CellType type);

/// A dimension of a variable, with the properties of its coordinates.
struct Dimension {
  std::string name;
  Attributes attributes;
  CellType type = CellType::f64;  ///< The type in which the coordinates are stored.
  bool has_coordinates = true;    ///< If false, a layer's coordinate is its index.
  bool is_time = false;
  std::string date_error;      ///< Why the values of a time dimension are not dates. May be empty.
  std::vector<double> values;  ///< For rows and columns only: the coordinates in stored order.

  bool operator==(const Dimension&) const = default;
};

/// A layer's position along one dimension.
struct LayerCoordinate {
  std::shared_ptr<const Dimension> dimension;
  double value = 0;
  std::string text;  ///< If not empty, the coordinate is this text, and `value` is 0.

  /// Returns `text`, or else `value` in decimal.
  [[nodiscard]] std::string format_value() const;
};

/// The dimension of a variable's rows or columns, and how its coordinates relate to the grid's.
struct SpatialDimension {
  std::shared_ptr<const Dimension> dimension;
  bool is_reversed = false;  ///< The cells are stored in the opposite order to the grid's.
  double unit_size = 1;      ///< One unit of the stored coordinates, in the unit of the grid's CRS.
  /// The name and type of the two-dimensional longitudes or latitudes, if the variable has them.
  std::shared_ptr<const Dimension> array;
};

/// The properties that all layers of a variable share, and that an output restores.
struct VariableInfo {
  std::string name;
  Attributes attributes;                     ///< Those that name the quantity, such as long_name.
  std::vector<std::string> dimension_names;  ///< In stored order.
  SpatialDimension x;                        ///< Its dimension is null if it is unknown.
  SpatialDimension y;
  std::shared_ptr<const Dimension> time;  ///< The coordinate that gave the dates. May be null.
  bool has_scalar_time = false;           ///< `time` is a coordinate without a dimension.
  bool crs_is_implied = false;  ///< Only the units of the coordinates say that it is WGS 84.
};

/// The type of `Band::labels`.
struct LayerLabels {
  std::shared_ptr<const VariableInfo> variable;  ///< May be null.
  /// One per dimension in stored order, except rows, columns and a time that `Band::date` holds.
  std::vector<LayerCoordinate> coordinates;
};

/// Returns the coordinates of `band`, which has none without labels.
std::span<const LayerCoordinate> get_coordinates(const Band& band);

/// Returns the coordinate of `band` along the dimension `name`, or null if it has none.
const LayerCoordinate* find_coordinate(const Band& band, const std::string& name);

/// Returns the coordinate of `band` on a time axis that gives no dates, or null if it has none.
const LayerCoordinate* find_time_coordinate(const Band& band);

/// Returns a text such as "level=500, member=2".
std::string format_coordinates(std::span<const LayerCoordinate> coordinates);

/// Replaces the coordinates of `band`, and keeps its variable.
void set_coordinates(Band& band, std::vector<LayerCoordinate> coordinates);

}  // namespace tessar
