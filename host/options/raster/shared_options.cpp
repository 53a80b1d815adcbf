#include "options/raster/shared_options.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <iterator>
#include <sstream>

#include "raster/expr/functions.hpp"

namespace tessar::options {
namespace {

calc::BlockShape parse_block_shape(std::string_view text) {
  using enum calc::BlockShape;
  return parse_choice<calc::BlockShape>(
      text, {{"rect", rect}, {"rows", rows}, {"columns", columns}}, "rect, rows or columns");
}

}  // namespace

ScalarValue parse_scalar(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const auto try_parse = [&](auto& value) {
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    return error == std::errc{} && end == text.end();
  };
  if (std::int64_t value = 0; try_parse(value)) return value;
  if (std::uint64_t value = 0; try_parse(value)) return value;
  if (double value = 0; try_parse(value)) return value;
  throw_expected("a number, such as -9999 or 0.5");
}

double parse_finite(std::string_view text) {
  const auto value = static_cast<double>(parse_scalar(text));
  if (!std::isfinite(value)) throw_expected("a finite number");
  return value;
}

double parse_scale(std::string_view text) {
  const double value = parse_finite(text);
  if (value == 0) throw_expected("a non-zero number");
  return value;
}

double parse_cell_size(std::string_view text) {
  const double size = parse_finite(text);
  if (size <= 0) throw_expected("a positive size");
  return size;
}

std::array<double, 4> parse_box(std::string_view text) {
  std::string spaced(text);
  std::ranges::replace(spaced, ',', ' ');
  std::istringstream stream(spaced);
  const std::vector<std::string> items{std::istream_iterator<std::string>(stream), {}};
  std::array<double, 4> box{};
  if (items.size() != box.size()) throw_expected("four numbers");
  std::ranges::transform(items, box.begin(), parse_finite);
  return box;
}

std::pair<std::string, std::string> split_assignment(std::string_view text) {
  const auto parts = split_pair(text, "=");
  if (!parts || !expr::is_name(std::string(parts->first))) return {"", std::string(text)};
  return {std::string(parts->first), std::string(parts->second)};
}

void add_format_option(OptionTable& table, calc::CalcOptions& options, const char* help) {
  table.add_option("format", ValueType::string, "DRIVER", assign_to(options.format), help,
                   "by the extension");
}

void add_block_layout_options(OptionTable& table, calc::BlockLayoutOptions& layout) {
  table.add_option("shape", ValueType::string, "rect|rows|columns",
                   assign_to(layout.shape, parse_block_shape),
                   "Blocks are squares, or strips of complete rows or columns", "rect");
  table.add_integer("size", layout.size, {1, max_cell_index},
                    "Block size in cells, without the halo", "1024");
  table.add_integer("halo", layout.halo, {0, max_cell_index / 4},
                    "Cells of overlap with each neighbouring block", "0");
}

void add_raster_job_options(OptionTable& table, calc::CalcOptions& options) {
  add_creation_option(table, options.creation_options, "Creation option, such as COMPRESS=DEFLATE");
  table.add_flag("stats", options.stats,
                 "Print each band's count, minimum, maximum, mean and deviation");
  table.add_job_options(options.common, "cell values", default_raster_range);
}

}  // namespace tessar::options
