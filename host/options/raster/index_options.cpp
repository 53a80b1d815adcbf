// The option table of `raster-calc index`.

#include "options/raster/raster_options.hpp"

namespace tessar::options {
namespace {

/// Parses LON,LAT[,TIME], the names of a point table's columns.
std::vector<std::string> parse_point_columns(std::string_view text) {
  std::vector<std::string> names = parse_list(text);
  if (names.size() != 2 && names.size() != 3) throw_expected("two or three column names");
  return names;
}

}  // namespace

void add_index_options(OptionTable& table, calc::IndexOptions& options) {
  using enum ValueType;
  table.command = "raster-calc index";
  table.summary =
      "Stores points, and the footprints and dates of rasters, in a catalogue.\n"
      "An existing catalogue is updated, unless it is overwritten.";
  table.examples = R"(Examples:
  raster-calc index stations.csv wells.gpkg -o points.db
  raster-calc index 'archive/*/*.jp2' -o scenes.db)";
  table.operands = {{"FILE",
                     "Tables with a longitude and a latitude, vectors of points, rasters,\n"
                     "block directories, quoted patterns, or CSV lists of rasters",
                     false, true}};
  table.bind_operands = [&](auto files) { options.files.assign_range(files); };
  table.add_option("columns", list, "LON,LAT[,TIME]",
                   assign_to(options.points.columns, parse_point_columns), "Column names",
                   "by the header");
  table.add_option("crs", string, "CRS", assign_to(options.points.crs),
                   "CRS of the points, and of rasters that have none", "the file's, or WGS 84");
  table.add_flag("prune", options.prune, "Remove the entries of files that no longer exist");
  table.add_path("output,o", "CATALOGUE", options.catalogue, "One SQLite file").is_required = true;
  table.add_job_options(options.common);
}

}  // namespace tessar::options
