// Parses the frequencies, angles, sizes and method names of the radar commands.
#include "options/sar/radar_parsers.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>

namespace tessar::options {

std::uint64_t parse_seed(std::string_view text) {
  std::uint64_t seed = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), seed);
  if (error != std::errc{} || end != text.end()) throw_expected("a non-negative integer");
  return seed;
}

double parse_decibels(std::string_view text) {
  return parse_quantity(text, {{"db", 1}}, "a number of dB");
}

double parse_frequency_step(std::string_view text) {
  constexpr std::string_view expected = "a frequency such as 6e9, 6GHz or 1.5MHz";
  const double hertz = parse_quantity(
      text, {{"hz", 1}, {"khz", 1e3}, {"mhz", 1e6}, {"ghz", 1e9}, {"thz", 1e12}}, expected);
  if (hertz == 0) throw_expected(expected);
  return hertz;
}

double parse_frequency(std::string_view text) {
  const double hertz = parse_frequency_step(text);
  if (hertz < 0) throw_expected("a positive frequency");
  return hertz;
}

double parse_angle(std::string_view text) {
  constexpr std::string_view expected = "a non-zero angle such as 0.01, 0.01deg or 0.2mrad";
  const double degrees = parse_quantity(
      text, {{"deg", 1}, {"°", 1}, {"rad", degrees_per_radian}, {"mrad", degrees_per_radian / 1e3}},
      expected);
  if (degrees == 0) throw_expected(expected);
  return degrees;
}

double parse_speed(std::string_view text) {
  const double speed = parse_quantity(text, {{"m/s", 1}, {"km/h", 1 / 3.6}, {"kn", 1852.0 / 3600}},
                                      "a speed such as 120, -35.5m/s or 800km/h");
  if (std::abs(speed) > 1e5) throw_expected("a speed of at most 100000 m/s");
  return speed;
}

Shape parse_echo_size(std::string_view text) {
  const auto dimensions = split_pair(text, "xX");
  if (!dimensions) throw_expected("BURSTSxFREQUENCIES, such as 1024x512");
  return {parse_axis_length(dimensions->first), parse_axis_length(dimensions->second)};
}

sar::AtomCounts parse_atom_counts(std::string_view text) {
  const auto [azimuth, range] = split_pair(text, "xX").value_or(TextPair{text, text});
  const auto parse_count = make_integer_parser(1, std::numeric_limits<int>::max());
  return {parse_count(azimuth), parse_count(range)};
}

sar::RowAxis parse_frequency_axis(std::string_view text) {
  return parse_choice<sar::RowAxis>(
      text, {{"rows", sar::RowAxis::frequencies}, {"columns", sar::RowAxis::bursts}},
      "rows or columns");
}

std::vector<std::string_view> get_method_names() {
  std::vector<std::string_view> names;
  for (const auto* method : sar::get_imaging_methods()) names.emplace_back(method->name);
  return names;
}

std::string format_method_choices() {
  const std::vector<std::string_view> names = get_method_names();
  return fmt::format("{} or {}", fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

std::string parse_method(std::string_view text) {
  std::string name = to_lower_case(text);
  if (!std::ranges::contains(get_method_names(), name)) throw_expected(format_method_choices());
  return name;
}

}  // namespace tessar::options
