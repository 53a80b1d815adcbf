// Implements the CF calendars, and parses ISO 8601 dates and durations.
#include "core/calendar.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ranges>
#include <vector>

#include "core/error.hpp"
#include "core/text.hpp"
#include "core/text_scanner.hpp"

namespace tessar {
namespace {

using std::chrono::seconds;

constexpr std::int64_t seconds_per_day = 86400;

/// The first day of the Gregorian calendar, and the Julian date of that day.
constexpr Time gregorian_reform = std::chrono::sys_days(std::chrono::year(1582) / 10 / 15);
constexpr CivilTime julian_reform{1582, 10, 5};
/// Julian 1970-01-01 is this long after the Gregorian one.
constexpr std::chrono::days julian_epoch_offset{13};

/// The first name of each calendar is the one that is written.
constexpr std::array<std::pair<std::string_view, Calendar>, 13> calendar_names{
    {{"proleptic_gregorian", Calendar::gregorian},
     {"standard", Calendar::standard},
     {"gregorian", Calendar::standard},
     {"julian", Calendar::julian},
     {"noleap", Calendar::no_leap},
     {"365_day", Calendar::no_leap},
     {"all_leap", Calendar::all_leap},
     {"366_day", Calendar::all_leap},
     {"360_day", Calendar::days_360},
     {"no_leap", Calendar::no_leap},
     {"365", Calendar::no_leap},
     {"366", Calendar::all_leap},
     {"360", Calendar::days_360}}};

std::int64_t floor_divide(std::int64_t value, std::int64_t unit) {
  return value / unit - (value % unit < 0 ? 1 : 0);
}

/// Returns the days from 1970-01-01 to the start of month number `months`, counted from year 0.
std::int64_t count_days_since_1970(std::int64_t months, Calendar calendar) {
  const std::int64_t since_1970 = months - 12 * std::int64_t{1970};
  if (calendar == Calendar::days_360) return 30 * since_1970;
  // A calendar repeats after `period` months, or `period_days`. std::chrono covers only 65535
  // years, so it counts within one period, from the Gregorian year `first` that has the same month
  // lengths.
  const auto count_days = [&](std::int64_t period, std::int64_t period_days, int first) {
    const std::int64_t period_count = floor_divide(since_1970, period);
    const auto start = std::chrono::year(first) / 1 / 1;
    const auto end = start + std::chrono::months(since_1970 - period * period_count);
    return period_count * period_days +
           (std::chrono::sys_days(end) - std::chrono::sys_days(start)).count();
  };
  if (calendar == Calendar::gregorian) return count_days(4800, 146097, 1970);
  if (calendar == Calendar::julian) return count_days(48, 1461, 1970);
  return calendar == Calendar::no_leap ? count_days(12, 365, 1970) : count_days(12, 366, 1972);
}

/// Returns the date at `time`. A standard date from the reform on becomes Gregorian.
Date make_date(Time time, Calendar calendar) {
  const bool is_reformed = calendar == Calendar::standard && time >= gregorian_reform;
  return {time, is_reformed ? Calendar::gregorian : calendar};
}

/// Converts calendar fields to a time. `calendar` must not be `standard`.
Time to_time(CivilTime civil, Calendar calendar) {
  const std::int64_t months = 12 * std::int64_t{civil.year} + civil.month - 1;
  const std::int64_t day = std::min(count_days_since_1970(months, calendar) + civil.day,
                                    count_days_since_1970(months + 1, calendar)) -
                           1;
  return Time(seconds(day * seconds_per_day + civil.second));
}

/// Returns the length of a UDUNITS time unit in months and in seconds, or nothing if it is unknown.
std::optional<std::pair<std::int64_t, double>> parse_time_unit(const std::string& name) {
  constexpr std::array<std::pair<std::string_view, double>, 4> fixed_units{
      {{" ms msec msecs millisec millisecs millisecond milliseconds ", 1e-3},
       {" us usec usecs microsec microsecs microsecond microseconds ", 1e-6},
       {" ns nsec nsecs nanosec nanosecs nanosecond nanoseconds ", 1e-9},
       {" common_year common_years ", 365.0 * seconds_per_day}}};
  for (const auto& [names, length] : fixed_units) {
    if (names.contains(' ' + name + ' ')) return std::pair(std::int64_t{0}, length);
  }
  try {
    const CalendarDuration step = parse_calendar_duration(name);
    return std::pair(step.months,
                     static_cast<double>(step.seconds + 30 * seconds_per_day * step.months));
  } catch (const UsageError&) {
    return std::nullopt;
  }
}

/// Parses the date after "since". Unlike in ISO 8601, the year may be negative, several spaces may
/// separate the fields, and an offset from UTC needs no sign.
std::optional<Date> parse_epoch(std::string_view text, Calendar calendar) {
  auto fields = text | std::views::split(' ') | std::ranges::to<std::vector<std::string>>();
  std::erase(fields, "");
  if (fields.empty()) return std::nullopt;
  const bool is_negative = fields[0].starts_with('-');
  std::string iso = fields[0].substr(is_negative ? 1 : 0);
  for (std::size_t i = 1; i < fields.size(); ++i) {
    iso += (i == 2 && TextScanner{fields[i]}.count_digits() > 0 ? " +" : " ") + fields[i];
  }
  const std::optional<DateRange> period = parse_iso_date(iso, calendar);
  if (!period || !is_negative) return period.transform([](auto range) { return range.first; });
  // In the standard and Julian calendars, the year before 1 is -1.
  const bool has_year_zero = calendar != Calendar::standard && calendar != Calendar::julian;
  CivilTime civil = period->first.to_civil();
  civil.year = (has_year_zero ? 0 : 1) - civil.year;
  return Date::from_civil(civil, calendar);
}

/// Reads H[:M[:S]][.fraction], rounded to the second. Returns nothing if it is invalid.
std::optional<seconds> read_iso_time(TextScanner& scanner) {
  const int hour = scanner.read_integer(1, 2);
  const int minute = scanner.skip_text(":") ? scanner.read_integer(1, 2) : 0;
  const int second = scanner.skip_text(":") ? scanner.read_integer(1, 2) : 0;
  const bool rounds_up = scanner.skip_text(".") && scanner.skip_one_of("56789");
  scanner.read_run(TextScanner::digits);
  return make_time_of_day(hour, minute, second).transform([&](seconds time) {
    return time + seconds(rounds_up ? 1 : 0);
  });
}

/// Reads Z, UTC, GMT or a signed offset, and returns the offset from UTC. Returns nothing if the
/// text names no time zone.
std::optional<seconds> read_iso_zone(TextScanner& scanner) {
  scanner.read_run(" ");
  if (scanner.is_at_end()) return std::nullopt;
  if (scanner.skip_one_of("Zz") || to_lower_case(scanner.remaining) == "utc" ||
      to_lower_case(scanner.remaining) == "gmt") {
    if (scanner.remaining.size() == 3) scanner.remaining = {};
    return seconds(0);
  }
  const int sign = scanner.remaining.starts_with('-') ? -1 : 1;
  if (!scanner.skip_one_of("+-")) return std::nullopt;
  const std::chrono::hours hours(std::max(0, scanner.read_integer(1, 2)));
  scanner.skip_text(":");
  return sign * (hours + std::chrono::minutes(std::max(0, scanner.read_integer(1, 2))));
}

}  // namespace

std::optional<Calendar> find_calendar(std::string_view name) {
  const auto* entry = std::ranges::find(calendar_names, to_lower_case(name),
                                        &decltype(calendar_names)::value_type::first);
  return entry != calendar_names.end() ? std::optional(entry->second) : std::nullopt;
}

std::string_view get_calendar_name(Calendar calendar) {
  return std::ranges::find(calendar_names, calendar, &decltype(calendar_names)::value_type::second)
      ->first;
}

Date Date::from_civil(CivilTime civil, Calendar calendar) {
  if (calendar != Calendar::standard) return {to_time(civil, calendar), calendar};
  const Time julian = to_time(civil, Calendar::julian);
  if (julian < to_time(julian_reform, Calendar::julian)) {
    return {julian + julian_epoch_offset, calendar};
  }
  return {std::max(to_time(civil, Calendar::gregorian), gregorian_reform), Calendar::gregorian};
}

bool Date::has_same_calendar(const Date& other) const {
  const auto is_standard = [](const Date& date) {
    return date.calendar == Calendar::standard ||
           (date.calendar == Calendar::gregorian && date.time >= gregorian_reform);
  };
  return calendar == other.calendar || (is_standard(*this) && is_standard(other));
}

CivilTime Date::to_civil() const {
  const bool is_julian = calendar == Calendar::standard && time < gregorian_reform;
  const Calendar rules = is_julian                        ? Calendar::julian
                         : calendar == Calendar::standard ? Calendar::gregorian
                                                          : calendar;
  const std::int64_t elapsed =
      (is_julian ? time - julian_epoch_offset : time).time_since_epoch().count();
  const std::int64_t day = floor_divide(elapsed, seconds_per_day);
  std::int64_t months = 12 * std::int64_t{1970};
  // `day_offset` is the day's offset from the start of the month `months`.
  std::int64_t day_offset = day;
  while (day_offset < 0 || (day_offset >= 28 && day >= count_days_since_1970(months + 1, rules))) {
    months +=
        day_offset < 0 ? floor_divide(day_offset, 31) : std::max<std::int64_t>(1, day_offset / 31);
    day_offset = day - count_days_since_1970(months, rules);
  }
  const std::int64_t year = floor_divide(months, 12);
  return {static_cast<int>(year), static_cast<int>(months - 12 * year + 1),
          static_cast<int>(day_offset + 1), static_cast<int>(elapsed - day * seconds_per_day)};
}

std::string Date::format_iso() const {
  const auto [year, month, day, second] = to_civil();
  std::string date = fmt::format("{:04}-{:02}-{:02}", year, month, day);
  return second == 0 ? date
                     : fmt::format("{}T{:02}:{:02}:{:02}", date, second / 3600, second / 60 % 60,
                                   second % 60);
}

std::optional<seconds> make_time_of_day(int hour, int minute, int second) {
  if (std::min({hour, minute, second}) < 0 || hour > 24 || minute > 59 || second > 60) {
    return std::nullopt;
  }
  return std::chrono::hours(hour) + std::chrono::minutes(minute) + seconds(second);
}

std::optional<DateRange> parse_iso_date(std::string_view text, Calendar calendar) {
  TextScanner scanner{text};
  CivilTime civil{scanner.read_integer(1, 4)};
  CalendarDuration length{.months = 12};
  if (scanner.skip_text("-")) {
    civil.month = scanner.read_integer(1, 2);
    length = {.months = 1};
  }
  if (scanner.skip_text("-")) {
    civil.day = scanner.read_integer(1, 2);
    length = {.seconds = seconds_per_day};
  }
  if (civil.year < 0 || civil.month < 1 || civil.month > 12 || civil.day < 1) return std::nullopt;
  Date date = Date::from_civil(civil, calendar);
  // Every month has 28 days. A later day may have been clamped to the end of its month.
  // The standard calendar also omits ten days of 1582.
  if ((civil.day > 28 || calendar == Calendar::standard) && date.to_civil().day != civil.day) {
    return std::nullopt;
  }
  if (length.seconds > 0 && scanner.skip_one_of("Tt ")) {
    const auto time_of_day = read_iso_time(scanner);
    if (!time_of_day) return std::nullopt;
    date.time += *time_of_day;
    length = {.seconds = 1};
  }
  const auto zone = length.seconds > 0 ? read_iso_zone(scanner) : std::nullopt;
  if (!scanner.is_at_end()) return std::nullopt;
  date.time -= zone.value_or(seconds(0));
  return DateRange{date, make_date(length.add_to(date, 1).time - seconds(1), calendar),
                   zone.has_value()};
}

Date CalendarDuration::add_to(Date start, std::int64_t count) const {
  if (months == 0) {
    return make_date(start.time + std::chrono::seconds(count * seconds), start.calendar);
  }
  CivilTime civil = start.to_civil();
  civil.month += static_cast<int>(count * months);
  return Date::from_civil(civil, start.calendar);
}

Date CalendarDuration::truncate_to_unit(Date date) const {
  CivilTime civil = date.to_civil();
  civil.second -= civil.second %
                  static_cast<int>(months > 0 ? seconds_per_day : std::min(unit, seconds_per_day));
  if (months > 0) civil.day = 1;
  if (months > 0 && unit == 12) civil.month = 1;
  return Date::from_civil(civil, date.calendar);
}

CalendarDuration parse_calendar_duration(std::string_view text) {
  static const std::array<std::pair<std::string_view, CalendarDuration>, 7> units{
      {{" s sec secs second seconds ", {0, 1}},
       {" min mins minute minutes ", {0, 60}},
       {" h hr hrs hour hours ", {0, 3600}},
       {" d day days ", {0, seconds_per_day}},
       {" w week weeks ", {0, 7 * seconds_per_day}},
       {" mo month months ", {1, 0}},
       {" y yr yrs year years ", {12, 0}}}};
  std::string normalized = to_lower_case(text);
  std::erase(normalized, ' ');
  double count = 1;
  const std::string unit_name(
      std::from_chars(normalized.data(), normalized.data() + normalized.size(), count).ptr);
  for (const auto& [names, unit] : units) {
    const double months = count * static_cast<double>(unit.months);
    const double length = std::round(count * static_cast<double>(unit.seconds));
    const bool is_in_range =
        months == std::floor(months) && months + length >= 1 && months <= 1e6 && length <= 1e13;
    if (is_in_range && names.contains(' ' + unit_name + ' ')) {
      return {static_cast<std::int64_t>(months), static_cast<std::int64_t>(length),
              unit.months + unit.seconds};
    }
  }
  throw UsageError("'{}' is not a duration; give one such as '90 minutes', '10 days' or '3 months'",
                   text);
}

double parse_duration_seconds(std::string_view text) {
  const CalendarDuration duration = parse_calendar_duration(text);
  if (duration.months > 0) {
    throw UsageError("'{}' has no fixed length; give hours or minutes", text);
  }
  return static_cast<double>(duration.seconds);
}

std::optional<TimeAxis> TimeAxis::parse_units(std::string_view units, std::string_view calendar) {
  const std::optional<Calendar> parsed_calendar =
      calendar.empty() ? Calendar::standard : find_calendar(calendar);
  if (!parsed_calendar) return std::nullopt;
  const std::string text = to_lower_case(units);
  for (const std::string_view keyword : {" since ", " after ", " from ", " ref ", " @ "}) {
    const std::size_t offset = text.find(keyword);
    if (offset == std::string::npos) continue;
    std::string unit_name = text.substr(0, offset);
    std::erase(unit_name, ' ');
    const auto step = parse_time_unit(unit_name);
    const auto origin = parse_epoch(units.substr(offset + keyword.size()), *parsed_calendar);
    if (step && origin) return TimeAxis(step->first, step->second, *origin, *parsed_calendar);
  }
  return std::nullopt;
}

Time TimeAxis::add_month_steps(std::int64_t count) const {
  return CalendarDuration{.months = step_months_}.add_to({origin_.time, calendar_}, count).time;
}

std::optional<Date> TimeAxis::to_date(double value) const {
  if (!(std::abs(value) * step_seconds_ < 1e13)) return std::nullopt;
  if (step_months_ == 0) {
    return make_date(origin_.time + seconds(std::llround(value * step_seconds_)), calendar_);
  }
  const auto step_count = static_cast<std::int64_t>(std::floor(value));
  const Time start = add_month_steps(step_count);
  const auto length = static_cast<double>((add_month_steps(step_count + 1) - start).count());
  return make_date(start + seconds(std::llround((value - std::floor(value)) * length)), calendar_);
}

std::optional<double> TimeAxis::to_value(const Date& date) const {
  if (make_date(date.time, calendar_) != date) return std::nullopt;
  if (step_months_ == 0) {
    return static_cast<double>((date.time - origin_.time).count()) / step_seconds_;
  }
  const CivilTime from = origin_.to_civil();
  const CivilTime to = date.to_civil();
  std::int64_t step_count =
      floor_divide(12 * std::int64_t{to.year - from.year} + to.month - from.month, step_months_);
  if (add_month_steps(step_count) > date.time) --step_count;
  const Time start = add_month_steps(step_count);
  return static_cast<double>(step_count) +
         static_cast<double>((date.time - start).count()) /
             static_cast<double>((add_month_steps(step_count + 1) - start).count());
}

}  // namespace tessar
