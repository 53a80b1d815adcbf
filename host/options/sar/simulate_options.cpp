// The option table of the command `simulate`.
#include "options/sar/echo_options.hpp"
#include "options/sar/geometry_options.hpp"
#include "options/sar/radar_parsers.hpp"
#include "options/sar/sar_options.hpp"

namespace tessar::options {
namespace {

/// Parses a rate such as "0.03rad/s", and returns it in degrees per second.
double parse_rotation_rate(std::string_view text) {
  return parse_quantity(text, {{"deg/s", 1}, {"rad/s", degrees_per_radian}, {"rpm", 6}},
                        "a rate such as 2, 2deg/s or 0.03rad/s");
}

/// Parses an acceleration such as "0.2g", and returns it in metres per second squared.
double parse_acceleration(std::string_view text) {
  return parse_quantity(text, {{"m/s2", 1}, {"m/s^2", 1}, {"g", 9.80665}},
                        "an acceleration such as 2, 2m/s2 or 0.2g");
}

/// Parses a non-negative length such as "3mm", and returns it in metres.
double parse_length(std::string_view text) {
  constexpr std::string_view expected = "a non-negative length such as 0.5, 0.5m or 3mm";
  const double metres = parse_quantity(text, {{"m", 1}, {"cm", 1e-2}, {"mm", 1e-3}}, expected);
  if (metres < 0) throw_expected(expected);
  return metres;
}

/// Parses the phase error's standard deviation, and returns it in degrees. "random" gives 360.
double parse_phase_error(std::string_view text) {
  constexpr std::string_view expected = "random, or a standard deviation such as 30deg or 0.5rad";
  if (to_lower_case(text) == "random") return 360;
  const double degrees =
      parse_quantity(text, {{"deg", 1}, {"°", 1}, {"rad", degrees_per_radian}}, expected);
  if (degrees < 0) throw_expected(expected);
  return degrees;
}

}  // namespace

void add_simulate_options(OptionTable& table, sar::SimulateOptions& options) {
  using enum ValueType;
  table.command = "sar-cs-image simulate";
  table.summary = "Simulates the stepped-frequency echo of point scatterers, for any geometry.";
  table.examples = R"(Examples:
  sar-cs-image simulate -o aircraft.npy --snr 20 --preview aircraft.png
  sar-cs-image simulate --target points.csv --size 512x128 --carrier 10GHz -o echo.mat
  sar-cs-image simulate --velocity 80 --range-jitter 0.5 --phase-error random -o moving.npy
  sar-cs-image simulate --target points.csv --rail -0.5:0.5 --size 101x201 -o rail.npy)";
  table.section = "Scene and radar";
  sar::Waveform& waveform = options.waveform;
  table.add_path("target", "aircraft|ship|point|CSV", options.target,
                 "CSV columns: range_m, cross_range_m, amplitude, phase_deg;\nor x_m, y_m, z_m "
                 "instead of the first two",
                 "aircraft");
  table.add_option(
      "size", dimensions, "MxN",
      [&options](std::string_view text) {
        options.waveform.shape = parse_echo_size(text);
        options.collection.size = options.waveform.shape;
      },
      "Bursts and frequencies", "256x256");
  table.add_number("carrier", "HZ", waveform.carrier, parse_frequency, "Centre frequency", "35GHz");
  table.add_number("start-frequency", "HZ", options.start_frequency, parse_frequency,
                   "First frequency, instead of the centre frequency");
  table.get_option("carrier").excludes = {"start-frequency"};
  table.add_number("frequency-step", "HZ", waveform.frequency_step, parse_frequency_step,
                   "Frequency spacing", "2MHz");
  table.add_number("prf", "HZ", waveform.prf, parse_frequency, "Pulses per second", "20kHz");
  table.add_number("rotation-rate", "DEG/S", waveform.rotation_rate, parse_rotation_rate,
                   "Rotation of the target", "gives square pixels");
  sar::EchoOptions& collection = options.collection;
  table.add_number("angle-step", "DEGREES", collection.radar.angle_step, parse_angle,
                   "Rotation of a turntable between bursts, instead of a rate");
  table.get_option("angle-step").excludes = {"rotation-rate"};
  add_frequency_list_option(table, collection);
  table.get_option("frequencies").excludes.emplace_back("carrier");
  add_antenna_options(table, collection.antennas);
  add_index_base_option(table, collection);

  table.section = "Errors";
  sar::Motion& motion = options.motion;
  table.add_number("velocity", "M/S", motion.velocity, parse_speed,
                   "Radial velocity, away from the radar", "0");
  table.add_number("acceleration", "M/S2", motion.acceleration, parse_acceleration,
                   "Radial acceleration", "0");
  table.add_number("range-jitter", "METRES", motion.range_jitter, parse_length,
                   "Standard deviation of each burst's range error", "0");
  table.add_number("phase-error", "DEGREES|random", motion.phase_error, parse_phase_error,
                   "Standard deviation of each burst's phase error", "0");
  table.add_number("snr", "DB", options.snr_db, parse_decibels, "Add white noise", "none");
  table.add_number("seed", "N", options.seed, parse_seed, "Random seed for the errors", "0");

  table.section = "Output";
  table.add_path("output,o", "ECHO", options.output, ".npy, .mat or .tif");
  table.add_option("frequency-axis", string, "rows|columns",
                   assign_to(options.rows, parse_frequency_axis), "rows: each row is a frequency",
                   "rows for MAT, else columns");
  table.add_job_options(options.common, image_range_unit, default_image_range);
}

}  // namespace tessar::options
