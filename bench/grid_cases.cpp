// Benchmarks warps and mosaics, from file to file, against GDAL's programs.
#include <fmt/ranges.h>

#include <array>
#include <cmath>
#include <cstdlib>

#include "bench/raster_tools.hpp"
#include "core/regrid/longitude.hpp"
#include "core/shared_library.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/target_grid.hpp"

namespace tessar::bench {
namespace {

/// A smooth surface, on which the 0.125 cells of gdalwarp's default error change a value by 0.04%.
constexpr const char* smooth_surface =
    "float32(1500 + 600 * sin(row() / 310) * cos(col() / 270) + 40 * sin((row() + 2 * col()) / "
    "23))";

/// Returns GDAL's `program` from $TESSAR_GDAL_BIN, where `./dev bench` installs the latest release,
/// or else from the PATH.
std::string find_gdal_program(const std::string& program) {
  const char* directory = std::getenv("TESSAR_GDAL_BIN");  // NOLINT(concurrency-mt-unsafe)
  return directory != nullptr ? fmt::format("{}/{}", directory, program) : program;
}

/// Times a bilinear warp of `input` onto `target`, whose resolution and bounds are set, and the
/// same with gdalwarp on all cores. The results are compared except for `border` cells.
std::vector<Result> measure_warp(const Workspace& workspace, const std::string& input,
                                 const geo::TargetGridOptions& target, bool has_control_points,
                                 Index border) {
  const std::string size = fmt::to_string(target.resolution.value_or(Point{}).x);
  Arguments bounds;
  for (const double edge : target.bounds.value_or(std::array<double, 4>{})) {
    bounds.push_back(fmt::to_string(edge));
  }
  std::vector<Result> results = workspace.measure_tessar(
      join_arguments({"a", "a=" + input, "--resample=bilinear", "--target-crs", target.crs,
                      "--resolution", size, "--bounds"},
                     bounds));
  Arguments command{find_gdal_program("gdalwarp"),
                    "-q",
                    "-r",
                    "bilinear",
                    "-multi",
                    "-wo",
                    "NUM_THREADS=ALL_CPUS",
                    "-co",
                    "TILED=YES",
                    "-t_srs",
                    target.crs,
                    "-tr",
                    size,
                    size,
                    "-te"};
  command.append_range(join_arguments(bounds, {input, workspace.get_peer_output()}));
  if (has_control_points) {
    // gdalwarp tests its approximation only at midpoints, and misses a spline by 0.7% of the
    // largest value. Its default is therefore only timed, and its exact warp is compared.
    command.emplace_back("-tps");
    workspace.add_peer(results, "gdal", "gdalwarp", command, std::nullopt);
    command.insert(command.end(), {"-et", "0"});
  }
  workspace.add_peer(results, "gdal", has_control_points ? "gdalwarp -et 0" : "gdalwarp", command,
                     1e-3, border);
  return results;
}

std::vector<Result> measure_reprojection(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string input = workspace.make_raster("a.tif", {10980, 10980}, smooth_surface, {});
  geo::TargetGridOptions target{"EPSG:32634", Point{10, 10}};
  const Grid grid = geo::make_target_grid(geo::open_raster({input}, {}, {})->grid, target);
  const auto [low, high] = regrid::MapTransform(grid).get_extent();
  target.bounds = {low.x, low.y, high.x, high.y};
  // The border contains the rotated input's edges, where the two tools may differ by a cell.
  return measure_warp(workspace, input, target, false, 900);
}

/// Times the geocoding of a scene with the size and the 210 control points of a Sentinel-1 preview.
std::vector<Result> measure_geocoding(const BenchContext& bench) {
  const Workspace workspace(bench);
  Arguments command{"gdal_translate", "-q", "-a_srs", "EPSG:4326"};
  for (int row = 0; row < 10; ++row) {
    for (int column = 0; column < 21; ++column) {
      // The sine stands for the displacement by terrain.
      const double longitude =
          10 + 0.17 * column - 0.05 * row + 0.004 * std::sin(column * 1.7 + row * row);
      command.insert(command.end(),
                     {"-gcp", fmt::to_string(64 * column), fmt::to_string(93 * row),
                      fmt::to_string(longitude), fmt::to_string(47 - 0.02 * column - 0.17 * row)});
    }
  }
  const std::string input = workspace.get_path("scene.tif");
  run_program(join_arguments(
      command, {workspace.make_raster("a.tif", {837, 1280}, smooth_surface, {}), input}));
  return measure_warp(workspace, input,
                      {"EPSG:4326", Point{0.0016, 0.0016}, std::array{9.7, 44.3, 13.22, 47.82}},
                      true, 780);
}

/// Times raster-calc with `arguments` and `gdal raster mosaic` on `side` x `side` tiles.
std::vector<Result> measure_tiles(const BenchContext& bench, Index side,
                                  const Arguments& arguments) {
  const Workspace workspace(bench);
  const std::string whole =
      workspace.make_raster("whole.tif", {256 * side, 256 * side},
                            fmt::format("uint16({} % 9999)", make_noise_expression(0)), {});
  run_program({get_program_directory() / "raster-calc", "split", whole, "-q", "--size=256", "-o",
               workspace.get_path("tiles")});
  const std::string pattern = workspace.get_path("tiles/*.tif");
  std::vector<Result> results =
      workspace.measure_tessar(join_arguments(arguments, {"s=" + pattern}));
  Arguments command{find_gdal_program("gdal"), "raster", "mosaic", "-q", "--co", "TILED=YES"};
  for (const geo::InputName& name : geo::match_files(pattern).names) command.push_back(name.file);
  workspace.add_peer(results, "gdal", "gdal raster mosaic",
                     join_arguments(command, {workspace.get_peer_output()}), 0);
  return results;
}

}  // namespace

std::vector<Case> make_grid_cases() {
  std::vector<Case> cases{
      {"warp-bilinear", "10980 x 10980 Float32 into the next UTM zone", measure_reprojection},
      {"warp-control-points", "1280 x 837 with 210 control points to 2200 x 2200",
       measure_geocoding},
      {"mosaic", "mosaic(s) of 900 tiles of 256 x 256 UInt16",
       [](const BenchContext& bench) { return measure_tiles(bench, 30, {"mosaic(s)"}); }}};
  for (const Index side : {10, 20, 30}) {
    cases.push_back({fmt::format("growth-tiles-{}", side * side),
                     fmt::format("max(s) --extent union over {} adjacent tiles", side * side),
                     [side](const BenchContext& bench) {
                       return measure_tiles(bench, side, {"max(s)", "--extent=union"});
                     }});
  }
  return cases;
}

}  // namespace tessar::bench
