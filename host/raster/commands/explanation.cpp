#include "raster/commands/explanation.hpp"

#include <fmt/ranges.h>

#include <ranges>

#include "core/parallel.hpp"

namespace tessar::calc {
namespace {

using runtime::Json;

/// Returns the NoData value as text, or null if the band has none that its type can hold.
Json describe_nodata(const Band& band) {
  return band.nodata && try_convert_value(band.format.type, *band.nodata)
             ? Json(format_cell_value(band.format.type, *band.nodata))
             : Json();
}

/// Returns an input layer's file, time, cell type, NoData value, mask flag and scaling as JSON.
Json describe_layer(const expr::InputLayer& layer) {
  return {{"file", layer.label},
          {"time", layer.date ? Json(layer.date->format_iso()) : Json()},
          {"type", layer.band.format.get_name()},
          {"nodata", describe_nodata(layer.band)},
          {"mask", layer.mask_plane.has_value()},
          {"scale", layer.band.scale},
          {"offset", layer.band.offset}};
}

/// Formats a JSON value for the terminal, without quotes around a string.
std::string to_text(const Json& json) {
  return json.is_string() ? replace_control_characters(json.get<std::string>()) : json.dump();
}

/// Formats a band's JSON description as text, such as "Int16, NoData -1, with a mask".
std::string format_cell_type(const Json& band) {
  std::string text = to_text(band["type"]);
  text += band["nodata"].is_null() ? ", no NoData value" : ", NoData " + to_text(band["nodata"]);
  if (band["mask"] == true) text += ", with a mask";
  if (band["scale"] != 1 || band["offset"] != 0) {
    text += fmt::format(", scale {}, offset {}", to_text(band["scale"]), to_text(band["offset"]));
  }
  return text;
}

}  // namespace

Json describe_plan(raster::Calculation& calculation, std::span<const RasterOutput> results,
                   const raster::Pass& pass) {
  const expr::Environment& environment = calculation.get_compiler().get_environment();
  const Grid& grid = results[0].layout.grid;
  Json json{{"grid",
             {{"columns", grid.shape.columns},
              {"rows", grid.shape.rows},
              {"transform", grid.transform ? Json(grid.transform->coefficients) : Json()},
              {"crs", grid.crs ? Json(grid.crs->get_name()) : Json()},
              {"control_points", grid.control_points.size()}}},
            {"inputs", Json::object()},
            {"pairs", calculation.get_compiler().get_layer_pairs()},
            {"outputs", Json::array()}};
  for (const auto& [name, input] : environment.inputs) {
    for (const expr::InputLayer& layer : input.layers) {
      if (layer.band.role == Band::Role::alpha) continue;
      json["inputs"][name].push_back(describe_layer(layer));
    }
  }
  for (const RasterOutput& result : results) {
    const Band& band = result.layout.bands[0];
    json["outputs"].push_back(
        {{"file", result.get_title()},
         {"format", result.format.driver},
         {"bands", result.layout.bands.size()},
         {"type", result.layout.is_float16 ? "Float16" : band.format.get_name()},
         {"nodata", describe_nodata(band)},
         {"mask", result.layout.mask_count > 0},
         {"scale", band.scale},
         {"offset", band.offset}});
  }
  const raster::Tiling& tiling = pass.tiling;
  Shape halo;
  for (const Plane& plane : pass.plan.get_inputs()) {
    halo = {std::max(halo.rows, plane.geometry.halo.rows),
            std::max(halo.columns, plane.geometry.halo.columns)};
  }
  json["plan"] = {{"steps", pass.plan.count_instructions()},
                  {"stages", pass.plan.stages.size()},
                  {"margin_columns", halo.columns},
                  {"margin_rows", halo.rows},
                  {"whole_raster_statistics", calculation.get_compiler().get_statistics().size()},
                  {"derived_layers", calculation.get_global_layer_count()},
                  {"tiles", tiling.get_shard_count()},
                  {"tile_columns", tiling.shard.columns},
                  {"tile_rows", tiling.shard.rows},
                  {"buffer_bytes", tiling.bytes}};
  return json;
}

std::string format_explanation(const CalcJob& calc, std::span<const RasterOutput> results,
                               const raster::Pass& pass) {
  const Json description = describe_plan(calc.calculation, results, pass);
  std::string text;
  const auto add_line = [&]<class... Values>(const char* heading,
                                             fmt::format_string<Values...> format,
                                             Values&&... values) {
    text += fmt::format("{:<8}{}\n", heading, fmt::format(format, std::forward<Values>(values)...));
  };
  const Json& grid = description["grid"];
  const Json& transform = grid["transform"];
  const std::string cell_size = transform.is_null()
                                    ? ""
                                    : fmt::format(" of {:.9g} x {:.9g}", transform[1].get<double>(),
                                                  transform[5].get<double>());
  add_line("grid", "{} x {} cells{}, {}", to_text(grid["columns"]), to_text(grid["rows"]),
           cell_size, grid["crs"].is_null() ? "no CRS" : to_text(grid["crs"]));
  for (const auto& [name, layers] : description["inputs"].items()) {
    const std::string files = to_text(layers.front()["file"]) +
                              (layers.size() > 1 ? " to " + to_text(layers.back()["file"]) : "");
    add_line("input", "{}: {}, {}: {}", name, format_count(layers.size(), "layer"),
             format_cell_type(layers[0]), files);
  }
  for (const Json& pair : description["pairs"]) {
    add_line("pair", "{}", fmt::join(pair | std::views::transform(to_text), " with "));
  }
  for (const Json& output : description["outputs"]) {
    const std::string driver = to_text(output["format"]);
    add_line("output", "{}: {}, {}{}", to_text(output["file"]),
             format_count(output["bands"], "band"), format_cell_type(output),
             driver.empty() ? "" : ", " + driver);
  }
  const Json& plan = description["plan"];
  const unsigned statistics = plan["whole_raster_statistics"];
  add_line("steps", "{} in each cell, in one pass{}", to_text(plan["steps"]),
           statistics == 0
               ? ""
               : " after those for " + format_count(statistics, "whole-raster statistic"));
  if (plan["derived_layers"] != 0) {
    add_line("before", "passes for {} of zones, water or tides",
             format_count(plan["derived_layers"], "layer"));
  }
  add_line("tiles", "{} of {} x {} cells", pass.tiling.get_shard_count(), pass.tiling.shard.columns,
           pass.tiling.shard.rows);
  if (plan["margin_columns"] != 0 || plan["margin_rows"] != 0) {
    add_line("halo", "{} x {} cells round each tile, for {}", to_text(plan["margin_columns"]),
             to_text(plan["margin_rows"]), format_count(plan["stages"], "stage"));
  }
  add_line("memory", "{} of buffers", format_bytes(plan["buffer_bytes"]));
  const Device& device = calc.calculation.get_devices().get_active_device();
  const bool may_use_gpu =
      calc.calculation.choose_device(pass).use_gpu && device.get_name() == "cpu";
  add_line("device", "{}{} ({}), {}", may_use_gpu ? "a GPU if there is one, else " : "",
           device.get_name(), device.get_description(), format_count(get_thread_count(), "thread"));
  return text;
}

}  // namespace tessar::calc
