// Benchmarks `split` and `merge` against GDAL's tools, which compute no checksums.
#include <fmt/format.h>

#include "bench/raster_tools.hpp"
#include "core/shared_library.hpp"

namespace tessar::bench {
namespace {

/// Writes a 10980 x 10980 Float32 raster of noise, and returns its path.
std::string make_band(const Workspace& workspace) {
  return workspace.make_raster("band.tif", {10980, 10980},
                               fmt::format("float32({} % 10000)", make_noise_expression(0)), {});
}

/// Returns the command that splits the raster file `band` into blocks of `size` x `size` cells.
Arguments make_split_command(const std::string& band, const std::string& directory, int size) {
  return join_arguments({get_program_directory() / "raster-calc", "split", band, "-o", directory},
                        {"--size", std::to_string(size)});
}

/// Times `raster-calc split` against gdal_retile.py, with blocks of `size` x `size` cells.
std::vector<Result> measure_split(const BenchContext& bench, int size) {
  const Workspace workspace(bench);
  const std::string band = make_band(workspace);
  std::vector results{workspace.measure_command(
      make_split_command(band, workspace.get_path("blocks"), size), workspace.get_path("blocks"))};
  results[0].tool = "Tessar, cpu";
  workspace.add_peer(
      results, "gdal_retile", "gdal_retile.py",
      {"sh", "-c", R"(mkdir "$0" && gdal_retile.py -q -ps "$1" "$1" -targetDir "$0" "$2")",
       workspace.get_peer_output(), std::to_string(size), band},
      std::nullopt);
  return results;
}

/// Times `raster-calc merge` against GDAL's tools, with blocks of `size` x `size` cells.
std::vector<Result> measure_merge(const BenchContext& bench, int size) {
  const Workspace workspace(bench);
  const std::string directory = workspace.get_path("blocks");
  run_program(make_split_command(make_band(workspace), directory, size));
  std::vector results{workspace.measure_command({get_program_directory() / "raster-calc", "merge",
                                                 directory, "-o", workspace.get_path("cpu.tif")},
                                                workspace.get_path("cpu.tif"))};
  results[0].tool = "Tessar, cpu";
  workspace.add_peer(
      results, "gdal_translate", "gdalbuildvrt and gdal_translate",
      {"sh", "-c",
       R"(gdalbuildvrt -q "$0.vrt" "$0"/*.tif && gdal_translate -q -co TILED=YES "$0.vrt" "$1")",
       directory, workspace.get_peer_output()},
      0);
  return results;
}

}  // namespace

std::vector<Case> make_block_cases() {
  std::vector<Case> cases;
  for (const int size : {1024, 300}) {
    const std::string summary =
        fmt::format("10980 x 10980 Float32 cells, in blocks of {0} x {0}", size);
    cases.push_back({fmt::format("blocks-split-{}", size), summary,
                     [size](const BenchContext& bench) { return measure_split(bench, size); }});
    cases.push_back({fmt::format("blocks-merge-{}", size), summary,
                     [size](const BenchContext& bench) { return measure_merge(bench, size); }});
  }
  return cases;
}

}  // namespace tessar::bench
