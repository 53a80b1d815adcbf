#include "bench/raster_tools.hpp"

#include <cmath>
#include <fstream>

#include "core/regrid/nan_filled_source.hpp"
#include "core/shared_library.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::bench {

double compare_rasters(const std::string& expected, const std::string& actual, Index border) {
  const std::array sources{regrid::fill_nodata_with_nan(geo::open_raster({expected}, {}, {})),
                           regrid::fill_nodata_with_nan(geo::open_raster({actual}, {}, {}))};
  const Shape shape = sources[0]->grid.shape;
  const auto bands = static_cast<int>(sources[0]->bands.size());
  if (shape != sources[1]->grid.shape || bands != std::ssize(sources[1]->bands)) {
    return std::numeric_limits<double>::infinity();
  }
  Difference difference;
  const Window inside{border, border, {shape.rows - 2 * border, shape.columns - 2 * border}};
  for (int band = 0; band < bands; ++band) {
    for (Index row = 0; row < shape.rows; row += 256) {
      const Window window = inside.intersect_with({row, 0, {256, shape.columns}});
      if (window.empty()) continue;
      std::array<AlignedBuffer, 2> cells;
      for (std::size_t side = 0; side < 2; ++side) {
        cells.at(side) = AlignedBuffer(window.shape.count_cells() * sizeof(double));
        sources.at(side)->read_window(
            window, std::array{BandCells{band, cells.at(side).get_pointer<std::byte>()}});
      }
      const auto at = [&](std::size_t side, Index i) {
        return sources.at(side)->bands[0].format.type == CellType::f32
                   ? cells.at(side).get_pointer<float>()[i]
                   : cells.at(side).get_pointer<double>()[i];
      };
      for (Index i = 0; i < window.shape.count_cells(); ++i) {
        difference.add_pair(at(0, i), at(1, i));
      }
    }
  }
  return difference.get_relative();
}

std::string make_noise_expression(int seed) {
  return fmt::format(
      "((((row() * 40503 + col() * 7919 + {}) % 2147483647) ** 2 >> 7) * 29 % 2147483647)",
      1000003 * (seed + 1));
}

void Difference::add_pair(double expected, double actual) {
  if (std::isnan(expected) != std::isnan(actual)) {
    max_difference_ = std::numeric_limits<double>::infinity();
  }
  if (std::isnan(expected) || std::isnan(actual)) return;
  if (expected != actual) max_difference_ = std::max(max_difference_, std::abs(expected - actual));
  if (std::isfinite(expected)) max_value_ = std::max(max_value_, std::abs(expected));
}

std::string Workspace::make_raster(const std::string& name, Shape shape,
                                   const std::string& expression, const Arguments& options) const {
  io::write_bytes(
      get_path("grid.vrt"),
      {fmt::format(R"(<VRTDataset rasterXSize="{}" rasterYSize="{}"><SRS>EPSG:32633</SRS>
<GeoTransform>5e5, 10, 0, 5e6, 0, -10</GeoTransform><VRTRasterBand band="1"/></VRTDataset>)",
                   shape.columns, shape.rows)});
  const std::string program = get_program_directory() / "raster-calc";
  run_program(join_arguments(
      {program, expression, "grid=" + get_path("grid.vrt"), "-q", "-o", get_path(name)}, options));
  return get_path(name);
}

std::string Workspace::make_dem() const {
  const std::string hills =
      "1500 + 600 * sin(row() / 310) * cos(col() / 270) + 40 * sin((row() + 2 * col()) / 23)";
  return make_raster("dem.tif", {4096, 4096},
                     fmt::format("{} + {} % 1000 / 250", hills, make_noise_expression(0)),
                     {"--type", "Float32"});
}

Result Workspace::measure_command(const Arguments& command, const std::string& output) const {
  Result result;
  result.command_seconds = measure_best_time(
      [&] {
        std::filesystem::remove_all(output);
        return run_program(command);
      },
      3);
  // A process inherits its parent's peak memory, so the small `time` program is the parent.
  if (!is_on_path("time") || result.command_seconds > 20) return result;
  std::filesystem::remove_all(output);
  run_program(join_arguments({"time", "-f", "%M", "-o", get_path("peak.txt")}, command));
  std::ifstream(get_path("peak.txt")) >> result.peak_bytes;
  result.peak_bytes *= 1024;
  return result;
}

std::vector<Result> Workspace::measure_tessar(const Arguments& arguments,
                                              const Arguments& launcher) const {
  std::vector<Result> results;
  for (const std::string device : {"cpu", "cuda", "auto"}) {
    if (device != "cpu" && bench_.gpu == nullptr) break;
    Arguments command = launcher;
    command.insert(command.end(), {get_program_directory() / "raster-calc", "-q", "--device",
                                   device, "-o", get_path(device + ".tif")});
    command.insert(command.end(), arguments.begin(), arguments.end());
    Result& result = results.emplace_back(measure_command(command, get_path(device + ".tif")));
    result.tool = "Tessar, " + device;
    result.on_gpu = device == "cuda";
    result.tolerance = 1e-6;
    if (device != "cpu") {
      result.difference = compare_rasters(get_path("cpu.tif"), get_path(device + ".tif"), 0);
    }
  }
  return results;
}

void Workspace::add_peer(std::vector<Result>& results, const std::string& name,
                         const std::string& tool, const Arguments& command,
                         std::optional<double> tolerance, Index border) const {
  if (!bench_.should_run_peer(name)) return;
  Result result;
  try {
    result = measure_command(command, get_peer_output());
  } catch (const Error& error) {
    result.skip_reason = std::string(error.what()).substr(0, 100);
  }
  result.tool = tool;
  result.is_peer = true;
  result.tolerance = tolerance.value_or(0);
  if (tolerance && result.skip_reason.empty()) {
    result.difference = compare_rasters(get_path("cpu.tif"), get_peer_output(), border);
  }
  results.push_back(result);
}

void Workspace::add_grass_peer(std::vector<Result>& results, const std::string& module,
                               const std::string& options, std::optional<double> tolerance,
                               Index border) const {
  if (!bench_.should_run_peer("grass")) return;
  io::write_bytes(get_path("module.sh"), {fmt::format(R"sh(set -e
cd "$(dirname "$0")"
r.external -o input=dem.tif output=dem --quiet
g.region raster=dem
r.external.out directory="$PWD" format=GTiff --quiet
start=$(date +%s%N)
{} {} --overwrite --quiet
echo $(($(date +%s%N) - start)) >>nanoseconds
)sh",
                                                      module, options)});
  add_peer(
      results, "grass", "GRASS " + module,
      {"sh", "-c", R"(grass --tmp-location XY --exec sh "$0" 2>/dev/null)", get_path("module.sh")},
      tolerance, border);
  std::ifstream times(get_path("nanoseconds"));
  for (double nanoseconds = 0; times >> nanoseconds;) {
    results.back().command_seconds = std::min(results.back().command_seconds, nanoseconds / 1e9);
  }
}

}  // namespace tessar::bench
