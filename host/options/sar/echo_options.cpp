// Parses the options that locate an echo and describe its sampling and axes.
#include "options/sar/echo_options.hpp"

#include <cmath>

#include "options/sar/radar_parsers.hpp"

namespace tessar::options {
namespace {

/// Parses a non-zero chirp slope such as "39MHz/us", and returns it in Hz per second.
double parse_chirp_slope(std::string_view text) {
  constexpr std::string_view expected = "a slope such as 39.058MHz/us, or at least 1e6 in Hz/s";
  // clang-format off
  const double slope = parse_quantity(text, {{"hz/s", 1}, {"mhz/s", 1e6}, {"ghz/s", 1e9}, {"thz/s", 1e12},
      {"mhz/ms", 1e9}, {"ghz/ms", 1e12}, {"khz/us", 1e9}, {"mhz/us", 1e12}, {"mhz/µs", 1e12}, {"ghz/us", 1e15}},
      expected);
  // clang-format on
  if (std::abs(slope) < 1e6) throw_expected(expected);
  return slope;
}

/// Parses TYPE:SAMPLES, the encoding of a raw file and the number of samples in each pulse.
sar::RawLayout parse_raw_layout(std::string_view text) {
  using enum sar::RawLayout::Type;
  constexpr std::string_view expected =
      "TYPE:SAMPLES, where TYPE is int16, float32, dca1000, int16-real or float32-real";
  const auto parts = split_pair(text, ":");
  if (!parts) throw_expected(expected);
  auto layout = parse_choice<sar::RawLayout>(parts->first,
                                             {{"int16", {int16}},
                                              {"float32", {float32}},
                                              {"dca1000", {dca1000}},
                                              {"int16-real", {int16, true}},
                                              {"float32-real", {float32, true}}},
                                             expected);
  layout.sample_count = parse_axis_length(parts->second);
  if (layout.type == dca1000 && layout.sample_count % 2 != 0) {
    throw_expected("an even number of samples, because a DCA1000 stores them in pairs");
  }
  return layout;
}

sar::BurstRange parse_burst_range(std::string_view text) {
  const auto limits = split_pair(text, ":");
  if (!limits) throw_expected("FIRST:END, such as 0:128");
  sar::BurstRange range;
  if (!limits->first.empty()) range.first = parse_integer(limits->first, 0, sar::max_dimension);
  if (!limits->second.empty()) range.end = parse_integer(limits->second, 0, sar::max_dimension);
  return range;
}

}  // namespace

void add_index_base_option(OptionTable& table, sar::EchoOptions& echo) {
  table.add_number("index-base", "0|1", echo.index_base, make_integer_parser(0, 1),
                   "First index in the index files; needed unless they show it");
}

void add_frequency_list_option(OptionTable& table, sar::EchoOptions& echo) {
  table
      .add_option("frequencies", ValueType::matrix, "FILE", assign_to(echo.frequencies),
                  "The frequency of each sample in Hz, even or not")
      .excludes = {"start-frequency", "frequency-step"};
}

void add_axis_options(OptionTable& table, sar::EchoOptions& echo) {
  table.section = "Axes";
  table.add_number("start-frequency", "HZ", echo.radar.start_frequency, parse_frequency,
                   "First frequency, such as 9.5GHz");
  table.add_number("frequency-step", "HZ", echo.radar.frequency_step, parse_frequency_step,
                   "Frequency spacing; gives range in metres");
  add_frequency_list_option(table, echo);
  table.add_number("angle-step", "DEGREES", echo.radar.angle_step, parse_angle,
                   "Rotation per burst; gives cross-range in metres");
}

void add_echo_options(OptionTable& table, sar::EchoOptions& echo) {
  using enum ValueType;
  table.operands = {{"ECHO",
                     "NPY, NPZ, MAT, HDF5, CSV, Touchstone, CPHD or a raster; several are joined",
                     true, true}};
  table.bind_operands = [&](std::span<const std::string> files) { echo.files.assign_range(files); };
  table.section = "Input";
  table.add_option("variable", string, "PATH", assign_to(echo.variable),
                   "Variable to read, such as data.fp, S21, I,Q or cube(:,:,1)",
                   "the only complex matrix");
  table.add_option("frequency-axis", string, "rows|columns",
                   assign_to(echo.rows, parse_frequency_axis), "rows: each row is a frequency",
                   "rows for MAT, else columns");
  table.add_flag("range-compressed", echo.range_compressed,
                 "The frequency axis already contains range profiles");
  table.add_flag("conjugate", echo.conjugate, "The file uses the opposite phase convention");
  table.add_option("bursts", interval, "A:B", assign_to(echo.bursts, parse_burst_range),
                   "Use bursts A up to but not including B, counted from 0");
  table
      .add_option("raw", interval, "TYPE:SAMPLES", assign_to(echo.raw, parse_raw_layout),
                  "A file without a header: int16, float32 or dca1000 I/Q, int16-real\n"
                  "or float32-real, with this many samples in a pulse")
      .excludes = {"variable", "frequency-axis"};
  table.add_option("background", matrix, "FILE|mean", assign_to(echo.background),
                   "Subtract the echo of an empty scene, or the mean over bursts");

  table.section = "Sampling (NaNs, and rows or columns of zeros, are gaps)";
  table.add_option("burst-index", matrix, "FILE", assign_to(echo.burst_index),
                   "Indices of the bursts that the file contains");
  table.add_option("frequency-index", matrix, "FILE", assign_to(echo.frequency_index),
                   "Indices of the frequencies that the file contains");
  table.add_option("size", dimensions, "MxN", assign_to(echo.size, parse_echo_size),
                   "Bursts and frequencies of the complete echo");
  add_index_base_option(table, echo);
  table.add_option("azimuth-matrix", matrix, "FILE", assign_to(echo.azimuth_matrix),
                   "Dense measurement matrix that mixed the bursts");
  table.add_option("range-matrix", matrix, "FILE", assign_to(echo.range_matrix),
                   "Dense measurement matrix that mixed the frequencies");

  add_axis_options(table, echo);
  table.get_option("frequencies").excludes.emplace_back("frequency-index");
  table.add_number("prf", "HZ", echo.radar.prf, parse_frequency,
                   "Pulses per second; gives Doppler in Hz");
  table.add_number("fmcw-slope", "HZ/S", echo.fmcw_slope, parse_chirp_slope,
                   "The samples are FMCW beat signals of this slope, such as 39MHz/us");
  table.get_option("fmcw-slope").excludes = {"frequency-step", "frequencies", "range-compressed"};
  table.add_number("sample-rate", "HZ", echo.sample_rate, parse_frequency,
                   "Sample rate of the beat signals");
}

}  // namespace tessar::options
