#include "raster/commands/output_layout.hpp"

#include "core/text.hpp"
#include "raster/commands/result_labels.hpp"

namespace tessar::calc {
namespace {

/// Returns whether `layout` can have a colour table, which needs a single uint8 or uint16 band.
bool supports_palette(const geo::RasterLayout& layout) {
  const CellFormat format = layout.bands[0].format;
  return layout.bands.size() == 1 &&
         (format == CellFormat{CellType::u8} || format == CellFormat{CellType::u16});
}

/// Applies `colour_table` if it is set, and truncates each palette to the band type's range.
void set_palettes(geo::RasterLayout& layout, const std::string& colour_table) {
  if (!colour_table.empty()) {
    Band& band = layout.bands[0];
    if (!supports_palette(layout)) {
      throw UsageError("a colour table needs one band of Byte or UInt16, not {} of {}; give {}",
                       layout.bands.size(), band.format.get_name(), option_reference("type"));
    }
    band.classes = std::make_shared<const ClassTable>(geo::read_colour_table(colour_table));
  }
  for (Band& band : layout.bands) {
    if (!band.classes) continue;
    ClassTable classes = *band.classes;
    const auto capacity =
        supports_palette(layout) ? static_cast<std::size_t>(get_type_max(band.format.type)) + 1 : 0;
    classes.colours.resize(std::min(classes.colours.size(), capacity));
    band.classes = std::make_shared<const ClassTable>(std::move(classes));
  }
}

/// Plans the storage of `values` as `request` asks, within what `format` supports.
expr::Storage plan_file_storage(expr::Graph& graph, expr::Values values,
                                expr::StorageRequest request, const geo::OutputFormat& format) {
  request.no_mask = !format.supports_masks();
  expr::Storage storage = expr::plan_storage(graph, values, request);
  if (storage.format.type == CellType::i8 && !format.supports_int8() && !request.format) {
    request.format = {CellType::i16};
    storage = expr::plan_storage(graph, values, request);
  }
  // A mask replaces an automatic NoData value that a codec would change or NBITS cannot store.
  const auto limit = format.get_value_limit(storage.format.type);
  const bool requests_no_nodata = request.no_nodata;
  if (storage.nodata && !request.nodata && !request.no_mask &&
      !is_floating_point(storage.format.type) &&
      (format.has_lossy_codec() || (limit && *storage.nodata > *limit))) {
    request.no_nodata = true;
    storage = expr::plan_storage(graph, values, request);
  }
  if (storage.masks.empty() || format.supports_masks(storage.masks.size())) return storage;
  request.no_mask = true;
  request.no_nodata = requests_no_nodata;
  return expr::plan_storage(graph, values, request);
}

/// Returns the type, NoData value, classes and colour of the band that stores `layer`.
Band make_output_band(const expr::Layer& layer, const expr::Value& value,
                      const RasterOutput& result, const CalcOptions& options, bool is_only_band) {
  Band band{.format = result.storage.format,
            .nodata = result.storage.nodata,
            .scale = options.storage.scale,
            .offset = options.storage.offset};
  const Band* source = value.metadata.band;
  if (source != nullptr && !is_floating_point(band.format.type) && band.scale == 1 &&
      band.offset == 0) {
    band.classes = source->classes;
  }
  if (!is_only_band && layer.origin != nullptr && layer.origin->band.role != Band::Role::alpha) {
    band.colour = layer.origin->band.colour;
  }
  return band;
}

}  // namespace

RasterOutput plan_raster_output(const OutputOptions& output, geo::OutputFormat format,
                                const expr::ScriptValue& object, const CalcJob& calc) {
  const auto& [options, inputs, formats, calculation, job] = calc;
  RasterOutput result{output.name, output.path, std::move(format)};
  return add_error_context(result.get_title(), [&] {
    std::vector<expr::Value> values = expr::get_values(object.layers);
    for (expr::Value& value : values) value = calculation.get_compiler().apply_output_mask(value);
    expr::Graph& graph = calculation.get_graph();
    result.storage = result.path.empty()
                         ? expr::plan_storage(graph, values, options.storage)
                         : plan_file_storage(graph, values, options.storage, result.format);

    geo::RasterLayout& layout = result.layout;
    const Shape looks =
        expr::get_looks(graph, expr::combine_operands(graph, values, values[0].real));
    layout = {inputs.config.grid.to_coarser_grid(looks).crop_to(calculation.get_area(looks)),
              {},
              result.storage.masks.size(),
              options.storage.is_float16};
    for (std::size_t i = 0; i < values.size(); ++i) {
      layout.bands.push_back(
          make_output_band(object.layers[i], values[i], result, options, values.size() == 1));
    }
    label_output_bands(result, object.layers, calc);
    set_palettes(layout, options.colour_table);
    if (!result.path.empty()) geo::check_layout(layout, result.format);
    return std::move(result);
  });
}

RasterOutput plan_verbatim_output(const OutputOptions& output, geo::OutputFormat format,
                                  const expr::ScriptValue& object, Source& source,
                                  raster::Calculation& calculation) {
  RasterOutput result{"", output.path, std::move(format)};
  geo::RasterLayout& layout = result.layout = geo::get_source_layout(source);
  const Band& first = layout.bands[0];
  const auto format_type = [](const Band& band) {
    return fmt::format("{} {}", band.format.get_name(), band.nodata.value_or(HUGE_VALL));
  };
  if (std::ranges::count(layout.bands, format_type(first), format_type) <
      std::ssize(layout.bands)) {
    throw UsageError(
        "the bands differ in type or NoData value, which a GeoTIFF cannot store; convert them with "
        "raster-calc x x=FILE -o DIR/");
  }
  result.storage = {first.format, first.nodata, {}, {}, expr::get_values(object.layers)};
  for (int band = 0; band < std::ssize(layout.bands); ++band) {
    result.storage.bands.push_back(calculation.make_stored_output(source, band));
    if (std::cmp_greater_equal(band, layout.mask_count)) continue;
    const std::optional<int> mask = source.bands[band].mask;
    result.storage.masks.push_back(mask ? calculation.make_stored_output(source, *mask).real
                                        : calculation.get_graph().make_constant(CellType::u8, 255));
  }
  add_error_context(result.path, [&] { geo::check_layout(layout, result.format); });
  return result;
}

expr::Value convert_to_real(const expr::Value& value, const char* function,
                            expr::Compiler& compiler) {
  if (!value.is_complex()) return value;
  return compiler.call_function(function, {expr::ScriptValue::make_layer(value)}).layers[0].value;
}

bool is_uniform(const expr::Graph& graph, const expr::Value& value) {
  const auto is_uniform_step = [&](InstructionId step) {
    return step == no_instruction || graph.is_uniform(step);
  };
  return is_uniform_step(value.real) && is_uniform_step(value.imaginary) &&
         is_uniform_step(value.valid) && std::ranges::all_of(value.exceptions, is_uniform_step);
}

void warn_about_cell_exceptions(const ExceptionCounts& counts, const CalcOptions& options,
                                Progress& progress) {
  const auto warn = [&](CellException exception, std::string_view description) {
    if (counts.get(exception) > 0) {
      progress.report_warning(
          fmt::format("{} {}", format_count(counts.get(exception), "cell"), description));
    }
  };
  warn(CellException::saturation, "saturated at the limits of the cell type");
  // Only the native dialect warns here, as gdal_calc.py scripts output the NoData value on purpose.
  if (options.dialect == expr::Dialect::native) {
    warn(CellException::nodata_clash,
         fmt::format("had the value of {}, and will read as NoData", option_reference("nodata")));
  }
}

}  // namespace tessar::calc
