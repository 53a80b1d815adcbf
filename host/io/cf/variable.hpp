// A variable with metadata of the Climate and Forecast (CF) conventions, in any container.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/layer_labels.hpp"

namespace tessar::cf {

/// Selects the rules that a container adds to those of CF.
enum class Convention : std::uint8_t {
  generic,
  netcdf,  ///< Without a _FillValue, the default fill value of the type marks missing cells.
  hdf4     ///< The offset is subtracted before scaling.
};

/// A variable that holds coordinates of another variable.
struct CoordinateVariable {
  std::string name;
  Attributes attributes;
  std::vector<std::size_t> axes;  ///< The index in `Variable::shape` of each of its dimensions.
  CellType type = CellType::f64;
  /// Returns the stored values in row-major order. It is empty if the coordinates are `texts`.
  std::function<std::vector<double>()> read_stored_values;
  std::vector<std::string> texts;
  double cell_size = 0;  ///< The distance between the bounds of a single coordinate, if known.

  /// Returns the values with their packing applied, and NaN for missing ones.
  [[nodiscard]] std::vector<double> read_values() const;

  /// Returns the dimension that it describes, without the attributes that `read_values` applies or
  /// that refer to other variables.
  [[nodiscard]] Dimension make_dimension() const;
};

/// The dimensions and attributes of a variable. It does not give access to the cells.
struct Variable {
  std::string name;
  CellFormat format;  ///< As stored, without regard to the attribute _Unsigned.
  Attributes attributes;
  Convention convention = Convention::generic;
  std::vector<std::string> dimension_names;
  std::vector<Index> shape;
  /// The dimensions' coordinate variables, followed by auxiliary and scalar ones.
  std::vector<CoordinateVariable> coordinates;
  Attributes grid_mapping;  ///< The attributes of the variable that `grid_mapping` names.
  /// Whether the rows run from the bottom up unless coordinates say otherwise, as GDAL writes them.
  bool is_bottom_up = false;

  /// Returns the coordinate variable that has the name of dimension `axis`, or null.
  [[nodiscard]] const CoordinateVariable* find_dimension_coordinate(std::size_t axis) const;
};

/// Returns whether `name`, in any letter case, is among `names`, which has a space around each.
bool is_listed_name(std::string_view name, std::string_view names);

/// Returns whether a coordinate with this `name` and these `attributes` is a time, even if its
/// units are invalid.
bool is_time_coordinate(const std::string& name, const Attributes& attributes);

}  // namespace tessar::cf
