// The option table of the projection pair that Python and tessar::api apply to arrays.
#include "options/sar/echo_options.hpp"
#include "options/sar/geometry_options.hpp"
#include "options/sar/radar_parsers.hpp"
#include "options/sar/sar_options.hpp"

namespace tessar::options {

void add_projection_options(OptionTable& table, sar::ArrayProjectionOptions& options) {
  table.add_option("size", ValueType::dimensions, "MxN",
                   assign_to(options.echo.size, parse_echo_size), "Pulses and frequencies");
  add_axis_options(table, options.echo);
  add_antenna_options(table, options.echo.antennas);
  add_index_base_option(table, options.echo);
  add_grid_options(table, options.grid, options.projection);
}

}  // namespace tessar::options
