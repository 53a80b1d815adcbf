// Implements the date formats of tables and file names.
#include "io/tables/dates.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <set>

#include "core/error.hpp"
#include "core/text_scanner.hpp"
#include "io/files/paths.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {
namespace {

namespace chrono = std::chrono;

/// The two interpretations of a text such as 05/01/2024: day first and month first. They are equal
/// if the order of the fields is known, and each is empty if it is not a valid date.
struct DateCandidates {
  std::optional<Time> day_first;
  std::optional<Time> month_first;

  [[nodiscard]] bool is_valid() const { return day_first || month_first; }
};

constexpr std::string_view letters = "abcdefghijklmnopqrstuvwxyz";

/// Returns midnight of the given date, or nothing if it does not exist or an argument is -1.
std::optional<Time> make_day(int year, int month, int day) {
  const chrono::year_month_day date = chrono::year(year) / month / day;
  return year >= 0 && date.ok() ? std::optional<Time>(chrono::sys_days(date)) : std::nullopt;
}

/// Reads the rest of the text as a year of four or two digits. Returns -1 if it is neither.
int read_final_year(TextScanner& scanner) {
  const std::size_t length = scanner.remaining.size();
  const int year = length == 2 || length == 4 ? scanner.read_integer(length, length) : -1;
  return length == 4 || year < 0 ? year : year + (year < 70 ? 2000 : 1900);
}

/// Reads three or more letters of an English month name. Returns 1 to 12, or -1.
int read_month_name(TextScanner& scanner) {
  constexpr std::array<std::string_view, 12> names{"january",   "february", "march",    "april",
                                                   "may",       "june",     "july",     "august",
                                                   "september", "october",  "november", "december"};
  const std::string_view word = scanner.read_run(letters);
  const auto* name = std::ranges::find_if(names, [&](auto full) { return full.starts_with(word); });
  return word.size() < 3 || name == names.end() ? -1 : static_cast<int>(name - names.begin()) + 1;
}

/// Reads a day of the month with an optional ordinal suffix, such as "5" or "5th".
int read_day_number(TextScanner& scanner) {
  const int day = scanner.read_integer(1, 2);
  for (const char* suffix : {"st", "nd", "rd", "th"}) {
    if (scanner.skip_text(suffix)) break;
  }
  return day;
}

/// Parses "2024/1/31", "2024. 1. 31.", "2024/1" and "20240131".
std::optional<Time> parse_year_first(TextScanner scanner) {
  const bool is_compact = scanner.remaining.size() == 8 && scanner.count_digits() == 8;
  const int year = scanner.read_integer(4, 4);
  const auto read_field = [&] {
    return is_compact || !scanner.read_run("-/. ").empty() ? scanner.read_integer(1, 2) : -1;
  };
  const int month = read_field();
  const int day = scanner.is_at_end() ? 1 : read_field();
  scanner.skip_text(".");
  return scanner.is_at_end() ? make_day(year, month, day) : std::nullopt;
}

/// Parses "31 jan 2024", "31st-january-24" and "jan 31, 2024".
std::optional<Time> parse_with_month_name(TextScanner scanner) {
  if (scanner.count_digits() > 0) {
    const int day = read_day_number(scanner);
    scanner.read_run("-. /");
    const int month = read_month_name(scanner);
    scanner.read_run("-., /");
    return make_day(read_final_year(scanner), month, day);
  }
  const int month = read_month_name(scanner);
  scanner.read_run("-. /");
  const int day = read_day_number(scanner);
  if (scanner.read_run("-, /").empty() || scanner.remaining.size() != 4) return std::nullopt;
  return make_day(read_final_year(scanner), month, day);
}

/// Parses a lower-case date without a time of day.
DateCandidates parse_day(std::string_view text) {
  auto day = parse_year_first({text}).or_else([&] { return parse_with_month_name({text}); });
  if (TextScanner weekday{text}; !day && !weekday.read_run(letters).empty() &&
                                 (weekday.skip_text(", ") || weekday.skip_text(" "))) {
    day = parse_with_month_name(weekday);
  }
  if (day) return {day, day};

  // The remaining forms are "31/1/2024", "1-31-24" and "31. 1. 2024".
  TextScanner scanner{text};
  std::array fields{0, 0};
  for (int& field : fields) {
    field = scanner.read_integer(1, 2);
    if (!scanner.skip_one_of("-/.")) return {};
    scanner.skip_text(" ");
  }
  const int year = read_final_year(scanner);
  day = make_day(year, fields[1], fields[0]);
  // Locales that separate the fields with periods put the day first.
  const bool has_period = text[text.find_first_of("-/.")] == '.';
  return {day, has_period ? day : make_day(year, fields[0], fields[1])};
}

/// Parses a lower-case suffix such as " 9:30 pm", "t09:30:15.5+02:00" or "t093015z". Returns false
/// if the text has another syntax. Otherwise sets `time` to the seconds since midnight in UTC, or
/// to nothing if a field is out of range. `utc_offset` applies if the text names no time zone.
bool parse_time_suffix(TextScanner scanner, chrono::seconds utc_offset,
                       std::optional<chrono::seconds>& time) {
  if (!scanner.skip_text("t")) {
    scanner.skip_text(",");
    if (scanner.read_run(" ").empty()) return false;
  }
  const std::size_t digit_count = scanner.count_digits();
  const bool is_compact = digit_count == 5 || digit_count == 6;
  int hour = scanner.read_integer(1, is_compact ? digit_count - 4 : 2);
  const int minute = is_compact || scanner.skip_text(":") ? scanner.read_integer(2, 2) : -1;
  const bool has_second = is_compact || scanner.skip_text(":");
  const int second = has_second ? scanner.read_integer(2, 2) : 0;
  if (std::min({hour, minute, second}) < 0 ||
      (is_compact && !scanner.is_at_end() && scanner.remaining != "z") ||
      (has_second && scanner.skip_one_of(".,") && scanner.read_run(TextScanner::digits).empty())) {
    return false;
  }
  scanner.read_run(" ");
  if (const bool is_pm = scanner.skip_text("pm"); is_pm || scanner.skip_text("am")) {
    hour = hour % 12 + (is_pm ? 12 : 0);
  }
  scanner.read_run(" ");
  if (const int sign = scanner.remaining.starts_with('-') ? -1 : 1; scanner.skip_one_of("+-")) {
    const chrono::hours hours(scanner.read_integer(2, 2));
    if (hours.count() < 0) return false;
    scanner.skip_text(":");
    utc_offset = sign * (hours + chrono::minutes(std::max(0, scanner.read_integer(2, 2))));
  } else if (scanner.skip_text("z") || scanner.skip_text("utc") || scanner.skip_text("gmt")) {
    utc_offset = {};
  }
  if (!scanner.is_at_end()) return false;
  time = make_time_of_day(hour, minute, second);
  if (time) *time -= utc_offset;
  return true;
}

/// Parses a date with an optional time of day. Only the first 64 characters of a text that is not
/// ISO 8601 are read. `utc_offset` applies if the text names no time zone.
DateCandidates parse_date(std::string_view text, chrono::seconds utc_offset) {
  constexpr std::size_t month_length = std::string_view("2024-01").size();
  if (const auto iso = text.size() >= month_length ? parse_iso_date(text) : std::nullopt) {
    const Time time = iso->first.time - (iso->has_zone ? chrono::seconds{} : utc_offset);
    return {time, time};
  }
  const std::string lower = to_lower_case(text.substr(0, 64));
  const std::string_view view = lower;
  std::optional time = -utc_offset;
  std::size_t day_length = 0;
  while (day_length < view.size() &&
         !parse_time_suffix({view.substr(day_length)}, utc_offset, time)) {
    ++day_length;
  }
  if (!time) return {};
  DateCandidates date = parse_day(view.substr(0, day_length));
  if (date.day_first) *date.day_first += *time;
  if (date.month_first) *date.month_first += *time;
  return date;
}

/// Reads the month and day, or the day of the year, that follow `year` in a file name. Returns
/// false if the text has another syntax. Otherwise sets `day` if the date is valid. A day of the
/// year is valid only before "T", or if `has_modis_prefix`, meaning that "A" precedes the year.
bool read_day_in_name(TextScanner& scanner, int year, bool has_modis_prefix,
                      std::optional<Time>& day) {
  if (scanner.count_digits() == 3) {
    const int day_of_year = scanner.read_integer(3, 3);
    const bool has_time = scanner.remaining.starts_with('T');
    if ((has_time || has_modis_prefix) && day_of_year >= 1 && day_of_year <= 366) {
      day = chrono::sys_days(chrono::year(year) / 1 / 1) + chrono::days(day_of_year - 1);
    }
    return has_time || scanner.remaining.starts_with('.');
  }
  const std::string_view rest = scanner.remaining;
  const std::string_view separator = rest.substr(0, scanner.skip_one_of("-_.") ? 1 : 0);
  const int month = scanner.read_integer(2, 2);
  const int day_of_month = scanner.skip_text(separator) ? scanner.read_integer(2, 2) : -1;
  day = make_day(year, month, day_of_month);
  return month >= 0 && day_of_month >= 0;
}

/// Reads the HHMM or HHMMSS that may follow a date in a file name, with optional separators.
/// Returns zero if it is out of range, or if it is absent, in which case nothing is consumed.
chrono::seconds read_time_in_name(TextScanner& scanner) {
  TextScanner cursor = scanner;
  cursor.skip_one_of("Tt_");
  const int hour = cursor.read_integer(2, 2);
  cursor.skip_one_of("-:");
  const int minute = cursor.read_integer(2, 2);
  TextScanner tail = cursor;
  tail.skip_one_of("-:");
  const bool has_second = tail.count_digits() == 2;
  const int second = has_second ? tail.read_integer(2, 2) : 0;
  if (hour < 0 || minute < 0 || (!has_second && cursor.count_digits() > 0)) return {};
  scanner = has_second ? tail : cursor;
  return make_time_of_day(hour, minute, second).value_or(chrono::seconds(0));
}

/// Returns the date in a Landsat scene identifier such as LC81900262015113LGN00, which has the
/// sensor, the satellite, the path, the row, the year, the day of the year and the ground station.
std::optional<Time> find_landsat_date(std::string_view name) {
  for (std::size_t start = name.find('L'); start != std::string_view::npos;
       start = name.find('L', start + 1)) {
    TextScanner scanner{name.substr(start + 1)};
    if (!scanner.skip_one_of("COTEM") || scanner.count_digits() != 14) continue;
    scanner.read_integer(7, 7);
    const chrono::year year(scanner.read_integer(4, 4));
    const chrono::sys_days day =
        chrono::sys_days(year / 1 / 0) + chrono::days(scanner.read_integer(3, 3));
    if (scanner.read_run("ABCDEFGHIJKLMNOPQRSTUVWXYZ").size() >= 2 &&
        chrono::year_month_day(day).year() == year) {
      return day;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<Time> find_date_in_name(std::string_view name) {
  if (const auto day = find_landsat_date(name)) return day;
  for (std::size_t start = 0; start < name.size(); ++start) {
    const char previous = start > 0 ? name[start - 1] : ' ';
    TextScanner scanner{name.substr(start)};
    const int year = TextScanner::digits.contains(previous) ? -1 : scanner.read_integer(4, 4);
    if (year < 1900 || year > 2099) continue;
    std::optional<Time> day;
    if (!read_day_in_name(scanner, year, previous == 'A', day)) continue;
    const chrono::seconds time = read_time_in_name(scanner);
    if (scanner.count_digits() > 0) continue;
    if (day) return *day + time;
    start = name.size() - scanner.remaining.size();  // The search resumes after the invalid date.
  }
  return std::nullopt;
}

std::vector<std::optional<Time>> infer_file_dates(std::span<const std::string> paths) {
  std::vector<std::filesystem::path> prefixes(paths.begin(), paths.end());
  for (bool is_file_name = true; !prefixes.empty() && prefixes[0].has_filename();
       is_file_name = false) {
    std::vector<std::optional<Time>> dates;
    for (auto& path : prefixes) {
      dates.push_back(find_date_in_name(path.filename().string()));
      path = path.parent_path();
    }
    const std::set distinct(dates.begin(), dates.end());
    if (is_file_name ? distinct.rbegin()->has_value()
                     : distinct.size() > 1 && distinct.begin()->has_value()) {
      return dates;
    }
  }
  return std::vector<std::optional<Time>>(paths.size());
}

std::vector<Time> parse_dates(std::span<const std::string> texts, chrono::seconds utc_offset) {
  std::vector<Time> day_first;
  std::vector<Time> month_first;
  for (const std::string& text : texts) {
    const DateCandidates date = parse_date(text, utc_offset);
    if (!date.is_valid()) throw IoError("'{}' is not a date; write it as 2024-01-31", text);
    if (date.day_first) day_first.push_back(*date.day_first);
    if (date.month_first) month_first.push_back(*date.month_first);
  }
  const bool all_day_first = day_first.size() == texts.size();
  const bool all_month_first = month_first.size() == texts.size();
  if (all_day_first != all_month_first || (all_day_first && day_first == month_first)) {
    return all_day_first ? day_first : month_first;
  }
  if (!all_day_first) {
    throw IoError("some dates have the day first and some the month; write them as 2024-01-31");
  }
  throw IoError("'{}' could have the day or the month first; write the dates as 2024-01-31",
                texts[std::ranges::mismatch(day_first, month_first).in1 - day_first.begin()]);
}

bool is_date(const std::string& text) { return parse_date(text, {}).is_valid(); }

std::vector<Time> read_date_list(const std::string& path) {
  return add_error_context(path, [&] {
    const TextTable table(LocalFile(path).get_path(), MemoryLimit(256 << 20));
    const auto is_heading = [](std::string_view text) {
      constexpr std::array names{"time", "times", "date", "dates", "datetime", "timestamp"};
      return std::ranges::contains(names, normalize_name(text));
    };
    std::size_t first_row = 0;
    std::optional<std::size_t> column;
    constexpr std::size_t max_title_rows = 20;
    for (std::size_t row = 0;
         first_row == 0 && row < std::min(table.get_row_count(), max_title_rows); ++row) {
      const auto fields = table.get_fields(row);
      const auto heading = std::ranges::find_if(fields, is_heading);
      if (heading == fields.end() || (fields.size() > 1 && table.is_space_separated())) continue;
      first_row = row + 1;
      if (fields.size() > 1) column = heading - fields.begin();
    }
    std::vector<std::string> texts;
    for (std::size_t row = first_row; row < table.get_row_count(); ++row) {
      const auto fields = table.get_fields(row);
      texts.emplace_back(!column                   ? table.get_line(row)
                         : *column < fields.size() ? fields[*column]
                                                   : "");
    }
    return parse_dates(texts);
  });
}

}  // namespace tessar::io
