// The value parsers and output options that several raster commands share.
#pragma once

#include <array>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "options/common/option_table.hpp"
#include "raster/commands/options.hpp"

namespace tessar::options {

inline constexpr int max_cell_index = std::numeric_limits<int>::max();
inline constexpr const char* default_raster_range = "the central 96% of the values";

/// Parses a number, without rounding integers of up to 64 bits.
ScalarValue parse_scalar(std::string_view text);

/// Parses a number that is neither infinite nor NaN.
double parse_finite(std::string_view text);

/// Parses a scale factor, which must be finite and not zero.
double parse_scale(std::string_view text);

/// Parses a cell size, which must be finite and positive.
double parse_cell_size(std::string_view text);

/// Parses four numbers that are separated by commas or spaces.
std::array<double, 4> parse_box(std::string_view text);

/// Splits [NAME=]VALUE. The name is empty unless an identifier precedes the first equals sign.
std::pair<std::string, std::string> split_assignment(std::string_view text);

/// Returns a setter that appends [NAME=]VALUE to `target` as a struct of the two strings.
template <class Assignment>
Setter append_assignment_to(std::vector<Assignment>& target) {
  return [&target](std::string_view text) {
    const auto [name, value] = split_assignment(text);
    if (value.empty()) throw_expected("a value");
    target.push_back({name, value});
  };
}

/// Adds the option `format`, with the description `help`.
void add_format_option(OptionTable& table, calc::CalcOptions& options, const char* help);

/// Adds the options `shape`, `size` and `halo` for the blocks of an output block directory.
void add_block_layout_options(OptionTable& table, calc::BlockLayoutOptions& layout);

/// Adds the options `co` and `stats` and those of every job, for a command that writes rasters.
void add_raster_job_options(OptionTable& table, calc::CalcOptions& options);

}  // namespace tessar::options
