// Parses grids, scan ranges and the other values of the geometric model.
#include "options/sar/geometry_options.hpp"

#include <cmath>
#include <limits>
#include <numbers>
#include <ranges>
#include <vector>

#include "io/tables/text_table.hpp"
#include "sar/model/echo.hpp"

namespace tessar::options {
namespace {

double parse_metres(std::string_view text, std::string_view expected) {
  return parse_quantity(text, {{"m", 1}, {"km", 1e3}, {"cm", 1e-2}, {"mm", 1e-3}}, expected);
}

double parse_degrees(std::string_view text, std::string_view expected) {
  return parse_quantity(text, {{"deg", 1}, {"°", 1}, {"rad", 180 / std::numbers::pi}}, expected);
}

using CoordinateParser = double (*)(std::string_view text, std::string_view expected);

/// Parses the coordinates of `text`, which are separated by colons.
std::vector<double> parse_coordinates(std::string_view text, CoordinateParser parse_coordinate,
                                      std::string_view expected) {
  std::vector<double> coordinates;
  for (const auto part : std::views::split(text, ':')) {
    coordinates.push_back(parse_coordinate(std::string_view(part), expected));
  }
  return coordinates;
}

/// Returns how many points lie `step` apart from `first` up to `last`, both included.
Index count_axis_points(double first, double last, double step, std::string_view expected) {
  const double interval_count = (last - first) / step;
  if (step == 0 || interval_count < 0) throw_expected(expected);
  if (interval_count >= sar::max_dimension) {
    throw_expected(fmt::format("at most {} points along an axis", sar::max_dimension));
  }
  // The tolerance keeps the last point if the step is a rounded decimal, such as 0.333333.
  return static_cast<Index>(interval_count + 1e-3) + 1;
}

/// Parses FIRST:LAST, or FIRST:LAST:STEP, which also gives the number of positions.
sar::ScanRange parse_scan_range(std::string_view text, CoordinateParser parse_coordinate,
                                std::string_view expected) {
  const std::vector<double> values = parse_coordinates(text, parse_coordinate, expected);
  if (values.size() == 2) return {values[0], values[1]};
  if (values.size() != 3) throw_expected(expected);
  const Index count = count_axis_points(values[0], values[1], values[2], expected);
  return {values[0], values[0] + static_cast<double>(count - 1) * values[2], count};
}

sar::ScanRange parse_rail(std::string_view text) {
  return parse_scan_range(text, parse_metres, "X0:X1 in metres, such as -0.5:0.5");
}

sar::ArcLayout parse_arc(std::string_view text) {
  constexpr std::string_view expected = "RADIUS,DEG0:DEG1, such as 0.2,0:180";
  const std::vector<std::string> items = parse_list(text);
  if (items.size() != 2 || parse_metres(items[0], expected) <= 0) throw_expected(expected);
  return {parse_metres(items[0], expected), parse_scan_range(items[1], parse_degrees, expected)};
}

sar::ScannerLayout parse_scanner(std::string_view text) {
  constexpr std::string_view expected = "X0:X1,Y0:Y1 in metres, such as 0:0.12,0:0.18";
  const std::vector<std::string> items = parse_list(text);
  if (items.size() != 2) throw_expected(expected);
  return {parse_scan_range(items[0], parse_metres, expected),
          parse_scan_range(items[1], parse_metres, expected)};
}

sar::ImageGrid parse_grid(std::string_view text) {
  constexpr std::string_view expected =
      "X0:X1:DX,Y0:Y1:DY[,Z or Z0:Z1:DZ] in metres and ascending, such as -1:1:0.01,2:4:0.01";
  const auto parse_axis = [&](std::string_view item) -> sar::GridAxis {
    const std::vector<double> values = parse_coordinates(item, parse_metres, expected);
    if (values.size() == 1) return {values[0]};
    if (values.size() != 3 || values[2] < 0) throw_expected(expected);
    return {values[0], values[2], count_axis_points(values[0], values[1], values[2], expected)};
  };
  const std::vector<std::string> items = parse_list(text);
  if (items.size() != 2 && items.size() != 3) throw_expected(expected);
  sar::ImageGrid grid{parse_axis(items[0]), parse_axis(items[1])};
  if (items.size() == 3) {
    grid.z = parse_axis(items[2]);
    grid.is_volume = items[2].contains(':');
  }
  return grid;
}

double parse_turntable_range(std::string_view text) {
  constexpr std::string_view expected = "inf, or the antenna's distance from the axis in metres";
  if (to_lower_case(text) == "inf") return std::numeric_limits<double>::infinity();
  const double range = parse_metres(text, expected);
  if (range <= 0) throw_expected(expected);
  return range;
}

double parse_elevation(std::string_view text) {
  constexpr std::string_view expected = "an angle between -90 and 90 degrees";
  const double degrees = parse_degrees(text, expected);
  if (std::abs(degrees) >= 90) throw_expected(expected);
  return degrees;
}

/// Returns a parser of a number above 0. `expected` must outlive it.
auto make_positive_parser(std::string_view expected) {
  return [expected](std::string_view text) {
    const double value = parse_quantity(text, {}, expected);
    if (value <= 0) throw_expected(expected);
    return value;
  };
}

/// Parses a delay such as "12.5ns", and returns it in seconds.
double parse_delay(std::string_view text) {
  constexpr std::string_view expected = "a delay of less than a second, such as 12.5ns or 1.25e-8";
  const double seconds = parse_quantity(
      text, {{"s", 1}, {"ms", 1e-3}, {"us", 1e-6}, {"µs", 1e-6}, {"ns", 1e-9}, {"ps", 1e-12}},
      expected);
  if (std::abs(seconds) >= 1) throw_expected(expected);
  return seconds;
}

/// Stores a distance, "origin" or the name of an array.
void set_reference_range(sar::AntennaOptions& antennas, std::string_view text) {
  constexpr std::string_view expected = "a distance in metres, origin, or a file";
  if (text.empty()) throw_expected(expected);
  if (io::parse_real(text.substr(0, text.find_last_not_of("kcm ") + 1))) {
    antennas.reference_range_m = parse_metres(text, expected);
  } else {
    antennas.reference_range = text;
  }
}

double parse_accuracy(std::string_view text) {
  const std::string expected =
      fmt::format("from {} to {} dB", sar::min_accuracy_db, sar::max_accuracy_db);
  const double decibels = std::abs(parse_quantity(text, {{"db", 1}}, expected));
  if (decibels < sar::min_accuracy_db || decibels > sar::max_accuracy_db) throw_expected(expected);
  return decibels;
}

sar::ProjectionAlgorithm parse_algorithm(std::string_view text) {
  using enum sar::ProjectionAlgorithm;
  return parse_choice<sar::ProjectionAlgorithm>(
      text, {{"auto", automatic}, {"direct", direct}, {"fast", fast}}, "auto, direct or fast");
}

}  // namespace

void add_antenna_options(OptionTable& table, sar::AntennaOptions& antennas) {
  using enum ValueType;
  table.section = "Geometry (in metres; a layout or a grid selects back-projection)";
  table
      .add_option("positions", matrix, "FILE", assign_to(antennas.positions),
                  "The antenna's x, y, z for each pulse")
      .excludes = {"rail", "arc", "scanner", "turntable"};
  table.add_option("receiver-positions", matrix, "FILE", assign_to(antennas.receiver_positions),
                   "The x, y, z of a separate receiver");
  table.add_option("pairs", matrix, "FILE", assign_to(antennas.pairs),
                   "Each pulse's transmitter and receiver, as indices of positions");
  table
      .add_option("rail", interval, "X0:X1", assign_to(antennas.rail, parse_rail),
                  "Even positions along x")
      .excludes = {"arc", "scanner", "turntable"};
  table
      .add_option("arc", list, "RADIUS,DEG0:DEG1", assign_to(antennas.arc, parse_arc),
                  "Even positions on a circle, anticlockwise from +x")
      .excludes = {"scanner", "turntable"};
  table
      .add_option("scanner", list, "X0:X1,Y0:Y1", assign_to(antennas.scanner, parse_scanner),
                  "A planar scan at z = 0, stored as [y, x] or [y, x, frequency]")
      .excludes = {"turntable"};
  table.add_number("turntable", "RANGE|inf", antennas.turntable_range_m, parse_turntable_range,
                   "A target that rotates by the angle step, at this distance");
  table.add_number("elevation", "DEGREES", antennas.elevation_deg, parse_elevation,
                   "The antenna's angle above the turntable", "0");
  table.add_option(
      "reference-range", matrix, "METRES|origin|FILE",
      [&antennas](std::string_view text) { set_reference_range(antennas, text); },
      "The range at which the phase is zero", "origin for Gotcha and turntables, else 0");
  table.add_number("permittivity", "E", antennas.permittivity,
                   make_positive_parser("a positive relative permittivity"),
                   "Relative permittivity of the medium", "1");
  table.add_number("delay", "SECONDS", antennas.delay_s, parse_delay,
                   "Round-trip delay of cables and electronics", "0");
}

void add_grid_options(OptionTable& table, std::optional<sar::ImageGrid>& grid,
                      sar::ProjectionOptions& projection) {
  table.add_option("grid", ValueType::list, "X0:X1:DX,Y0:Y1:DY[,Z]", assign_to(grid, parse_grid),
                   "Pixel centres; Z0:Z1:DZ gives a volume", "the unambiguous scene");
  table.add_number("accuracy", "DB", projection.accuracy_db, parse_accuracy,
                   "Error of the projection below the image, from 40 to 80", "60");
  table.add_option("algorithm", ValueType::string, "auto|direct|fast",
                   assign_to(projection.algorithm, parse_algorithm),
                   "fast is factorized back-projection", "the faster");
}

void add_map_options(OptionTable& table, sar::MapOptions& map) {
  table
      .add_option("target-crs", ValueType::string, "CRS", assign_to(map.crs), "The map's CRS",
                  "the scene's UTM zone")
      .excludes = {"grid"};
  table.add_number("resolution", "SIZE", map.resolution,
                   make_positive_parser("a positive pixel size"),
                   "Pixel size, in the units of the CRS", "resolves the image");
  table.get_option("resolution").excludes = {"grid"};
  table.add_path("dem", "FILE", map.dem, "Put the pixels on this terrain");
  table.add_number(
      "geoid-offset", "METRES", map.geoid_offset_m,
      [](std::string_view text) { return parse_metres(text, "a height in metres"); },
      "Height of the DEM's datum above the ellipsoid", "from its CRS, or 0");
}

}  // namespace tessar::options
