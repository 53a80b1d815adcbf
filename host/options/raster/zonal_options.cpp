// The option table of `raster-calc zonal`.

#include "options/raster/input_options.hpp"
#include "options/raster/raster_options.hpp"
#include "options/raster/shared_options.hpp"
#include "raster/zonal/statistics.hpp"

namespace tessar::options {
namespace {

/// Parses a comma-separated list of zonal statistics, such as "mean,p90", and checks each name.
std::vector<std::string> parse_statistics(std::string_view text) {
  std::vector<std::string> names = parse_list(text);
  for (const std::string& name : names) zonal::Statistic::parse_name(name);
  return names;
}

/// Parses the coverage mode. Returns true for "exact" and false for "centre".
bool parse_coverage(std::string_view text) {
  return parse_choice<bool>(text, {{"exact", true}, {"centre", false}, {"center", false}},
                            "centre or exact");
}

}  // namespace

void add_zonal_options(OptionTable& table, calc::CalcOptions& options) {
  using enum ValueType;
  options.mode = calc::CalcMode::zonal;
  table.command = "raster-calc zonal";
  table.summary = "Computes an expression's statistics, with a row for each zone and layer.";
  table.examples = R"(Examples:
  raster-calc zonal dem dem=dem.tif --zones districts.gpkg --id name --stats mean,p90 -o heights.csv
  raster-calc zonal c c=cover.tif --zones farms.shp --stats histogram --coverage exact -o cover.gpkg
  raster-calc zonal 'temporal_sum(rain, "1 month")' rain=daily.nc --zones basins.tif --stats mean)";
  add_expression_options(table, options);
  table.section = "Zones";
  calc::ZonalOptions& zonal = options.zonal;
  table.add_path("zones", "FILE", zonal.zones, "Polygons, points or a raster, in any CRS")
      .is_required = true;
  table.add_option("id", string, "FIELD", assign_to(zonal.id_field),
                   "Field that identifies each zone", "the feature id, or the cell value");
  table.add_option("stats", list, "NAME,...", assign_to(zonal.statistics, parse_statistics),
                   "Any of count, sum, product, min, max, mean, variance, std,\n"
                   "median, p0 to p100, variety, majority, minority, area,\n"
                   "valid_fraction and histogram",
                   "count,mean,min,max");
  table.add_option("coverage", string, "centre|exact",
                   assign_to(zonal.exact_coverage, parse_coverage),
                   "exact weights each cell by its covered fraction", "centre");
  table.add_option("weights", string, "FILE|EXPRESSION", assign_to(zonal.weights),
                   "Weight of each cell");
  table.section = "Output";
  table.add_option(
      "output,o", path, "TABLE",
      [&](std::string_view text) { options.outputs = {{"", std::string(text)}}; },
      "CSV, or any vector format with the geometry", "standard output");
  add_format_option(table, options, "GDAL driver");
  add_creation_option(table, options.creation_options, "Layer creation option");
  table.add_job_options(options.common);
}

}  // namespace tessar::options
