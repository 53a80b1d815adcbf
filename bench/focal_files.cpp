// Benchmarks window and terrain functions from file to file against GDAL and GRASS.
#include <fmt/format.h>

#include "bench/raster_tools.hpp"

namespace tessar::bench {
namespace {

/// Times `focal_<function>` on a square neighbourhood of `radius` cells against GRASS and GDAL.
std::vector<Result> measure_window(const BenchContext& bench, const std::string& function,
                                   int radius) {
  const Workspace workspace(bench);
  const std::string dem = workspace.make_dem();
  std::vector<Result> results = workspace.measure_tessar(
      {fmt::format("focal_{}(dem, square({}))", function, radius), "dem=" + dem});
  workspace.add_grass_peer(
      results, "r.neighbors",
      fmt::format("input=dem output=peer.tif method={} size={} nprocs=$(nproc)",
                  function == "mean" ? "average" : function, 2 * radius + 1),
      1e-6, radius);
  workspace.add_peer(results, "gdal", "gdal raster neighbors",
                     {"gdal", "raster", "neighbors", "-q", "--kernel", "equal", "--size",
                      std::to_string(2 * radius + 1), "--method", function, "--ot", "Float32", dem,
                      workspace.get_peer_output()},
                     1e-6, radius);
  return results;
}

/// Times a terrain function against GDAL. gdaldem adds heights in float32, so its hillshade can
/// differ by one grey level.
std::vector<Result> measure_terrain(const BenchContext& bench, const std::string& function,
                                    double tolerance) {
  const Workspace workspace(bench);
  const std::string dem = workspace.make_dem();
  std::vector<Result> results = workspace.measure_tessar({function + "(dem)", "dem=" + dem});
  workspace.add_peer(results, "gdaldem", "gdaldem",
                     {"gdaldem", function, "-q", dem, workspace.get_peer_output()}, tolerance, 1);
  workspace.add_peer(results, "gdal", "gdal raster " + function,
                     {"gdal", "raster", function, "-q", dem, workspace.get_peer_output()},
                     tolerance, 1);
  return results;
}

/// Times `expression` of a synthetic elevation raster `dem` with Tessar only.
std::vector<Result> measure_without_peers(const BenchContext& bench,
                                          const std::string& expression) {
  const Workspace workspace(bench);
  return workspace.measure_tessar({expression, "dem=" + workspace.make_dem()});
}

/// Times `expression` on each device. Its input `a` is a speckled scene of the size of a Sentinel-2
/// tile, and `s` is a stack of 24 files.
std::vector<Result> measure_devices(const BenchContext& bench, const std::string& expression) {
  const Workspace workspace(bench);
  const auto make_speckle = [&](const std::string& name, Index side, int seed) {
    return workspace.make_raster(
        name, {side, side},
        fmt::format("-log(({} % 99991 + 1) / 99992)", make_noise_expression(seed)),
        {"--type", "Float32"});
  };
  if (!expression.contains("(s)")) {
    return workspace.measure_tessar({expression, "a=" + make_speckle("scene.tif", 10980, 0)});
  }
  Arguments arguments{expression};
  for (int layer = 0; layer < 24; ++layer) {
    arguments.push_back("s=" + make_speckle(fmt::format("layer{}.tif", layer), 4096, layer));
  }
  return workspace.measure_tessar(arguments);
}

}  // namespace

std::vector<Case> make_focal_file_cases() {
  const auto describe_case = [](const std::string& operation) {
    return operation + " of a 4096 x 4096 Float32 DEM";
  };
  std::vector<Case> cases{
      {"focal-mean-3x3", describe_case("the 3 x 3 mean"),
       [](const BenchContext& bench) { return measure_window(bench, "mean", 1); }},
      {"focal-mean-15x15", describe_case("the 15 x 15 mean"),
       [](const BenchContext& bench) { return measure_window(bench, "mean", 7); }},
      {"focal-median-5x5", describe_case("the 5 x 5 median"),
       [](const BenchContext& bench) { return measure_window(bench, "median", 2); }},
      {"focal-slope", describe_case("the slope"),
       [](const BenchContext& bench) { return measure_terrain(bench, "slope", 1e-4); }},
      {"focal-hillshade", describe_case("the hillshade"),
       [](const BenchContext& bench) { return measure_terrain(bench, "hillshade", 1.0 / 240); }}};
  for (const char* function : {"sum", "mean", "std", "min", "max"}) {
    for (const int radius : {3, 50}) {
      const std::string expression = fmt::format("focal_{}(dem, square({}))", function, radius);
      cases.push_back(
          {fmt::format("focal-file-{}-square{}", function, radius), describe_case(expression),
           [=](const BenchContext& bench) { return measure_without_peers(bench, expression); }});
    }
  }
  for (const auto& [name, expression] :
       {std::pair{"stack-median", "median(s)"},
        {"hillshade", "hillshade(a)"},
        {"median-5x5", "focal_median(a, square(2))"},
        {"median-11x11", "focal_median(a, square(5))"},
        {"mean-circle", "focal_mean(a, circle(20))"},
        {"refined-lee", "refined_lee(a)"},
        {"otsu", "power = db(lee(a)); power > global_otsu(power)"}}) {
    cases.push_back(
        {fmt::format("devices-{}", name), fmt::format("{}, on the CPU, a GPU and auto", expression),
         [=](const BenchContext& bench) { return measure_devices(bench, expression); }});
  }
  return cases;
}

}  // namespace tessar::bench
