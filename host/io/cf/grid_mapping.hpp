// Converts the attributes of a CF grid mapping to definitions of a coordinate reference system.
#pragma once

#include <string>
#include <vector>

#include "io/cf/variable.hpp"

namespace tessar::cf {

/// Returns the CRS definitions that the metadata of `variable` give, in order of preference: WKT,
/// PROJ strings and codes, and last the one built from CF's parameters. `metres_per_unit` is the
/// unit of the x coordinates, in which CF gives the false easting and northing.
std::vector<std::string> list_crs_definitions(const Variable& variable, double metres_per_unit);

}  // namespace tessar::cf
