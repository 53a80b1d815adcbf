// Benchmarks inputs that are hard to read: large blocks under a small memory limit, and STAC items.
#include <cstdlib>

#include "bench/raster_tools.hpp"

namespace tessar::bench {
namespace {

/// Returns an expression for a smooth scene with some noise, with values from 1000 to 2100.
std::string make_scene_expression(int seed) {
  return fmt::format("1500 + 500 * sin(row() / 200 + {0}) * cos(col() / 300) + {1} % 100", seed,
                     make_noise_expression(seed));
}

/// A file with large blocks, and an expression of its cells `a`.
struct LargeBlockCase {
  std::string name;
  std::string summary;
  Index side;
  int band_count;
  std::string file_name;
  Arguments options;  ///< For gdal_translate, which makes the file.
  std::string expression;
};

/// Writes the input of `spec` with `side` x `side` cells, and returns its path.
std::string make_large_block_file(const Workspace& workspace, const LargeBlockCase& spec,
                                  Index side) {
  std::string script = fmt::format("v = uint16({}); stack(v", make_scene_expression(0));
  for (int band = 1; band < spec.band_count; ++band) script += fmt::format(", v + {}", band);
  const std::string plain = workspace.make_raster("plain.tif", {side, side}, script + ")",
                                                  {"--type=UInt16", "--nodata=0"});
  run_program(join_arguments({"gdal_translate", "-q", plain, workspace.get_path(spec.file_name)},
                             spec.options));
  std::filesystem::remove(plain);
  return workspace.get_path(spec.file_name);
}

/// Times the expression of `spec` within 64 MiB, its peer, and a quarter of the cells.
std::vector<Result> measure_large_blocks(const BenchContext& bench, const LargeBlockCase& spec) {
  const auto measure = [&](const Workspace& workspace, Index side) {
    return workspace.measure_tessar(
        {spec.expression, "a=" + make_large_block_file(workspace, spec, side), "--memory=64M"});
  };
  const Workspace workspace(bench);
  std::vector<Result> results = measure(workspace, spec.side);
  const std::string input = workspace.get_path(spec.file_name);
  if (!input.ends_with(".jp2")) {
    workspace.add_peer(results, "gdal_translate", "gdal_translate",
                       {"gdal_translate", "-q", input, workspace.get_peer_output()}, 0);
  } else if (bench.should_run_peer("rasterio")) {
    Result& peer = results.emplace_back(
        run_peer(bench, "read_rasterio.py", {input, workspace.get_peer_output()}));
    peer.difference =
        compare_rasters(workspace.get_path("cpu.tif"), workspace.get_peer_output(), 0);
  }
  results.push_back(measure(Workspace(bench), spec.side / 2)[0]);
  results.back().tool = "Tessar, a quarter";
  return results;
}

/// Writes a COG of `side` x `side` cells of 10 m, at `cell_size` metres, and returns its STAC
/// asset.
Json make_asset(const Workspace& workspace, const std::string& name, const std::string& expression,
                Index side, Index cell_size) {
  const std::string path = workspace.make_raster(
      name, {side, side}, expression,
      {"--format=COG", "--co=COMPRESS=DEFLATE", "--co=PREDICTOR=YES", "--co=LEVEL=1",
       "--co=OVERVIEWS=NONE", "--nodata=0", fmt::format("--resolution={}", cell_size)});
  return {{"href", path},
          {"type", "image/tiff; application=geotiff; profile=cloud-optimized"},
          {"proj:shape", {side * 10 / cell_size, side * 10 / cell_size}},
          {"proj:transform", {cell_size, 0, 5e5, 0, -cell_size, 5e6}}};
}

/// Writes items.json with 18 scenes in three months, like those of Sentinel-2, and returns its
/// path.
std::string make_stac_items(const Workspace& workspace) {
  constexpr Index side = 1830;
  Json items = Json::array();
  for (int scene = 0; scene < 18; ++scene) {
    Json red = make_asset(workspace, fmt::format("red{}.tif", scene),
                          fmt::format("uint16({})", make_scene_expression(scene)), side, 10);
    red["raster:bands"] = Json::array(
        {{{"nodata", 0}, {"data_type", "uint16"}, {"scale", 0.0001}, {"offset", -0.1}}});
    Json classes = make_asset(
        workspace, fmt::format("scl{}.tif", scene),
        fmt::format("where(sin(row() / 70 + {0}) * cos(col() / 50 - 2 * {0}) > 0.3, 9, 4)", scene),
        side, 20);
    classes["raster:bands"] = Json::array({{{"nodata", 0}, {"data_type", "uint8"}}});
    const std::string time =
        fmt::format("2024-{:02}-{:02}T10:00:00Z", 6 + scene / 6, 1 + scene % 6 * 5);
    items.push_back(
        {{"type", "Feature"},
         {"stac_version", "1.0.0"},
         {"stac_extensions",
          Json::array({"https://stac-extensions.github.io/projection/v1.1.0/schema.json",
                       "https://stac-extensions.github.io/raster/v1.1.0/schema.json"})},
         {"id", std::to_string(scene)},
         {"geometry", nullptr},
         {"properties", {{"datetime", time}, {"proj:epsg", 32633}}},
         {"links", Json::array()},
         {"assets", {{"red", red}, {"scl", classes}}}});
  }
  const Json collection{{"type", "FeatureCollection"}, {"features", items}};
  io::write_bytes(workspace.get_path("items.json"), {collection.dump()});
  return workspace.get_path("items.json");
}

/// Times cloud-masked monthly medians of STAC items against odc-stac and stackstac.
std::vector<Result> measure_stac_medians(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string items = make_stac_items(workspace);
  std::vector<Result> results =
      workspace.measure_tessar({"temporal_median(where(scl == 4, red, nodata), '1 month')",
                                "red=" + items + ":red", "scl=" + items + ":scl"});
  for (const std::string library : {"odc-stac", "stackstac"}) {
    if (!bench.should_run_peer(library)) continue;
    BenchContext peer_bench = bench;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets the environment
    const char* python = std::getenv("TESSAR_STACKSTAC_PYTHON");
    if (python != nullptr && library == "stackstac") peer_bench.python = python;
    Result& peer = results.emplace_back(
        run_peer(peer_bench, "stac_medians.py", {library, items, workspace.get_peer_output()}));
    if (!peer.skip_reason.empty()) continue;
    peer.difference =
        compare_rasters(workspace.get_path("cpu.tif"), workspace.get_peer_output(), 0);
    peer.tolerance = 1e-6;
  }
  return results;
}

}  // namespace

std::vector<Case> make_input_cases() {
  const std::vector<LargeBlockCase> specs{
      {"one-strip",
       "a copy of 8000 x 8000 Float32 cells in one DEFLATE strip",
       8000,
       1,
       "a.tif",
       {"-ot", "Float32", "-co", "COMPRESS=DEFLATE", "-co", "ZLEVEL=1", "-co", "BLOCKYSIZE=8000"},
       "a"},
      {"jpeg2000",
       "focal_max of a lossless JPEG 2000 of 4096 x 4096",
       4096,
       1,
       "a.jp2",
       {"-co", "REVERSIBLE=YES", "-co", "QUALITY=100"},
       "focal_max(a)"},
      {"200-bands",
       "a copy of 200 x 768 x 768 cells, interleaved in DEFLATE tiles",
       768,
       200,
       "a.tif",
       {"-co", "INTERLEAVE=PIXEL", "-co", "TILED=YES", "-co", "COMPRESS=DEFLATE", "-co",
        "ZLEVEL=1"},
       "a"}};
  std::vector<Case> cases{{"stac-medians",
                           "cloud-masked monthly medians of 18 STAC items of 1830 x 1830",
                           measure_stac_medians}};
  for (const LargeBlockCase& spec : specs) {
    cases.push_back(
        {"memory-" + spec.name, spec.summary + ", within 64 MiB",
         [spec](const BenchContext& bench) { return measure_large_blocks(bench, spec); }});
  }
  return cases;
}

}  // namespace tessar::bench
