// Benchmarks one expression from file to file on many cell types, shapes and storage layouts.
#include <fmt/ranges.h>

#include "bench/raster_tools.hpp"

namespace tessar::bench {
namespace {

/// Describes an input file. `valid` is an expression that selects the cells that are not NoData.
struct FileSpec {
  std::string name;
  Shape shape;
  std::string type;
  Arguments options;  ///< For gdal_translate, which makes the file.
  int bands = 1;
  std::string valid = "True";
};

/// Times `2 * a`, or `abs(a)` for complex cells, on the file of `spec` against GDAL's tools.
std::vector<Result> measure_doubling(const BenchContext& bench, const FileSpec& spec) {
  const Workspace workspace(bench);
  std::vector<std::string> layers(spec.bands);
  for (int band = 0; band < spec.bands; ++band) {
    layers[band] = fmt::format("where({}, uint8(1 + (n + {}) % 100), nodata)", spec.valid, band);
  }
  const std::string plain = workspace.make_raster(
      "plain.tif", spec.shape,
      fmt::format("n = {}; stack({})", make_noise_expression(0), fmt::join(layers, ",")),
      {"--nodata", "0"});
  const std::string input =
      workspace.get_path(spec.name.starts_with("netcdf") ? "input.nc" : "input.tif");
  run_program(
      join_arguments({"gdal_translate", "-q", "-ot", spec.type, plain, input}, spec.options));

  const bool complex = spec.type == "CFloat32";
  const std::string type = "--type=" + (complex ? "Float32" : spec.type);
  std::vector<Result> results =
      workspace.measure_tessar({complex ? "abs(a)" : "2 * a", "a=" + input, type, "--nodata=0"});
  workspace.add_peer(
      results, "gdal_calc", "gdal_calc.py",
      {"gdal_calc.py", "--quiet", "-A", input, "--allBands=A", type, "--NoDataValue=0",
       complex ? "--calc=abs(A)" : "--calc=2*A", "--outfile", workspace.get_peer_output()});
  if (complex) return results;
  workspace.add_peer(
      results, "gdal_translate", "gdal_translate",
      {"gdal_translate", "-q", "-scale", "0", "1", "0", "2", input, workspace.get_peer_output()});
  return results;
}

}  // namespace

std::vector<Case> make_shape_cases() {
  constexpr Shape large{6001, 7003};
  const auto make_codec_options = [](const std::string& codec) {
    return std::vector<std::string>{"-co", "TILED=YES", "-co", "COMPRESS=" + codec};
  };
  const std::vector<FileSpec> specs{
      {"tiny", {30, 40}, "Byte"},
      {"byte", large, "Byte"},
      {"float64", large, "Float64"},
      {"complex", large, "CFloat32"},
      {"lzw", large, "Int16", make_codec_options("LZW")},
      {"zstd", large, "Float32", make_codec_options("ZSTD")},
      {"one-strip", large, "UInt16", {"-co", "BLOCKYSIZE=6001", "-co", "COMPRESS=DEFLATE"}},
      {"mostly-nodata", large, "Float32",
       join_arguments(make_codec_options("DEFLATE"), {"-co", "SPARSE_OK=YES"}), 1,
       "row() + col() < 1500"},
      {"one-row", {1, 20'000'000}, "Float32"},
      {"one-column", {1'000'000, 1}, "Float32"},
      {"200-bands", {500, 600}, "Int16", {"-co", "INTERLEAVE=BAND"}, 200},
      {"200-bands-by-pixel", {500, 600}, "Int16", {"-co", "INTERLEAVE=PIXEL"}, 200},
      {"netcdf", large, "Float32"},
      {"netcdf-deflate", large, "Int16", {"-co", "FORMAT=NC4", "-co", "COMPRESS=DEFLATE"}}};
  std::vector<Case> cases;
  cases.reserve(specs.size());
  for (const FileSpec& spec : specs) {
    cases.push_back({"file-" + spec.name,
                     fmt::format("twice {} x {} x {} {}", spec.bands, spec.shape.rows,
                                 spec.shape.columns, spec.type),
                     [spec](const BenchContext& bench) { return measure_doubling(bench, spec); }});
  }
  return cases;
}

}  // namespace tessar::bench
