// Benchmarks distances, sieves, winding flats and very large windows from file to file.
#include <fmt/format.h>

#include <string>
#include <vector>

#include "bench/raster_tools.hpp"

namespace tessar::bench {
namespace {

constexpr Shape distance_shape{4096, 4096};

/// Times `operation` of raster_scipy.py on `input`, and appends it to `results`.
void add_scipy_peer(const BenchContext& bench, const Workspace& workspace,
                    std::vector<Result>& results, const std::string& operation,
                    const std::string& input) {
  workspace.add_peer(results, "scipy", "SciPy",
                     join_arguments(make_python_command(bench, "raster_scipy.py"),
                                    {operation, input, workspace.get_peer_output()}));
}

/// Times the distance to lakes and scattered cells. GDAL's two sweeps miss the nearest target of a
/// few cells, so its tolerance is wider.
std::vector<Result> measure_distance(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string input = workspace.make_raster(
      "v.tif", distance_shape,
      fmt::format("sin(row() / 310) * cos(col() / 270) > 0.9 or {} % 10007 == 0",
                  make_noise_expression(0)),
      {});
  std::vector<Result> results = workspace.measure_tessar({"distance(v)", "v=" + input});
  add_scipy_peer(bench, workspace, results, "distance", input);
  workspace.add_peer(results, "gdal_proximity", "gdal_proximity.py",
                     {"gdal_proximity.py", "-q", "-distunits", "GEO", "-ot", "Float32", input,
                      workspace.get_peer_output()},
                     1e-2);
  return results;
}

/// Times the sieve of a classification whose class boundaries are noisy.
std::vector<Result> measure_sieve(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string input = workspace.make_raster(
      "v.tif", distance_shape,
      fmt::format("uint8(3 + 2.5 * sin(row() / 90) * cos(col() / 70) + {} % 100 / 400)",
                  make_noise_expression(0)),
      {});
  std::vector<Result> results = workspace.measure_tessar({"sieve(v, 20)", "v=" + input});
  workspace.add_peer(results, "gdal_sieve", "gdal_sieve.py",
                     {"gdal_sieve.py", "-q", "-st", "20", input, workspace.get_peer_output()}, 0);
  return results;
}

/// Times the cost from the centre of a DEM. r.cost takes the cost per cell of 10 m.
std::vector<Result> measure_cost_distance(const BenchContext& bench) {
  const Workspace workspace(bench);
  std::vector<Result> results = workspace.measure_tessar(
      {"cost_distance(dem, row() == 2048 and col() == 2048) / 10", "dem=" + workspace.make_dem()});
  workspace.add_grass_peer(results, "r.cost",
                           "input=dem output=peer.tif start_coordinates=520485,4979515 memory=1000",
                           1e-6, 0);
  return results;
}

/// A job whose time or memory could grow faster than its input.
struct ScalingCase {
  std::string name;
  std::string cells;  ///< The expression of the input `a`. `{0}` is its side length.
  Arguments arguments;
  Index side;
  std::string peer_operation;  ///< Empty if there is no peer.
};

/// Times a case beside its peer, and then on four times as many cells.
std::vector<Result> measure_scaling(const BenchContext& bench, const ScalingCase& scaling) {
  std::vector<Result> results;
  for (const Index side : {scaling.side, 2 * scaling.side}) {
    const Workspace workspace(bench);
    const std::string input =
        workspace.make_raster("a.tif", {side, side}, fmt::format(fmt::runtime(scaling.cells), side),
                              {"--type", "Float32"});
    results.push_back(
        workspace.measure_tessar(join_arguments(scaling.arguments, {"a=" + input}))[0]);
    if (side > scaling.side) {
      results.back().tool = "Tessar, four times";
    } else if (!scaling.peer_operation.empty()) {
      add_scipy_peer(bench, workspace, results, scaling.peer_operation, input);
    }
  }
  return results;
}

}  // namespace

std::vector<Case> make_distance_cases() {
  std::vector<Case> cases{
      {"distance-transform", "distance(v) on 4096 x 4096 cells", measure_distance},
      {"distance-sieve", "sieve(v, 20) of six classes on 4096 x 4096 cells", measure_sieve},
      {"distance-cost", "cost_distance from one cell of 4096 x 4096", measure_cost_distance}};
  const std::string noise = make_noise_expression(0) + " / 2147483647";
  const std::string channel =
      "r = row(); c = col(); bend = c == where(r % 4 == 2, {0} - 2, 1); "
      "where(r == 1 and c == 0, 0, where(min(r, c) > 0 and max(r, c) < {0} - 1 and (r % 2 == 1 or "
      "bend), 1, 9))";
  for (const ScalingCase& scaling : std::vector<ScalingCase>{
           {"channel", channel, {"flow_direction(a)"}, 1024, ""},
           {"gaussian", noise, {"gaussian(a, 300)"}, 3000, "gaussian"},
           {"box", noise, {"focal_mean(a, square(1000))", "--memory=64M"}, 3000, "box"},
           {"percentage",
            noise,
            {"zonal_percentage(a, row() // 500)", "--memory=64M"},
            1500,
            "percentage"}}) {
    cases.push_back(
        {"growth-" + scaling.name,
         fmt::format("{0}, on {1} x {1} cells and on four times as many", scaling.arguments[0],
                     scaling.side),
         [scaling](const BenchContext& bench) { return measure_scaling(bench, scaling); }});
  }
  return cases;
}

}  // namespace tessar::bench
