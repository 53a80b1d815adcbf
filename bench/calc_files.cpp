// Benchmarks raster-calc from files to files against other programs.
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

#include "bench/raster_tools.hpp"
#include "core/shared_library.hpp"
#include "io/gdal/outputs.hpp"

namespace tessar::bench {
namespace {

/// Returns an expression for synthetic reflectances: smooth fields and noise that compress about as
/// well as Landsat's bands, with a corner of NoData. `band` varies the pattern.
std::string make_reflectance_expression(int band) {
  return fmt::format(
      "uint16(where(row() + col() < 900, nodata, 2500 + 1500 * sin(row() / {0}.0) * cos(col() / "
      "211) + {1} % 600))",
      97 + 60 * band, make_noise_expression(band));
}

/// Times NDVI from two files. The options are creation options of the inputs and of the output.
std::vector<Result> measure_ndvi(const BenchContext& bench, const Arguments& input_options,
                                 const Arguments& output_options) {
  constexpr Shape shape{10980, 10980};
  const Workspace workspace(bench);
  const std::string nir = workspace.make_raster("nir.tif", shape, make_reflectance_expression(0),
                                                join_arguments({"--nodata", "0"}, input_options));
  const std::string red = workspace.make_raster("red.tif", shape, make_reflectance_expression(1),
                                                join_arguments({"--nodata", "0"}, input_options));
  std::vector<Result> results = workspace.measure_tessar(
      join_arguments({"(nir - red) / (nir + red)", "nir=" + nir, "red=" + red}, output_options));
  const Arguments gdal_calc =
      join_arguments({"gdal_calc.py", "--quiet", "-A", nir, "-B", red, "--type=Float32"},
                     {"--outfile", workspace.get_peer_output(),
                      "--calc=(A.astype(float32) - B) / (A.astype(float32) + B)"});
  const bool strips = std::ranges::count(input_options, "TILED=NO") > 0;
  workspace.add_peer(
      results, "gdal_calc", "gdal_calc.py",
      join_arguments(join_arguments(gdal_calc, {"--co", strips ? "TILED=NO" : "TILED=YES"}),
                     output_options));
  workspace.add_peer(results, "rasterio", "rasterio, by windows",
                     join_arguments(make_python_command(bench, "ndvi_rasterio.py"),
                                    {nir, red, workspace.get_peer_output()}));
  if (output_options.empty()) {
    workspace.add_peer(results, "block-copy", "GDAL block copy",
                       {get_program_directory().parent_path() / "lib/tessar/block-copy", nir, red,
                        workspace.get_peer_output()},
                       {});
  }
  return results;
}

/// Times a Float32 result of 10980 x 10980 cells that replaces an existing file. Unlike a new file,
/// it must reach the disk before the command ends.
std::vector<Result> measure_overwrite(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string file =
      workspace.make_raster("nir.tif", {10980, 10980}, make_reflectance_expression(0), {});
  const std::string output = workspace.make_raster("old.tif", {1, 1}, "0", {});
  Result result =
      workspace.measure_command({get_program_directory() / "raster-calc", "a / 10000", "a=" + file,
                                 "-q", "--device", "cpu", "-o", output, "--overwrite"},
                                workspace.get_peer_output());
  result.tool = "Tessar, cpu";
  return {result};
}

/// Times `a * 2` on a file of 100 x 100 cells against gdal_translate, to measure start-up cost.
std::vector<Result> measure_tiny_file(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string file = workspace.make_raster(
      "small.tif", {100, 100}, fmt::format("uint16({} % 9000)", make_noise_expression(0)), {});
  std::vector<Result> results = workspace.measure_tessar({"a * 2", "a=" + file});
  workspace.add_peer(
      results, "gdal_translate", "gdal_translate",
      {"gdal_translate", "-q", "-scale", "0", "1", "0", "2", file, workspace.get_peer_output()});
  return results;
}

/// Times the mean of 1,000 files under a limit of 256 file descriptors.
std::vector<Result> measure_many_files(const BenchContext& bench) {
  constexpr Shape shape{512, 512};
  const Workspace workspace(bench);
  Arguments files;
  std::vector<std::uint16_t> cells(shape.count_cells());
  Progress silent_progress;
  for (unsigned index = 0; index < 1000; ++index) {
    for (unsigned i = 0; i < cells.size(); ++i) {
      cells[i] = (i + 1) * (index + 7) * 2654435761U >> 20U;
    }
    const auto writer = geo::create_raster(
        files.emplace_back(workspace.get_path(fmt::format("layer{:04}.tif", index))), {"GTiff"},
        {{shape, Transform{{5e5, 10, 0, 5e6, 0, -10}}}, {{{CellType::u16}}}}, {256, 256});
    const std::array bands{reinterpret_cast<std::byte*>(cells.data())};
    PartialResult tiles{.window = {0, 0, shape}, .bands = bands};
    writer->map_window(tiles.window, bands, tiles);
    writer->finish_shard(tiles);
    writer->merge_result(tiles);
    writer->finish_file(silent_progress);
  }
  std::vector<Result> results =
      workspace.measure_tessar({"mean(s)", "s=" + workspace.get_path("layer*.tif")},
                               {"sh", "-c", "ulimit -n 256 && exec \"$@\"", "sh"});
  // gdal_calc.py needs a file descriptor for each file.
  workspace.add_peer(
      results, "gdal_calc", "gdal_calc.py, without the limit",
      join_arguments({"sh", "-c", "ulimit -n 2048 && exec \"$@\"", "sh", "gdal_calc.py", "--quiet",
                      "--calc=mean(A, axis=0)", "--type=Float32", "--outfile",
                      workspace.get_peer_output(), "-A"},
                     files));
  return results;
}

}  // namespace

std::vector<Case> make_calc_file_cases() {
  const Arguments deflate{"--co", "COMPRESS=DEFLATE"};
  return {
      {"calc-ndvi", "NDVI of two tiled 10980 x 10980 UInt16 GeoTIFFs",
       [](const BenchContext& bench) { return measure_ndvi(bench, {}, {}); }},
      {"calc-ndvi-strips", "the same, from strips",
       [](const BenchContext& bench) {
         return measure_ndvi(bench, {"--co", "TILED=NO", "--co", "BLOCKYSIZE=1"}, {});
       }},
      {"calc-ndvi-deflate", "the same, with DEFLATE in and out",
       [=](const BenchContext& bench) {
         return measure_ndvi(bench, join_arguments(deflate, {"--co", "ZLEVEL=6"}), deflate);
       }},
      {"calc-overwrite", "a Float32 result of that size, which replaces a file", measure_overwrite},
      {"calc-tiny", "twice a 100 x 100 file", measure_tiny_file},
      {"calc-1000-files", "the mean of 1,000 files of 512 x 512, with 256 descriptors",
       measure_many_files}};
}

}  // namespace tessar::bench
