// The option tables of `raster-calc split` and `raster-calc merge`.

#include "options/raster/raster_options.hpp"
#include "options/raster/shared_options.hpp"

namespace tessar::options {
namespace {

/// Adds the one input operand and the one required output of split and merge.
void add_copy_options(OptionTable& table, calc::CalcOptions& options, Operand input,
                      const char* output_syntax, const char* output_help) {
  table.operands = {std::move(input)};
  table.bind_operands = [&](auto paths) { options.inputs = {{"raster", {paths[0]}}}; };
  std::string& path = options.outputs.emplace_back().path;
  table.add_path("output,o", output_syntax, path, output_help).is_required = true;
}

}  // namespace

void add_split_options(OptionTable& table, calc::CalcOptions& options) {
  options.mode = calc::CalcMode::split;
  table.command = "raster-calc split";
  table.summary = "Splits a raster into self-contained GeoTIFF blocks and a manifest.";
  table.examples = R"(Examples:
  raster-calc split dem.tif -o blocks --size 2048 --halo 16
  raster-calc split era5.nc:t2m -o /vsis3/bucket/t2m --shape rows --size 100 --co COMPRESS=DEFLATE)";
  table.section = "Blocks";
  add_copy_options(table, options, {"RASTER", "FILE or FILE:VARIABLE"}, "DIR",
                   "A new or empty directory");
  add_block_layout_options(table, options.block_layout);
  add_raster_job_options(table, options);
}

void add_merge_options(OptionTable& table, calc::CalcOptions& options) {
  options.mode = calc::CalcMode::merge;
  table.command = "raster-calc merge";
  table.summary = "Verifies a directory's blocks, trims their halos and restores the raster.";
  table.examples = R"(Examples:
  raster-calc merge blocks -o dem.tif
  raster-calc merge blocks --from slopes -o slope.tif --format COG)";
  table.add_path("from", "DIR", options.processed_directory,
                 "Merge the files that another program derived from the blocks");
  table.section = "Output";
  add_copy_options(table, options, {"DIR", "A directory of blocks"}, "FILE", "The merged raster");
  add_format_option(table, options, "GDAL driver, such as COG");
  add_raster_job_options(table, options);
}

}  // namespace tessar::options
