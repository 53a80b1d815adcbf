// Dates in the calendars of NetCDF's Climate and Forecast (CF) conventions, and durations.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace tessar {

/// A time point in UTC, to the second.
using Time = std::chrono::sys_seconds;

/// `gregorian` is proleptic. `standard` is Julian until 4 October 1582 and Gregorian from the next
/// day, 15 October. A `Date` from that day on has the calendar `gregorian` instead.
enum class Calendar : std::uint8_t { gregorian, julian, no_leap, all_leap, days_360, standard };

/// Returns the calendar that has this CF name, in any letter case, or nothing if there is none.
std::optional<Calendar> find_calendar(std::string_view name);
/// Returns the CF name of `calendar`.
std::string_view get_calendar_name(Calendar calendar);

/// The calendar fields of a date. `month` and `day` count from 1.
struct CivilTime {
  int year = 1970;
  int month = 1;
  int day = 1;
  int second = 0;  ///< Seconds since midnight.

  auto operator<=>(const CivilTime&) const = default;
};

/// A time point together with the calendar in which it is counted.
struct Date {
  Time time;  ///< Seconds since the start of 1970 in `calendar`.
  Calendar calendar = Calendar::gregorian;

  /// Converts calendar fields to a date. A month above 12 falls in a later year, and a day past the
  /// end of its month is clamped to the month's last day.
  static Date from_civil(CivilTime civil, Calendar calendar);

  [[nodiscard]] CivilTime to_civil() const;

  /// Returns the date in ISO 8601 form. The time of day is omitted at midnight.
  [[nodiscard]] std::string format_iso() const;

  /// Returns whether one calendar counts both this date and `other`.
  [[nodiscard]] bool has_same_calendar(const Date& other) const;

  auto operator<=>(const Date&) const = default;
};

/// The first and the last second of the year, month, day or second that a text denotes.
struct DateRange {
  Date first;
  Date last;
  bool has_zone = false;  ///< Whether the text specified its offset from UTC.
};

/// Returns the time since midnight, or nothing if a field is out of range. Hour 24 and second 60
/// are accepted.
std::optional<std::chrono::seconds> make_time_of_day(int hour, int minute, int second);

/// Parses "2024", "2024-06", "2024-06-05", or a day with an optional time and time zone. Returns
/// nothing if `text` is not such a date in `calendar`.
std::optional<DateRange> parse_iso_date(std::string_view text,
                                        Calendar calendar = Calendar::gregorian);

/// A duration in either months or seconds. The other member is zero.
struct CalendarDuration {
  std::int64_t months = 0;
  std::int64_t seconds = 0;
  /// The length, in months or seconds, of the unit that the user wrote.
  std::int64_t unit = 1;

  /// Returns `start` plus `count` times this duration.
  [[nodiscard]] Date add_to(Date start, std::int64_t count) const;

  /// Returns the start of the year, month, day, hour or minute that contains `date`, whichever
  /// corresponds to `unit`.
  [[nodiscard]] Date truncate_to_unit(Date date) const;
};

/// Parses a duration such as "3 months", "1.5h" or "week". Throws a UsageError if it is invalid.
CalendarDuration parse_calendar_duration(std::string_view text);

/// Parses a duration and returns it in seconds. Throws a UsageError if it is invalid, or is given
/// in months or years, which have no fixed length.
double parse_duration_seconds(std::string_view text);

/// Converts the values of a CF time coordinate to dates.
class TimeAxis {
 public:
  /// Parses `units` such as "hours since 1900-01-01". An empty `calendar` means "standard". Returns
  /// nothing if either attribute is invalid.
  static std::optional<TimeAxis> parse_units(std::string_view units, std::string_view calendar);

  /// Returns the date of `value`, rounded to the second, or nothing for NaN or a huge fill value.
  [[nodiscard]] std::optional<Date> to_date(double value) const;

  /// Returns the value that denotes `date`, or nothing if the date is in another calendar.
  [[nodiscard]] std::optional<double> to_value(const Date& date) const;

 private:
  TimeAxis(std::int64_t step_months, double step_seconds, Date origin, Calendar calendar)
      : step_months_(step_months),
        step_seconds_(step_seconds),
        origin_(origin),
        calendar_(calendar) {}

  /// Returns the time that is `count` steps of `step_months_` after the origin.
  [[nodiscard]] Time add_month_steps(std::int64_t count) const;

  std::int64_t step_months_;  ///< The unit in months, or 0 if it has a fixed length.
  double step_seconds_;       ///< The unit in seconds. It is approximate for months.
  Date origin_;
  Calendar calendar_;
};

}  // namespace tessar
