// The option table of `raster-calc view`.
#include <algorithm>

#include "options/raster/input_options.hpp"
#include "options/raster/raster_options.hpp"
#include "options/raster/shared_options.hpp"

namespace tessar::options {
namespace {

/// Parses "osm" or a tile URL, and returns the URL template.
std::string parse_base_map(std::string_view text) {
  if (to_lower_case(text) == "osm") return "https://tile.openstreetmap.org/{z}/{x}/{y}.png";
  const bool is_http = text.starts_with("https://") || text.starts_with("http://");
  // The URL becomes part of the page's Content-Security-Policy header.
  const bool has_delimiter =
      std::ranges::any_of(text, [](char c) { return c <= ' ' || c == ';' || c == '\''; });
  if (!is_http || has_delimiter || !text.contains("{z}")) {
    throw_expected("osm, or a URL such as https://HOST/{z}/{x}/{y}.png");
  }
  return std::string(text);
}

}  // namespace

void add_view_options(OptionTable& table, view::ViewOptions& options) {
  using enum ValueType;
  table.command = "raster-calc view";
  table.summary =
      "Serves a web map of expressions on this machine until Ctrl-C. Open the URL that it prints.";
  table.examples = R"(Examples:
  raster-calc view nir=B5.tif red=B4.tif wells=wells.db
  raster-calc view '(nir - red) / (nir + red)' 'nir=scenes.db:*_B08*' 'red=scenes.db:*_B04*' --base-map osm
  raster-calc view level=levels.tif --ports ports.csv --levels levels.csv --curves curves.csv)";
  table.operands = {{"INPUT",
                     "NAME=FILE as for the calculator, optionally after an initial expression.\n"
                     "Catalogues can also be searched by polygon",
                     false, true}};
  table.bind_operands = [&](std::span<const std::string> operands) {
    if (operands.empty()) {
      if (!options.ports.empty()) return;
      throw UsageError("give the inputs as NAME=FILE; see raster-calc view {}",
                       option_reference("help"));
    }
    const std::string& first = operands[0];
    if (operands.size() == 1 && !first.contains('=')) {
      return bind_inputs(std::array{"a=" + first}, options.calc);
    }
    if (split_assignment(first).first.empty() || first.find_first_of(";\n") != std::string::npos) {
      options.calc.expressions = {first};
      operands = operands.subspan(1);
    }
    bind_inputs(operands, options.calc);
  };
  add_input_options(table, options.calc);
  table.section = "Map";
  table.add_path("ports", "FILE", options.ports,
                 "Table of the ports' name, longitude and latitude");
  table.add_path("levels", "TABLE", options.levels, "The ports' levels, from raster-calc tide");
  table.add_path("curves", "TABLE", options.curves, "The ports' curves, from raster-calc tide");
  table.add_option("base-map", string, "osm|URL", assign_to(options.base_map, parse_base_map),
                   "Background tiles; their server learns the area you view", "none");
  table.add_integer("port", options.port, {0, 65535}, "TCP port", "any free port");
  table.add_number("timeout", "SPAN", options.timeout_seconds, parse_duration_seconds,
                   "Time limit for each request except downloads", "60s");
  table.add_resource_options(options.calc.common);
}

}  // namespace tessar::options
