#include "options/raster/input_options.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <regex>

#include "io/gdal/resample.hpp"
#include "options/catalogue/query_options.hpp"
#include "options/raster/raster_options.hpp"
#include "options/raster/shared_options.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::options {
namespace {

std::string parse_resampling(std::string_view text) {
  std::string method = to_lower_case(text);
  geo::check_resampling(method);
  return method;
}

/// Parses NAME:KEY=VALUE,... into the input NAME.
void parse_input_settings(std::string_view text, calc::CalcOptions& options) {
  const auto parts = split_pair(text, ":");
  if (!parts || !expr::is_name(std::string(parts->first))) {
    throw_expected("NAME:KEY=VALUE,..., such as red:nodata=0,scale=0.0001");
  }
  calc::InputOptions& input = find_or_add_input(options, std::string(parts->first));
  // A CRS may contain commas, so only a comma before KEY= separates settings.
  static const std::regex separator(R"(, *(?=[A-Za-z_]+ *=))");
  const std::string settings(parts->second);
  for (std::sregex_token_iterator item(settings.begin(), settings.end(), separator, -1), end;
       item != end; ++item) {
    const std::string setting = *item;
    const std::string key = to_lower_case(setting.substr(0, setting.find('=')));
    const std::string value = setting.substr(std::min(key.size() + 1, setting.size()));
    if (key == "nodata") {
      input.overrides.nodata =
          to_lower_case(value) == "none" ? expr::not_a_number : parse_scalar(value);
    } else if (key == "scale") {
      input.overrides.scale = parse_scale(value);
    } else if (key == "offset") {
      input.overrides.offset = parse_finite(value);
    } else if (key == "crs" && !value.empty()) {
      input.overrides.crs = value;
    } else if (key == "unit") {
      input.overrides.unit = value;
    } else if (key == "alpha" && to_lower_case(value) == "none") {
      input.overrides.alpha_is_data = true;
    } else if (key == "resample") {
      input.resample = parse_resampling(value);
    } else {
      throw_expected(
          "nodata=, scale=, offset=, unit=, crs= or resample=, each with its value, or alpha=none");
    }
  }
}

/// Parses the precision. Returns true for "double" and false for "auto".
bool parse_precision(std::string_view text) {
  return parse_choice<bool>(text, {{"double", true}, {"float64", true}, {"auto", false}},
                            "auto or double");
}

calc::ExtentMode parse_extent(std::string_view text) {
  using enum calc::ExtentMode;
  if (to_lower_case(text) == "intersection") return intersect;
  return parse_choice<calc::ExtentMode>(
      text, {{"intersect", intersect}, {"union", unite}, {"fail", same}, {"ignore", ignore}},
      "intersect, union, fail or ignore");
}

/// Parses DX[,DY] as the width and the height of a cell.
Point parse_resolution(std::string_view text) {
  const std::vector<std::string> sizes = parse_list(text);
  if (sizes.empty() || sizes.size() > 2) throw_expected("one cell size, or two as DX,DY");
  return {parse_cell_size(sizes.front()), parse_cell_size(sizes.back())};
}

/// Parses COLUMN ROW WIDTH HEIGHT as a rectangle of cells.
Window parse_window(std::string_view text) {
  const auto [column, row, width, height] = parse_box(text);
  const auto to_index = [](double value, Index min) {
    return parse_integer(fmt::to_string(value), min, max_cell_index);
  };
  return {to_index(row, 0), to_index(column, 0), {to_index(height, 1), to_index(width, 1)}};
}

}  // namespace

calc::InputOptions& find_or_add_input(calc::CalcOptions& options, const std::string& name) {
  const auto input = std::ranges::find(options.inputs, name, &calc::InputOptions::name);
  return input != options.inputs.end() ? *input : options.inputs.emplace_back(name);
}

void bind_inputs(std::span<const std::string> operands, calc::CalcOptions& options) {
  std::string input_name;
  for (const std::string& operand : operands) {
    const auto [name, path] = split_assignment(operand);
    if (!name.empty()) input_name = name;
    // The command line prefixes a space to an unknown argument that starts with a dash.
    if (input_name.empty() || path.empty() || path.starts_with(" -")) {
      throw UsageError(
          "'{}' is neither an option nor NAME=FILE; an expression with spaces needs quotes",
          operand);
    }
    find_or_add_input(options, input_name).paths.push_back(path);
  }
}

void add_input_options(OptionTable& table, calc::CalcOptions& options) {
  using enum ValueType;
  table.section = "Expression";
  table.add_option("precision", string, "auto|double",
                   assign_to(options.force_float64, parse_precision),
                   "double computes all floating-point operations in float64", "auto");
  table.section = "Inputs";
  table.add_option(
      "input", input_settings, "NAME:KEY=VALUE,...",
      [&](std::string_view text) { parse_input_settings(text, options); },
      "Override nodata, scale, offset, unit or crs, or set resample or alpha=none");
  table.add_option("times", assignments, "[NAME=]DATES", append_assignment_to(options.times),
                   "Layer dates: a file, a list, 2024-01-01/1day, or none");
  table.add_option("extent", string, "intersect|union", assign_to(options.extent, parse_extent),
                   "Align grids that are offset by an integer number of cells");
  table.add_option("like", string, "NAME|FILE", assign_to(options.like),
                   "Warp the inputs onto the grid of this input or file");
  geo::TargetGridOptions& target = options.target_grid;
  table.add_option("target-crs", string, "CRS", assign_to(target.crs),
                   "Warp the inputs into this CRS, such as EPSG:4326");
  table.add_option("resolution", list, "DX[,DY]", assign_to(target.resolution, parse_resolution),
                   "Cell size of the output, in the unit of its CRS");
  table.add_option("bounds", box, "WEST SOUTH EAST NORTH", assign_to(target.bounds, parse_box),
                   "Extent of the output, in its CRS");
  table.add_option("resample", string, "METHOD", assign_to(options.resample, parse_resampling),
                   "bilinear, cubic, average, mode...", "nearest");
  table.add_option("window", box, "COL ROW WIDTH HEIGHT", assign_to(options.window, parse_window),
                   "Compute only these cells, counted from 0");
  table.add_option("projwin", box, "LEFT TOP RIGHT BOTTOM", assign_to(options.projwin, parse_box),
                   "Compute only this box, in the grid's CRS");
  table.get_option("window").excludes = {"projwin"};
  table.add_path("clip", "POLYGON_FILE", options.clip,
                 "Compute only the cells whose centres are in these polygons");
  add_period_options(table, options.time_range);
}

void add_expression_options(OptionTable& table, calc::CalcOptions& options) {
  table.operands = {{"EXPRESSION",
                     "Then NAME=FILE for each input: a raster, FILE:VARIABLE, a quoted pattern,\n"
                     "a CSV list of files, blocks, CATALOGUE[:PATTERN],\n"
                     "STAC items as FILE:ASSET, or vectors as FILE[:FIELD]",
                     false, true}};
  table.bind_operands = [&](std::span<const std::string> operands) {
    if (options.expressions.empty() && options.script_file.empty()) {
      if (operands.empty()) {
        throw UsageError("give an expression, then its inputs as NAME=FILE; see {} {}",
                         table.command, option_reference("help"));
      }
      options.expressions = {operands[0]};
      operands = operands.subspan(1);
    }
    bind_inputs(operands, options);
    // Hash the expressions and inputs too, because a front end may have set them directly.
    table.add_to_hash(options.expressions);
    for (const calc::InputOptions& input : options.inputs) {
      table.add_to_hash(std::array{fmt::format("{} {}", input.name, input.bands)});
      table.add_to_hash(input.paths);
    }
  };
  table.section = "Expression";
  table.add_path("file,f", "SCRIPT", options.script_file, "Read the expression from a file");
  add_input_options(table, options);
}

}  // namespace tessar::options
