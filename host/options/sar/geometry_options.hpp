// The option tables' rows for antenna layouts, image grids and maps.
#pragma once

#include <optional>

#include "options/common/option_table.hpp"
#include "sar/projection/projector.hpp"
#include "sar/readers/geometry_options.hpp"

namespace tessar::options {

/// Adds the options that give the antennas' positions, the reference range and the medium.
void add_antenna_options(OptionTable& table, sar::AntennaOptions& antennas);

/// Adds the options `grid`, `accuracy` and `algorithm`.
void add_grid_options(OptionTable& table, std::optional<sar::ImageGrid>& grid,
                      sar::ProjectionOptions& projection);

/// Adds the options that choose the map of a CPHD file. `table` must have the option `grid`.
void add_map_options(OptionTable& table, sar::MapOptions& map);

}  // namespace tessar::options
