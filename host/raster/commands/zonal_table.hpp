// Builds the zonal command's table, which has one row for each zone and layer.
#pragma once

#include "io/gdal/zone_file.hpp"
#include "raster/commands/calc_command.hpp"
#include "raster/commands/output_layout.hpp"

namespace tessar::calc {

/// Returns the name under which the zone raster is bound as an input. No script can use this name.
inline std::string get_zones_name() { return option_reference("zones"); }
/// Returns the name under which the weight raster is bound as an input. No script can use it.
inline std::string get_weights_name() { return option_reference("weights"); }

/// Adds the zones and the weights to `options.inputs` if they are raster files.
void add_zonal_inputs(CalcOptions& options);

/// Compiles `options.weights`, a raster or an expression, to one layer. Returns nothing if unset.
std::optional<expr::Value> compile_weights(const ZonalOptions& options, expr::Compiler& compiler);

/// The zonal statistics, with the vector zones that they were computed for.
struct ZonalTable {
  io::Table table;
  geo::ZoneFile zones;
  std::vector<std::string_view> geometries;  ///< If requested, each row's WKB within `zones`.
};

/// Computes the statistics of each layer of `values` in each zone, with optional cell `weights`.
ZonalTable compute_zonal_table(const expr::ScriptValue& values,
                               const std::optional<expr::Value>& weights,
                               const ZonalOptions& options, bool with_geometry,
                               raster::Calculation& calculation, Progress& progress);

/// Computes the zonal statistics of `values`, and writes the table to the job's output file.
/// Without an output file, returns the table, also as CSV.
CalcResult write_zonal_table(const expr::ScriptValue& values,
                             const std::optional<expr::Value>& weights, const CalcJob& calc);

}  // namespace tessar::calc
