// The option table of `raster-calc tide`.

#include "io/tables/dates.hpp"
#include "options/raster/raster_options.hpp"
#include "options/raster/shared_options.hpp"

namespace tessar::options {
namespace {

/// Returns a parser of comma-separated numbers that applies `parse_item` to each.
template <class Parser>
auto make_list_parser(Parser parse_item) {
  return [parse_item](std::string_view text) {
    std::vector<double> values;
    for (const std::string& item : parse_list(text)) values.push_back(parse_item(item));
    return values;
  };
}

/// Parses "90" or "90%", and returns 90.
double parse_percent(std::string_view text) { return parse_finite(text.substr(0, text.find('%'))); }

/// Parses a unit such as "cm", and returns its length in metres.
double parse_length_unit(std::string_view text) {
  const std::optional<double> metres = io::parse_length_unit(text);
  if (!metres) throw_expected("m, cm, mm or ft");
  return *metres;
}

/// Parses a time zone such as "+08:00", and returns its offset in seconds east of UTC.
std::int64_t parse_utc_offset(std::string_view text) {
  std::string zone = to_lower_case(text);
  if (zone.starts_with("utc") || zone.starts_with("gmt")) zone.erase(0, 3);
  const bool is_unsigned = zone.find_first_of("0123456789") == 0;
  const auto epoch =
      parse_iso_date(fmt::format("1970-01-01T00:00{}{}", is_unsigned ? "+" : "", zone));
  const std::int64_t seconds = epoch ? -epoch->first.time.time_since_epoch().count() : 0;
  if (!epoch || std::abs(seconds) > 15 * 3600) {
    throw_expected("an offset from UTC, such as +08:00 or UTC-3:30");
  }
  return seconds;
}

/// Parses a date and time, and returns seconds since 1970.
double parse_start_time(std::string_view text) {
  return static_cast<double>(
      io::parse_dates(std::array{std::string(text)})[0].time_since_epoch().count());
}

}  // namespace

void add_tide_options(OptionTable& table, calc::TideOptions& options) {
  using enum ValueType;
  table.command = "raster-calc tide";
  table.summary =
      "Finds tide-riding levels: those that the water stays at or above for a duration, in a "
      "percentage of the tides.\nLevels are in metres and times in UTC.";
  table.examples = R"(Examples:
  raster-calc tide gauge.csv --duration 1h,2h --assurance 50,90
  raster-calc tide gauge.txt --columns year,month,day,hour,level,flag --units m --bad-flags 2 --timezone +08:00
  raster-calc tide 'run/*.nc' --ports ports.csv -o levels.csv --curves curves.csv --map levels.tif)";
  table.operands = {
      {"FILE", "Gauge tables and FVCOM output; files of one mesh are joined", true, true}};
  table.bind_operands = [&](auto files) { options.files.assign_range(files); };
  table.section = "Analysis";
  tide::TideParameters& parameters = options.parameters;
  table.add_option("duration", list, "SPAN,...",
                   assign_to(parameters.durations, make_list_parser(parse_duration_seconds)),
                   "Durations, such as 90min,2h", "2h");
  table.add_option("assurance", list, "PERCENT,...",
                   assign_to(parameters.assurances, make_list_parser(parse_percent)),
                   "Percentages of the tides", "90");
  table.add_number("separation", "SPAN", parameters.separation, parse_duration_seconds,
                   "Minimum time between two low waters", "8h");
  table.add_path("ports", "FILE", options.ports,
                 "Table of name, longitude and latitude, inside a model's mesh");
  table.add_number("datum-offset", "METRES", options.datum_offset, parse_finite,
                   "Added to every reading", "0");
  table.section = "Tables";
  table.add_option("columns", list, "NAME,...", assign_to(options.gauge.columns, parse_list),
                   "Any of date, time, year, month, day, hour, minute, second,\n"
                   "level, flag and skip",
                   "by the header");
  table.add_option("bad-flags", list, "FLAG,...", assign_to(options.gauge.bad_flags, parse_list),
                   "Readings with these quality flags count as missing");
  table.add_option("units", string, "m|cm|mm|ft", assign_to(options.gauge.unit, parse_length_unit),
                   "Unit of the levels", "by the header");
  table.add_option("timezone", string, "+HH:MM", assign_to(options.gauge.zone, parse_utc_offset),
                   "Offset of times that have none", "UTC");
  table.section = "Output";
  table.add_path("output,o", "TABLE", options.levels, "The levels of each gauge and port",
                 "standard output");
  table.add_path("curves", "TABLE", options.curves, "Their water levels over 48 hours");
  table.add_option("start", string, "TIME", assign_to(options.start, parse_start_time),
                   "Start of the curves", "that of the record");
  table.add_number("level", "METRES", options.level, parse_finite,
                   "List the time windows with water at or above this level");
  table.add_path("windows", "TABLE", options.windows, "The list of windows", "standard output");
  table.add_path("map", "RASTER", options.map,
                 "A model's levels, with a band per duration and assurance");
  table.add_number("cell-size", "DEGREES", options.cell_size, parse_cell_size,
                   "Cell size of the map", "1/1000 of the longer side");
  table.add_job_options(options.common, "metres", default_raster_range);
}

}  // namespace tessar::options
