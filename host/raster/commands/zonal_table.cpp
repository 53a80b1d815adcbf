#include "raster/commands/zonal_table.hpp"

#include "io/gdal/table_writer.hpp"
#include "raster/blocks/block_directory.hpp"
#include "raster/expr/complex.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/layer_groups.hpp"
#include "raster/expr/wide_integers.hpp"
#include "raster/zonal/zonal_sink.hpp"

namespace tessar::calc {
namespace {

using Cell = io::Table::Cell;
using Kind = zonal::Statistic::Kind;

/// Converts a zone's polygons and points to an Outline. `exact` selects fractional cell coverage.
zonal::Outline make_outline(regrid::Geometry zone, bool exact, const Window& area) {
  zonal::Outline outline{{}, exact, zone.omitted_cell_count};
  for (const regrid::Polygon& polygon : zone.polygons) {
    for (std::size_t i = 0; i < polygon.size(); ++i) outline.add_ring(polygon[i], i > 0);
  }
  // A sliver, whose coverage of each cell is lost in rounding, gets the cells that it crosses.
  const Shape box = outline.compute_bounds(area).shape;
  if (outline.compute_area() < 1e-7 * static_cast<double>(1 + box.rows + box.columns)) {
    outline.edges.clear();
    for (const regrid::Polygon& polygon : zone.polygons) {
      zonal::Outline::trace_ring(polygon[0], area, zone.points);
    }
  }
  outline.add_points(zone.points);
  return outline;
}

/// Returns whether `statistic` is one of the cells' values or counts their distinct values.
bool compares_values(const zonal::Statistic& statistic) {
  return std::ranges::contains(std::array{Kind::min, Kind::max, Kind::majority, Kind::minority,
                                          Kind::variety, Kind::histogram},
                               statistic.kind);
}

/// Returns an integer table cell if `is_integer` is set and `number` is exact, else a double.
Cell make_number_cell(double number, bool is_integer) {
  return is_integer && std::abs(number) < 0x1p53 && number == std::floor(number)
             ? Cell(static_cast<std::int64_t>(number))
             : Cell(number);
}

/// Returns the table cell for a layer's `coordinate`, which is empty if that is null.
Cell make_coordinate_cell(const LayerCoordinate* coordinate) {
  if (coordinate == nullptr) return {};
  return coordinate->text.empty()
             ? make_number_cell(coordinate->value, !is_floating_point(coordinate->dimension->type))
             : Cell(coordinate->text);
}

/// Returns whether the file `zones` is a raster. Throws a UsageError if it names several files.
bool is_raster_of_zones(const std::string& zones) {
  const auto names = geo::match_files(zones).names;
  if (names.size() > 1) throw UsageError("{}: expected one file", option_reference("zones", zones));
  return blocks::find_block_directory(names[0].file) || geo::open_raster(names[0], {}, {});
}

/// Converts zone summaries to a table with one row per zone and layer.
class ZonalTableBuilder {
 public:
  ZonalTableBuilder(const expr::ScriptValue& values, const ZonalOptions& options,
                    std::vector<zonal::Statistic> statistics, bool is_integer)
      : layers_(values.layers),
        names_(options.statistics),
        statistics_(std::move(statistics)),
        is_integer_(is_integer),
        exact_(options.exact_coverage),
        has_integer_sums_(is_integer && !exact_ && options.weights.empty()),
        is_stack_(layers_.size() > 1 || (get_date(layers_[0]) && layers_[0].origin->file < 0)) {}

  /// Returns the table. Its first column is named `id`, and holds the results of `get_zone_id`.
  template <class GetZoneId>
  io::Table build_table(const std::string& id, const zonal::ZoneSummaries& summaries,
                        const GetZoneId& get_zone_id) {
    for (const auto& [zone, layers] : summaries) {
      for (const zonal::ZoneSummary& summary : layers) {
        for (const zonal::WeightedValue& entry : summary.classes) classes_.insert(entry.value);
      }
      zonal::check_class_count(classes_.size());
    }
    io::Table table{list_columns(id)};
    for (const auto& [zone, layers] : summaries) {
      for (std::size_t layer = 0; layer < layers.size(); ++layer) {
        table.rows.push_back(build_row(get_zone_id(zone), layer, layers[layer]));
      }
    }
    return table;
  }

 private:
  static std::optional<Date> get_date(const expr::Layer& layer) {
    return layer.origin != nullptr ? layer.origin->date : std::nullopt;
  }

  /// Returns the column names: `id`, a stack's layer, time and other dimensions, the statistics,
  /// and one area per histogram class. Throws a UsageError if two are equal.
  [[nodiscard]] std::vector<std::string> list_columns(const std::string& id) const {
    std::vector<std::string> names{id};
    if (is_stack_) names.emplace_back("layer");
    if (has_dates_) names.emplace_back("time");
    for (const std::string& name : dimensions_) {
      names.push_back(name == "layer" ? "layer_value" : name);
    }
    for (std::size_t i = 0; i < names_.size(); ++i) {
      if (statistics_[i].kind != Kind::histogram) names.push_back(to_lower_case(names_[i]));
    }
    for (const double value : classes_) {
      const bool is_f32 = static_cast<float>(value) == value && !is_integer_;
      names.push_back("area_" + format_cell_value(is_f32 ? CellType::f32 : CellType::f64, value));
    }
    for (const std::string& name : names) {
      if (std::ranges::count(names, to_lower_case(name), to_lower_case) > 1) {
        throw UsageError("the table would have two columns named {}", name);
      }
    }
    return names;
  }

  /// Returns the row for the zone `id` and one `layer`, in the order of `list_columns`.
  [[nodiscard]] std::vector<Cell> build_row(Cell id, std::size_t layer,
                                            const zonal::ZoneSummary& summary) const {
    std::vector<Cell> cells{std::move(id)};
    if (is_stack_) cells.emplace_back(static_cast<std::int64_t>(layer));
    const auto date = get_date(layers_[layer]);
    if (has_dates_) cells.push_back(date ? Cell(date->format_iso()) : Cell());
    for (const std::string& name : dimensions_) {
      cells.push_back(make_coordinate_cell(expr::find_layer_coordinate(layers_[layer], name)));
    }
    for (std::size_t i = 0; i < statistics_.size(); ++i) {
      const Kind kind = statistics_[i].kind;
      const bool is_cell_value = kind == Kind::min || kind == Kind::max || kind == Kind::majority ||
                                 kind == Kind::minority;
      const bool is_count = kind == Kind::variety || (kind == Kind::count && !exact_);
      if (kind == Kind::histogram) continue;
      if (kind == Kind::sum && has_integer_sums_ && std::abs(summary.numbers[i]) >= 0x1p53) {
        throw Error(
            "a zone's sum of integers exceeds 2^53, and would be rounded; use float64(...) to "
            "accept that");
      }
      cells.push_back(make_number_cell(summary.numbers[i], is_cell_value ? is_integer_ : is_count));
    }
    for (auto next = summary.classes.begin(); const double value : classes_) {
      cells.emplace_back(next != summary.classes.end() && next->value == value ? next++->weight
                                                                               : 0);
    }
    return cells;
  }

  const std::vector<expr::Layer>& layers_;
  const std::vector<std::string>& names_;
  std::vector<zonal::Statistic> statistics_;
  bool is_integer_;
  bool exact_;
  bool has_integer_sums_;
  bool is_stack_;
  std::vector<std::string> dimensions_ = expr::list_dimensions(layers_, true);
  bool has_dates_ = is_stack_ && std::ranges::any_of(layers_, [](const auto& layer) {
                      return get_date(layer).has_value();
                    });
  std::set<double> classes_;
};

}  // namespace

void add_zonal_inputs(CalcOptions& options) {
  const ZonalOptions& zonal = options.zonal;
  if (!zonal.zones.empty() && is_raster_of_zones(zonal.zones)) {
    options.inputs.push_back({.name = get_zones_name(),
                              .paths = {zonal.zones},
                              .resample = "nearest",
                              .always_warp = true});
  }
  if (!zonal.weights.empty() && !expr::is_name(zonal.weights) &&
      io::exists(io::extract_file_path(zonal.weights))) {
    options.inputs.push_back(
        {.name = get_weights_name(), .paths = {zonal.weights}, .always_warp = true});
  }
}

std::optional<expr::Value> compile_weights(const ZonalOptions& options, expr::Compiler& compiler) {
  if (options.weights.empty()) return std::nullopt;
  const bool is_file = compiler.get_environment().inputs.contains(get_weights_name());
  const auto layers = (is_file ? compiler.get_named_value(get_weights_name())
                               : compiler.compile_script(expr::parse_script(options.weights)))
                          .collect_layers();
  if (layers.size() > 1 || layers[0].value.is_complex()) {
    throw UsageError("{}: expected one layer of numbers",
                     option_reference("weights", options.weights));
  }
  return layers[0].value;
}

ZonalTable compute_zonal_table(const expr::ScriptValue& values,
                               const std::optional<expr::Value>& weights,
                               const ZonalOptions& options, bool with_geometry,
                               raster::Calculation& calculation, Progress& progress) {
  expr::Compiler& compiler = calculation.get_compiler();
  expr::Graph& graph = calculation.get_graph();
  std::vector<expr::Value> layers = expr::get_values(values.layers);
  expr::reject_complex(layers);
  for (expr::Value& layer : layers) layer = compiler.apply_output_mask(layer);
  const Shape looks = expr::get_looks(graph, expr::combine_operands(graph, layers, layers[0].real));
  const Window area = calculation.get_area(looks);
  zonal::ZonalRequest request{area.shape, layers.size(), expr::get_operand_type(graph, layers),
                              weights.has_value()};
  for (const std::string& name : options.statistics) {
    request.statistics.push_back(zonal::Statistic::parse_name(name));
  }
  request.has_areas = request.has_statistic(Kind::area) || request.has_statistic(Kind::histogram);
  request.has_zone_raster = compiler.get_environment().inputs.contains(get_zones_name());
  if (looks != Shape{1, 1} && (request.has_areas || request.has_zone_raster)) {
    throw UsageError(
        "area statistics and zone rasters need the original resolution; write the multilooked "
        "raster first");
  }

  if (std::ranges::any_of(request.statistics, compares_values)) {
    for (expr::Value& layer : layers) layer = expr::require_exact_in_float64(graph, layer);
  }
  raster::PassRequest planes{.checked_values = layers};
  for (const expr::Value& layer : layers) {
    planes.outputs.push_back({expr::to_nan_masked(graph, layer, request.type)});
  }
  const auto add_plane = [&](const expr::Value& value) {
    planes.outputs.push_back({expr::to_nan_masked(graph, value, CellType::f64)});
  };
  if (weights) add_plane(*weights);
  if (request.has_areas) add_plane(compiler.call_function("cell_area", {}).layers[0].value);
  ZonalTableBuilder builder(values, options, request.statistics, !expr::has_float(graph, layers));
  ZonalTable result;
  if (request.has_zone_raster) {
    const std::vector<expr::Layer> zones =
        compiler.get_named_value(get_zones_name()).collect_layers();
    if (zones.size() > 1 || zones[0].value.is_complex()) {
      throw UsageError("{}: expected one band of numbers",
                       option_reference("zones", options.zones));
    }
    planes.checked_values.push_back(
        expr::require_exact_in_float64(graph, compiler.apply_clip(zones[0].value)));
    add_plane(planes.checked_values.back());
    result.table =
        builder.build_table(options.id_field.empty() ? "zone" : options.id_field,
                            zonal::compute_zone_summaries(std::move(request), planes, calculation),
                            [](double zone) { return make_number_cell(zone, true); });
    return result;
  }

  const Grid grid = compiler.get_environment().grid.to_coarser_grid(looks).crop_to(area);
  const auto check_count = [&](Index zone_count) {
    zonal::require_table_memory(zone_count, layers.size(),
                                calculation.make_operation_context().memory);
  };
  result.zones = geo::read_zones(geo::match_files(options.zones).names[0], options.id_field, grid,
                                 with_geometry, check_count, progress);
  for (geo::ZoneFile::Zone& zone : result.zones.zones) {
    request.outlines.push_back(
        make_outline(std::move(zone.cells), options.exact_coverage, grid.get_full_extent()));
  }
  if (std::ranges::all_of(request.outlines, [&](const auto& outline) {
        return outline.compute_bounds(grid.get_full_extent()).empty();
      })) {
    progress.report_warning(fmt::format("{}: no zone touches the area", options.zones));
  }
  result.table = builder.build_table(
      result.zones.id_field, zonal::compute_zone_summaries(std::move(request), planes, calculation),
      [&](double index) {
        const geo::ZoneFile::Zone& zone = result.zones.zones[static_cast<std::size_t>(index)];
        result.geometries.emplace_back(zone.geometry);
        return zone.id;
      });
  return result;
}

CalcResult write_zonal_table(const expr::ScriptValue& values,
                             const std::optional<expr::Value>& weights, const CalcJob& calc) {
  const auto& [options, inputs, formats, calculation, job] = calc;
  const bool with_geometry = !formats.empty() && !formats[0].driver.empty();
  ZonalTable result =
      compute_zonal_table(values, weights, options.zonal, with_geometry, calculation, job);
  calc.record_pass_times();
  job.get_report()["rows"] = result.table.rows.size();
  if (formats.empty()) return {.text = result.table.to_csv(), .table = std::move(result.table)};
  job.get_outputs().write_file(options.outputs[0].path, [&](const auto& path) {
    geo::write_table(path, formats[0], result.table, result.geometries, result.zones.crs);
  });
  return {};
}

}  // namespace tessar::calc
