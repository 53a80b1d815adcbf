// The dimension whose coordinates name the quantities of a stack, as in stack(mean=a, peak=b).
#pragma once

#include <string>

#include "core/layer_labels.hpp"

namespace tessar {

/// The name of the dimension. In NetCDF and Zarr, each of its coordinates is a separate variable.
inline constexpr const char* variable_dimension = "variable";

/// Returns the name that `band` has along `variable_dimension`, or "" if it has none.
inline std::string get_variable_coordinate(const Band& band) {
  const LayerCoordinate* coordinate = find_coordinate(band, variable_dimension);
  return coordinate != nullptr ? coordinate->text : "";
}

}  // namespace tessar
