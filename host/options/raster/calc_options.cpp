// The option table of the calculator.

#include "io/gdal/outputs.hpp"
#include "options/raster/input_options.hpp"
#include "options/raster/raster_options.hpp"
#include "options/raster/shared_options.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::options {
namespace {

/// Parses the output's cell type, such as "Int16", into `storage`.
void parse_storage_type(std::string_view text, expr::StorageRequest& storage) {
  const std::string name = to_lower_case(text);
  storage.is_float16 = name == "float16" || name == "cfloat16";
  if (storage.is_float16) geo::require_float16();
  storage.format = storage.is_float16 ? CellFormat{CellType::f32, name == "cfloat16"}
                                      : expr::parse_cell_format(name);
  if (!storage.format) {
    throw_expected(
        "Byte, Int8, UInt16, Int16, UInt32, Int32, UInt64, Int64, Float32, Float64, CInt16, "
        "CInt32, CFloat32 or CFloat64");
  }
}

/// Parses the output's NoData value, or "none", into `storage`.
void parse_storage_nodata(std::string_view text, expr::StorageRequest& storage) {
  storage.no_nodata = to_lower_case(text) == "none";
  storage.nodata = storage.no_nodata ? std::nullopt : std::optional(parse_scalar(text));
}

}  // namespace

void add_calc_options(OptionTable& table, calc::CalcOptions& options) {
  using enum ValueType;
  table.command = "raster-calc";
  table.summary = "Runs map algebra on rasters of any size.";
  table.examples = R"(Other commands, each with its own --help:
  raster-calc zonal EXPRESSION NAME=FILE... --zones FILE -o TABLE
  raster-calc tide FILE...
  raster-calc split RASTER -o DIR
  raster-calc merge DIR -o RASTER
  raster-calc index FILE... -o CATALOGUE
  raster-calc query CATALOGUE --within POLYGON
  raster-calc view NAME=FILE...

Examples:
  raster-calc '(nir - red) / (nir + red)' nir=B5.tif red=B4.tif -o ndvi.tif --preview ndvi.png
  raster-calc 'median(where(qa & 31 == 0, red, nodata))' 'red=2024/*_B4.TIF' \
      'qa=2024/*_QA_PIXEL.TIF' -o composite.tif
  raster-calc 'low = dem < 5; high = dem > 3000' dem=dem.tif -o low=low.tif -o high=high.gpkg
  raster-calc 'global_mean(t - 273.15)' t=era5.nc:t2m --clip district.gpkg
  raster-calc 'focal_median(dem, circle(30))' dem=dem.tif -o blocks/ \
      --hosts node1,node2 --interface eth1

gdal_calc.py's flags work too:
  raster-calc -A B5.tif -B B4.tif --calc='(A-B)/(A+B)' --outfile=ndvi.tif)";
  add_expression_options(table, options);
  table.section = "Output";
  expr::StorageRequest& storage = options.storage;
  table.add_option("output,o", assignments, "[NAME=]FILE", append_assignment_to(options.outputs),
                   "Write the last or a named result; a vector format gives\n"
                   "polygons, and DIR/ a directory of blocks");
  add_format_option(table, options, "GDAL driver, such as COG");
  Option& type = table.add_option(
      "type", cell_type, "TYPE", [&](std::string_view text) { parse_storage_type(text, storage); },
      "Cell type, such as Int16", "the narrowest that fits the result");
  Option& nodata = table.add_option(
      "nodata", number, "VALUE|none",
      [&](std::string_view text) { parse_storage_nodata(text, storage); }, "NoData value",
      "NaN, or an integer that no result has");
  type.is_repeatable = nodata.is_repeatable = true;
  table.add_number("scale", "NUMBER", storage.scale, parse_scale, "Store (value - offset) / scale");
  table.add_number("offset", "NUMBER", storage.offset, parse_finite, "Offset of the stored values",
                   "0");
  table.add_option(
      "unit", assignments, "[NAME=]UNIT",
      [&](std::string_view text) { options.units.emplace_back(text); },
      "Unit of the result, or of its band or output NAME");
  table.add_path("color-table", "FILE", options.colour_table,
                 "Lines of value, red, green and blue");
  add_block_layout_options(table, options.block_layout);
  table.add_flag("explain", options.explain,
                 "Only show the types, layer pairs, tiles, memory and device");
  add_raster_job_options(table, options);
}

}  // namespace tessar::options
