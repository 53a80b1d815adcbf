// Finds which dimensions of a variable are its rows and columns, and derives its georeferencing.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "io/cf/variable.hpp"

namespace tessar::cf {

/// CF's units of longitude and of latitude, in the form that `is_listed_name` takes.
inline constexpr std::string_view longitude_units =
    " degrees_east degree_east degrees_e degree_e degreese degreee ";
inline constexpr std::string_view latitude_units =
    " degrees_north degree_north degrees_n degree_n degreesn degreen ";

/// The indices in `Variable::shape` of the dimensions that are the columns and the rows.
struct SpatialAxes {
  std::size_t x = 0;
  std::size_t y = 0;
};

/// Identifies the axes by attributes, then by names, and then takes the last two dimensions that
/// are not known to be layers. `variable` must have at least two dimensions.
SpatialAxes find_spatial_axes(const Variable& variable);

/// Relates the stored cells of a variable to its grid.
struct SpatialLayout {
  SpatialAxes axes;
  SpatialDimension x;
  SpatialDimension y;
  Grid grid;
  bool crs_is_implied = false;  ///< Only the units of the coordinates say that it is WGS 84.
};

/// The order of the grid's cells: x rising and y falling, or the variable's own order.
enum class CellOrder : std::uint8_t { north_up, stored };

/// Converts a CRS definition. It throws a UsageError if the definition is invalid.
using CrsParser = std::function<std::shared_ptr<const Crs>(const std::string&)>;

/// Returns the layout of `variable`, which must have at least two dimensions. Evenly spaced
/// coordinates give a geotransform, and uneven or two-dimensional ones give a geolocation, which
/// keeps copies of the functions that read them.
SpatialLayout read_spatial_layout(const Variable& variable, CellOrder order,
                                  const CrsParser& parse_crs);

/// Returns whether the geographic `crs` has a rotated pole, as regional climate models do.
bool has_rotated_pole(const Crs& crs);

}  // namespace tessar::cf
