// The value parsers that several radar commands share. Each throws a UsageError for invalid text.
#pragma once

#include <cstdint>
#include <numbers>
#include <string>
#include <string_view>
#include <vector>

#include "options/common/value_parsers.hpp"
#include "sar/commands/commands.hpp"

namespace tessar::options {

inline constexpr double degrees_per_radian = 180 / std::numbers::pi;

/// The unit and the default of the option `range`.
inline constexpr const char* image_range_unit = "dB from the peak";
inline constexpr const char* default_image_range = "-50:0";

/// Parses a number of bursts or frequencies.
inline constexpr auto parse_axis_length = make_integer_parser(1, sar::max_dimension);

/// Parses a random seed, which is a non-negative 64-bit integer.
std::uint64_t parse_seed(std::string_view text);

/// Parses a level such as "20dB", and returns it in dB.
double parse_decibels(std::string_view text);

/// Parses a non-zero frequency such as "1.5MHz", and returns it in Hz.
double parse_frequency_step(std::string_view text);

/// Parses a positive frequency such as "6GHz", and returns it in Hz.
double parse_frequency(std::string_view text);

/// Parses a non-zero angle such as "0.2mrad", and returns it in degrees.
double parse_angle(std::string_view text);

/// Parses a speed such as "800km/h", and returns it in metres per second.
double parse_speed(std::string_view text);

/// Parses BURSTSxFREQUENCIES.
Shape parse_echo_size(std::string_view text);

/// Parses OMP's atoms per line: AZIMUTHxRANGE, or one count for both axes.
sar::AtomCounts parse_atom_counts(std::string_view text);

/// Parses the file's frequency axis, "rows" or "columns", and returns what its rows represent.
sar::RowAxis parse_frequency_axis(std::string_view text);

/// Returns the names that the option `method` accepts.
std::vector<std::string_view> get_method_names();

/// Returns "auto, joint, points, omp or fft".
std::string format_method_choices();

/// Parses one of `get_method_names` in any letter case, and returns it in lower case.
std::string parse_method(std::string_view text);

}  // namespace tessar::options
