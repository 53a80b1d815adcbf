// Benchmarks jobs at their usual size and at ten times that size under the same memory limit, and
// on the largest inputs.
#include "bench/raster_tools.hpp"
#include "bench/sar_harness.hpp"
#include "bench/sar_inputs.hpp"
#include "io/arrays/array_file.hpp"

namespace tessar::bench {
namespace {

/// An expression, and the side length in cells of its usual input.
struct GrowthCase {
  std::string name;
  std::string expression;
  Index side;
};

/// Times an expression at its usual size and on ten times as many cells, within 64 MiB.
std::vector<Result> measure_growth(const BenchContext& bench, const GrowthCase& growth) {
  std::vector<Result> results;
  for (const auto& [tool, side] : {std::pair{"Tessar, ten times", growth.side * 3162 / 1000},
                                   std::pair{"Tessar, usual size", growth.side}}) {
    const Workspace workspace(bench);
    const std::string input =
        workspace.make_raster("a.tif", {side, side},
                              "float32(300 * sin(row() / 90) * cos(col() / 70) + " +
                                  make_noise_expression(0) + " % 100 / 100)",
                              {});
    results.push_back(
        workspace.measure_tessar({growth.expression, "a=" + input, "--memory=64M"})[0]);
    results.back().tool = tool;
  }
  return results;
}

/// Times filling the NoData of an empty GeoTIFF of 70000 x 70000 cells, within 64 MiB.
std::vector<Result> measure_sparse_raster(const BenchContext& bench) {
  const Workspace workspace(bench);
  run_program({"gdal_create", "-q", "-outsize", "70000", "70000", "-a_nodata", "0", "-co",
               "TILED=YES", "-co", "SPARSE_OK=YES", workspace.get_path("a.tif")});
  return workspace.measure_tessar({"coalesce(a, 7)", "a=" + workspace.get_path("a.tif"),
                                   "--co=COMPRESS=DEFLATE", "--memory=64M"});
}

/// Times OMP on an echo of 4096 x 2048 samples and on one sixteen times as large.
std::vector<Result> measure_echo_growth(const BenchContext& bench) {
  std::vector<Result> results;
  for (const auto& [tool, shape] : {std::pair{"Tessar, sixteen times", Shape{16384, 8192}},
                                    std::pair{"Tessar, 4096 x 2048", Shape{4096, 2048}}}) {
    const Scene scene{shape, {shape.rows * 88 / 100, shape.columns * 88 / 100}, 40};
    io::write_array(bench.directory / "echo.npy", make_echo(scene).samples, "");
    results.push_back(measure_imaging(bench, {"--method=omp", "--device=cpu", "--memory=6G"}));
    results.back().tool = tool;
  }
  return results;
}

}  // namespace

std::vector<Case> make_growth_cases() {
  const std::vector<GrowthCase> all{{"cells", "2 * a + 1", 4096},
                                    {"window", "focal_mean(a, square(7))", 4096},
                                    {"percentile", "a > global_percentile(a, 90)", 4096},
                                    {"zones", "zonal_median(a, row() // 500)", 2048},
                                    {"patches", "patch_size(a > 0)", 2048},
                                    {"water", "flow_accumulation(flow_direction(fill(a)))", 1536}};
  std::vector<Case> cases{
      {"growth-sparse", "70000 x 70000 bytes, all NoData, filled in", measure_sparse_raster},
      {"growth-echo", "16384 x 8192, 88% kept, --method omp", measure_echo_growth}};
  for (const GrowthCase& growth : all) {
    cases.push_back(
        {"growth-" + growth.name,
         fmt::format("{0}, on ten times {1} x {1} cells", growth.expression, growth.side),
         [growth](const BenchContext& bench) { return measure_growth(bench, growth); }});
  }
  return cases;
}

}  // namespace tessar::bench
