// Finds the columns of gauge and port tables by their headings, and parses the rows.
#include "io/tables/gauge_table.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/tables/dates.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {
namespace {

using Fields = std::vector<std::string_view>;

constexpr std::size_t max_header_rows = 100;

/// The quantity in a column. `seconds` counts from 1970, and `second` within a minute.
enum class Role : std::uint8_t {
  date,
  time,
  year,
  month,
  day,
  hour,
  minute,
  second,
  seconds,
  level,
  flag,
  name,
  longitude,
  latitude
};
using ColumnIndices = std::map<Role, std::size_t>;
/// The role of each recognized heading, after `normalize_name`.
using ColumnNames = std::map<std::string, Role>;

const ColumnNames& get_gauge_column_names() {
  using enum Role;
  static const ColumnNames names{
      {"date", date},       {"datetime", date},   {"timestamp", date},   {"time", time},
      {"year", year},       {"yr", year},         {"month", month},      {"day", day},
      {"hour", hour},       {"hr", hour},         {"minute", minute},    {"second", second},
      {"seconds", seconds}, {"level", level},     {"waterlevel", level}, {"sealevel", level},
      {"height", level},    {"elevation", level}, {"elev", level},       {"tide", level},
      {"value", level},     {"zeta", level},      {"wl", level},         {"verified", level},
      {"flag", flag},       {"quality", flag},    {"qc", flag},          {"qcflag", flag}};
  return names;
}

/// A parsed column heading. "Level (cm)", "level_cm" and "cm" all denote a level in centimetres.
struct Heading {
  std::optional<Role> role;
  std::optional<double> unit;
};

/// Returns the role in `names` and the length unit, in metres, that a column heading denotes.
Heading parse_heading(std::string_view text, const ColumnNames& names) {
  if (const auto unit = parse_length_unit(text);
      unit && text.size() > 1 && names.contains("level")) {
    return {Role::level, unit};
  }
  for (const std::size_t end : {text.size(), text.find_first_of("(["), text.find_last_of("_ ")}) {
    const auto match = names.find(normalize_name(text.substr(0, end)));
    const std::string suffix = normalize_name(text.substr(std::min(end, text.size())));
    const bool bracket = end < text.size() && (text[end] == '(' || text[end] == '[');
    if (match != names.end() && (suffix.empty() || bracket || parse_length_unit(suffix) ||
                                 suffix == "utc" || suffix == "gmt")) {
      return {match->second, parse_length_unit(suffix)};
    }
  }
  return {};
}

/// The roles of a table's columns, the level's unit in metres, and the first data row.
struct TableHeader {
  ColumnIndices columns;
  std::optional<double> unit;
  std::size_t first_row = 0;
  std::size_t width = 0;
};

/// Assigns roles to columns by the headings in `fields`. `first_row` is the row below them.
TableHeader parse_header(const Fields& fields, const ColumnNames& names, std::size_t first_row) {
  TableHeader header{{}, {}, first_row, fields.size()};
  for (std::size_t i = 0; i < fields.size(); ++i) {
    const auto [role, unit] = parse_heading(fields[i], names);
    if (role && !header.columns.emplace(*role, i).second) {
      throw IoError("the columns '{}' and '{}' have the same role", fields[header.columns[*role]],
                    fields[i]);
    }
    if (role == Role::level) header.unit = unit;
  }
  return header;
}

/// Skips the row of units that data servers put below the header, and takes the level's unit from
/// it.
TableHeader skip_unit_row(const TextTable& table, TableHeader header) {
  if (header.first_row + 1 >= table.get_row_count()) return header;
  const std::string_view line = table.get_line(header.first_row);
  if (line.find_first_of("0123456789") != std::string_view::npos) return header;
  const Fields fields = table.get_fields(header.first_row++);
  const auto level = header.columns.find(Role::level);
  if (level != header.columns.end() && level->second < fields.size() && !header.unit) {
    header.unit = parse_length_unit(fields[level->second]);
  }
  return header;
}

/// Finds and parses the header: the first row, or the comment above the rows, whose headings name
/// `required_role` and at least one other role. Returns nothing if there is none.
std::optional<TableHeader> find_header(const TextTable& table, const ColumnNames& names,
                                       Role required_role) {
  for (std::size_t row = 0; row <= std::min(table.get_row_count(), max_header_rows); ++row) {
    const Fields fields = row == 0 ? table.get_header_comment_fields() : table.get_fields(row - 1);
    const auto has_heading = [&](bool is_required) {
      return std::ranges::any_of(fields, [&](auto text) {
        const auto role = parse_heading(text, names).role;
        return role && (role == required_role) == is_required;
      });
    };
    const auto is_number = [](auto text) { return parse_number(text).has_value(); };
    if (has_heading(true) && has_heading(false) && std::ranges::none_of(fields, is_number)) {
      return skip_unit_row(table, parse_header(fields, names, row));
    }
  }
  return std::nullopt;
}

/// One data row of a gauge or port table, whose fields are accessed by their column's role.
class TableRow {
 public:
  TableRow(Fields fields, const TableHeader& header)
      : fields_(std::move(fields)), columns_(header.columns) {
    while (fields_.size() > header.width && fields_.back().empty()) fields_.pop_back();
    if (fields_.size() > header.width) {
      throw IoError("the row has {} fields, but {} are expected", fields_.size(), header.width);
    }
  }

  [[nodiscard]] bool has_column(Role role) const { return columns_.contains(role); }
  [[nodiscard]] std::string_view get_text(Role role) const {
    return has_column(role) && columns_.at(role) < fields_.size() ? fields_[columns_.at(role)] : "";
  }

  /// Returns the number in the column with `role`, or `low` if the table has no such column. Throws
  /// an IoError unless the field is a number in [`low`, `high`].
  [[nodiscard]] double parse_in_range(Role role, double low, double high) const {
    const double value = has_column(role) ? parse_real(get_text(role)).value_or(std::nan("")) : low;
    if (std::isnan(value) || value < low || value > high) {
      throw IoError("'{}' is not a number from {} to {}", get_text(role), low, high);
    }
    return value;
  }

 private:
  Fields fields_;
  const ColumnIndices& columns_;
};

/// Builds a header from the user's `columns`. Rows above the first numeric level are skipped as
/// titles.
TableHeader build_header_from_options(const TextTable& table,
                                      const std::vector<std::string>& columns) {
  for (const std::string& name : columns) {
    if (!parse_heading(name, get_gauge_column_names()).role && !normalize_name(name).empty() &&
        normalize_name(name) != "skip") {
      throw UsageError(
          "{}: '{}' is none of date, time, year, month, day, hour, minute, second, seconds, "
          "level, flag and skip",
          option_reference("columns"), name);
    }
  }
  TableHeader header = parse_header({columns.begin(), columns.end()}, get_gauge_column_names(), 0);
  if (!header.columns.contains(Role::level)) {
    throw UsageError("{} must name the level", option_reference("columns"));
  }
  const auto is_data = [&](const Fields& fields) {
    const auto digits = [](auto text) { return text.find_first_of("0123456789") == 0; };
    const std::size_t level = header.columns[Role::level];
    return level < fields.size() && parse_real(fields[level]) &&
           std::ranges::count_if(fields, digits) > (digits(fields[level]) ? 1 : 0);
  };
  while (header.first_row < table.get_row_count() && !is_data(table.get_fields(header.first_row))) {
    ++header.first_row;
  }
  if (header.first_row == table.get_row_count()) {
    throw IoError("no row has a number in the level column (column {})",
                  header.columns[Role::level] + 1);
  }
  header.width = std::max(header.width, table.get_fields(header.first_row).size());
  return header;
}

/// Returns seconds since 1970, from the columns year to second, or from `seconds`.
double compute_time_from_fields(const TableRow& row) {
  if (!row.has_column(Role::year)) return row.parse_in_range(Role::seconds, -1e11, 1e11);
  const CivilTime civil{static_cast<int>(row.parse_in_range(Role::year, 1600, 9999)),
                        static_cast<int>(row.parse_in_range(Role::month, 1, 12)),
                        static_cast<int>(row.parse_in_range(Role::day, 1, 31))};
  const Date date = Date::from_civil(civil, Calendar::gregorian);
  if (date.to_civil() != civil) throw IoError("that month has no day {}", civil.day);
  return static_cast<double>(date.time.time_since_epoch().count()) +
         std::round(3600 * row.parse_in_range(Role::hour, 0, 24) +
                    60 * row.parse_in_range(Role::minute, 0, 60) +
                    row.parse_in_range(Role::second, 0, 60));
}

/// Parses a water level and converts it to metres, given the length of its `unit` in metres.
/// Returns NaN for a missing reading, which archives may mark with a sentinel such as 9999.
double parse_level(std::string_view text, double unit) {
  static const std::set<std::string> missing_texts{"", "na", "nan", "null", "none"};
  static const std::set<double> sentinels{99,      99.9, 99.99,  99.999, 999,   999.9, 999.99,
                                          999.999, 9999, 9999.9, 99999,  32767, 32768};
  const std::optional<double> level = parse_real(text);
  if (!level && !missing_texts.contains(normalize_name(text))) {
    throw IoError("the level '{}' is not a number", text);
  }
  const double size = std::abs(level.value_or(0));
  const bool is_sentinel = sentinels.contains(size) && (size * unit > 25 || size >= 9999);
  return level && std::isfinite(size) && !is_sentinel ? *level * unit : std::nan("");
}

/// Returns whether the quality `flag` equals an entry of `bad`, ignoring case, or as a number.
bool is_bad_flag(std::string_view flag, const std::vector<std::string>& bad) {
  return std::ranges::any_of(bad, [&](const std::string& bad_flag) {
    return to_lower_case(bad_flag) == to_lower_case(flag) ||
           (parse_real(bad_flag) && parse_real(bad_flag) == parse_real(flag));
  });
}

/// Sorts the readings by time and merges duplicates. Throws an IoError if duplicates differ.
GaugeReadings sort_readings(const GaugeReadings& readings) {
  std::map<double, double> sorted;
  for (std::size_t i = 0; i < readings.times.size(); ++i) {
    double& level = sorted.try_emplace(sorted.end(), readings.times[i], readings.levels[i])->second;
    if (std::abs(level - readings.levels[i]) > 0) {
      throw IoError(
          "the file has two levels for {} UTC; its times must be in one time zone, without "
          "daylight saving time",
          Date{Time(std::chrono::seconds(std::llround(readings.times[i])))}.format_iso());
    }
    level = std::fmax(level, readings.levels[i]);
  }
  GaugeReadings ordered;
  for (const auto& [time, level] : sorted) {
    ordered.times.push_back(time);
    ordered.levels.push_back(level);
  }
  return ordered;
}

/// Returns whether times come from date or time columns, as opposed to numeric fields such as the
/// year. Throws a UsageError if a required column is missing.
bool has_dates(const ColumnIndices& columns, const GaugeOptions& options) {
  const bool parts = columns.contains(Role::year) && columns.contains(Role::month) &&
                     columns.contains(Role::day) && columns.contains(Role::hour);
  const bool dates = !parts && (columns.contains(Role::date) || columns.contains(Role::time));
  if (!parts && !dates && (!columns.contains(Role::seconds) || columns.contains(Role::year))) {
    throw UsageError(
        "the file needs a column of dates and times, or of year, month, day and hour; {} names "
        "them",
        option_reference("columns"));
  }
  if (!options.bad_flags.empty() && !columns.contains(Role::flag)) {
    throw UsageError("{} needs a column of flags; {} names it", option_reference("bad-flags"),
                     option_reference("columns"));
  }
  return dates;
}

/// Reads a gauge file's water levels, sorted by time. `read_gauge` adds the path to its errors.
GaugeReadings read_readings(const std::string& path, const GaugeOptions& options) {
  const TextTable table(LocalFile(path).get_path(), MemoryLimit(4.0 * (1 << 30)));
  const auto match = options.columns.empty()
                         ? find_header(table, get_gauge_column_names(), Role::level)
                         : build_header_from_options(table, options.columns);
  if (!match) {
    throw UsageError("no header names its time and level; give {}, such as date,time,level,flag",
                     option_reference("columns"));
  }
  const TableHeader& header = *match;
  const bool dates = has_dates(header.columns, options);
  const std::optional<double> unit = options.unit ? options.unit : header.unit;
  if (!unit) {
    throw UsageError("no header names the unit of the levels; give {} as m, cm, mm or ft",
                     option_reference("units"));
  }

  const double metres_per_unit = *unit;
  GaugeReadings readings;
  std::vector<std::string> texts;
  std::set<std::string_view> flags;
  for (std::size_t number = header.first_row; number < table.get_row_count(); ++number) {
    add_error_context(fmt::format("line {}", table.get_line_number(number)), [&] {
      const TableRow row(table.get_fields(number), header);
      const bool has_date_and_time = row.has_column(Role::date) && row.has_column(Role::time);
      if (dates) {
        texts.push_back(fmt::format("{}{}{}", row.get_text(Role::date),
                                    has_date_and_time ? " " : "", row.get_text(Role::time)));
      } else {
        readings.times.push_back(compute_time_from_fields(row) - static_cast<double>(options.zone));
      }
      const bool bad = is_bad_flag(row.get_text(Role::flag), options.bad_flags);
      readings.levels.push_back(bad ? std::nan("")
                                    : parse_level(row.get_text(Role::level), metres_per_unit));
      if (flags.size() < 8) flags.insert(row.get_text(Role::flag));
    });
  }
  for (const Time time : parse_dates(texts, std::chrono::seconds(options.zone))) {
    readings.times.push_back(static_cast<double>(time.time_since_epoch().count()));
  }
  if (readings.times.empty()) throw IoError("the file has no readings");
  if (flags.size() > 1 && options.bad_flags.empty()) {
    throw UsageError("the readings have the flags '{}'; name the bad ones with {}, or give it none",
                     fmt::join(flags, "', '"), option_reference("bad-flags"));
  }
  return sort_readings(readings);
}

}  // namespace

std::optional<double> parse_length_unit(std::string_view name) {
  static const std::map<std::string, double> units{
      {"m", 1},       {"metres", 1},          {"meters", 1},
      {"cm", 0.01},   {"centimetres", 0.01},  {"centimeters", 0.01},
      {"mm", 0.001},  {"millimetres", 0.001}, {"millimeters", 0.001},
      {"ft", 0.3048}, {"feet", 0.3048}};
  const auto match = units.find(normalize_name(name));
  return match != units.end() ? std::optional(match->second) : std::nullopt;
}

GaugeReadings read_gauge(const std::string& path, const GaugeOptions& options) {
  return add_error_context(path, [&] { return read_readings(path, options); });
}

std::vector<Port> read_ports(const std::string& path) {
  return add_error_context(path, [&] {
    using enum Role;
    static const ColumnNames names{
        {"name", name},           {"port", name},         {"portname", name},  {"station", name},
        {"longitude", longitude}, {"lon", longitude},     {"long", longitude}, {"lng", longitude},
        {"x", longitude},         {"latitude", latitude}, {"lat", latitude},   {"y", latitude}};
    const TextTable table(LocalFile(path).get_path(), MemoryLimit(256 << 20));
    const TableHeader header =
        find_header(table, names, longitude)
            .value_or(TableHeader{{{name, 0}, {longitude, 1}, {latitude, 2}}, {}, 0, 3});
    if (header.columns.size() < 3) {
      throw IoError("the file needs the columns name, longitude and latitude");
    }
    std::vector<Port> ports;
    for (std::size_t number = header.first_row; number < table.get_row_count(); ++number) {
      ports.push_back(add_error_context(fmt::format("line {}", table.get_line_number(number)), [&] {
        const TableRow row(table.get_fields(number), header);
        return Port{
            std::string(row.get_text(name)),
            {row.parse_in_range(longitude, -360, 360), row.parse_in_range(latitude, -90, 90)}};
      }));
    }
    if (ports.empty()) throw IoError("the file lists no port");
    return ports;
  });
}

}  // namespace tessar::io
