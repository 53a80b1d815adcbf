#include "options/catalogue/query_options.hpp"

#include <cmath>

namespace tessar::options {
namespace {

/// Parses LONGITUDE,LATITUDE in degrees, and wraps the longitude to [-180, 180].
Point parse_position(std::string_view text) {
  const std::vector<std::string> items = parse_list(text);
  const auto parse_item = [&](std::size_t i) {
    return items.size() == 2 ? io::parse_finite_number(items[i]).value_or(HUGE_VAL) : HUGE_VAL;
  };
  const Point position{parse_item(0), parse_item(1)};
  if (std::abs(position.x) > 360 || std::abs(position.y) > 90) {
    throw_expected("LONGITUDE,LATITUDE, such as -9.14,38.72");
  }
  return {std::remainder(position.x, 360), position.y};
}

}  // namespace

void add_period_options(OptionTable& table, catalogue::TimeRange& period) {
  const auto add_limit = [&](const char* name, bool is_start, const char* help) {
    const auto set_limit = [&period, is_start](std::string_view text) {
      const std::optional<DateRange> dates = parse_iso_date(text);
      if (!dates) throw_expected("a date such as 2024, 2024-06, 2024-06-30 or 2024-06-30T12:00");
      (is_start ? period.first : period.last) =
          (is_start ? dates->first : dates->last).time.time_since_epoch().count();
      if (period.first > period.last) {
        throw UsageError("{} is before {}", option_reference("to"), option_reference("from"));
      }
    };
    table.add_option(name, ValueType::string, "DATE", set_limit, help).is_repeatable = true;
  };
  add_limit("from", true, "Select catalogue entries from this date on");
  add_limit("to", false, "Select those up to this date; 2024-06 includes all of June");
}

void add_creation_option(OptionTable& table, std::vector<std::string>& target, std::string help) {
  table.add_option(
      "co,creation-option", ValueType::assignments, "KEY=VALUE",
      [&target](std::string_view text) { target.emplace_back(text); }, std::move(help));
}

void add_query_options(OptionTable& table, catalogue::QueryOptions& options) {
  using enum ValueType;
  table.command = "raster-calc query";
  table.summary = "Finds a catalogue's points and rasters by location and time.";
  table.examples = R"(Examples:
  raster-calc query points.db --within district.gpkg -o inside.csv
  raster-calc query scenes.db --within 'POLYGON((170 -20, -170 -20, -175 -10, 170 -20))' --from 2024-06
  raster-calc query points.db --nearest -9.14,38.72 -k 5)";
  table.operands = {
      {"CATALOGUE", "Under mpirun, each is searched by a rank that has the file", true, true}};
  table.bind_operands = [&](auto files) { options.catalogues.assign_range(files); };
  table.add_option("within", string, "POLYGON", assign_to(options.within),
                   "WKT, GeoJSON, WEST,SOUTH,EAST,NORTH or a vector file", "everywhere");
  add_period_options(table, options.times);
  table.add_option("nearest", list, "LON,LAT", assign_to(options.nearest, parse_position),
                   "Find the points nearest to this one, with their distances");
  table.add_integer("count,k", options.count, {1, 1'000'000'000}, "Number of nearest points", "1");
  table.section = "Output";
  table.add_path("output,o", "TABLE", options.output, "CSV, or any vector format",
                 "standard output");
  table.add_option("format", string, "DRIVER", assign_to(options.format), "GDAL driver",
                   "by the extension");
  add_creation_option(table, options.creation_options, "Layer creation option");
  table.add_flag("explain", options.explain,
                 "Print the geohash cells and row counts instead of the matches");
  table.add_job_options(options.common);
}

}  // namespace tessar::options
