// Benchmarks zonal statistics, temporal means and hydrology from file to file.
#include <fmt/format.h>

#include <cmath>
#include <cstdlib>
#include <numbers>
#include <random>

#include "bench/raster_tools.hpp"
#include "core/shared_library.hpp"
#include "io/files/paths.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::bench {
namespace {

/// Writes a GeoPackage of 100 x 100 irregular, slightly overlapping polygons that cover most of a
/// square of `side` metres, and returns its path.
std::string make_fields(const Workspace& workspace, double side) {
  std::mt19937 rng(1);  // NOLINT(*-msc*): the same fields each time
  std::uniform_real_distribution<double> draw_radius(0.4, 0.62);
  const double pitch = side / 100;
  std::string text = "WKT,id\n";
  for (int field = 0; field < 10000; ++field) {
    const auto [row, column] = std::div(field, 100);
    std::vector<std::string> corners;
    for (int corner = 0; corner < 48; ++corner) {
      const auto offset = std::polar(draw_radius(rng), corner * std::numbers::pi / 24);
      corners.push_back(fmt::format("{:.2f} {:.2f}", 5e5 + pitch * (column + 0.5 + offset.real()),
                                    5e6 - pitch * (row + 0.5 + offset.imag())));
    }
    text += fmt::format("\"POLYGON (({},{}))\",{}\n", fmt::join(corners, ","), corners[0], field);
  }
  io::write_bytes(workspace.get_path("fields.csv"), {text});
  run_program({"ogr2ogr", "-a_srs", "EPSG:32633", "-select", "id",
               workspace.get_path("fields.gpkg"), workspace.get_path("fields.csv")});
  return workspace.get_path("fields.gpkg");
}

/// Returns the relative difference between the second columns of two CSV files.
double compare_mean_tables(const std::string& expected, const std::string& actual) {
  const std::array tables{io::TextTable(expected, {}), io::TextTable(actual, {})};
  if (tables[0].get_row_count() != tables[1].get_row_count()) {
    return std::numeric_limits<double>::infinity();
  }
  Difference difference;
  for (std::size_t row = 1; row < tables[0].get_row_count(); ++row) {
    difference.add_pair(std::stod(std::string(tables[0].get_fields(row)[1])),
                        std::stod(std::string(tables[1].get_fields(row)[1])));
  }
  return difference.get_relative();
}

/// Times the coverage-weighted means of a raster over 10,000 polygons against exactextract.
std::vector<Result> measure_zones(const BenchContext& bench) {
  const Workspace workspace(bench);
  const std::string band = workspace.make_raster(
      "band.tif", {10980, 10980}, fmt::format("float32({} % 10000)", make_noise_expression(0)), {});
  const std::string fields = make_fields(workspace, 109800);
  const std::string table = workspace.get_path("cpu.csv");
  std::vector results{workspace.measure_command(
      {get_program_directory() / "raster-calc", "zonal", "a", "a=" + band, "--zones", fields,
       "--id", "id", "--stats", "mean", "--coverage", "exact", "-q", "-o", table},
      table)};
  results[0].tool = "Tessar, cpu";
  if (!bench.should_run_peer("exactextract")) return results;
  for (const char* strategy : {"feature-sequential", "raster-sequential"}) {
    Result& peer = results.emplace_back(run_peer(
        bench, "zones_exactextract.py", {band, fields, strategy, workspace.get_path("peer.csv")}));
    peer.difference = compare_mean_tables(table, workspace.get_path("peer.csv"));
    peer.difference_unit = "means";
    peer.tolerance = 1e-6;
  }
  return results;
}

/// Times the monthly means of 365 daily NetCDF layers of `shape` against xarray.
std::vector<Result> measure_monthly_means(const BenchContext& bench, Shape shape, bool deflated) {
  const Workspace workspace(bench);
  std::vector<int> days(365);
  std::ranges::iota(days, 0);
  const std::string year = workspace.make_raster(
      "year.tif", shape,
      fmt::format("n = ({} + stack({}) * 7919) % 1000; where(n < 50, nodata, float32(n / 25))",
                  make_noise_expression(0), fmt::join(days, ", ")),
      {});
  std::string file = workspace.get_path("year.nc");
  run_program({get_program_directory() / "raster-calc", "t", "t=" + year, "--times",
               "2023-01-01/1 day", "-q", "-o", file});
  if (deflated) {
    const std::string plain = std::exchange(file, workspace.get_path("deflated.nc"));
    run_program({"nccopy", "-d1", "-s", "-c",
                 fmt::format("time/1,y/{},x/{}", shape.rows, shape.columns), plain, file});
  }
  std::vector<Result> results =
      workspace.measure_tessar({"temporal_mean(t, '1 month')", "t=" + file});
  if (!bench.should_run_peer("xarray")) return results;
  for (const char* layers : {"10", "31", "92"}) {
    Result& peer = results.emplace_back(
        run_peer(bench, "months_xarray.py", {file, layers, workspace.get_path("peer.nc")}));
    peer.difference =
        compare_rasters(workspace.get_path("cpu.tif"), workspace.get_path("peer.nc"), 0);
    peer.tolerance = 1e-6;
  }
  return results;
}

/// Times RichDEM on the workspace's DEM, and appends its result to `results`.
void add_richdem(BenchContext bench, const Workspace& workspace, std::vector<Result>& results) {
  if (!bench.should_run_peer("richdem")) return;
  // NOLINTNEXTLINE(concurrency-mt-unsafe): nothing sets the environment
  if (const char* python = std::getenv("TESSAR_RICHDEM_PYTHON")) bench.python = python;
  run_program({"gdal_translate", "-q", "-of", "ENVI", workspace.get_path("dem.tif"),
               workspace.get_path("dem.raw")});
  Result& peer = results.emplace_back(run_peer(
      bench, "water_richdem.py", {workspace.get_path("dem.raw"), workspace.get_path("peer.raw")}));
  if (!peer.skip_reason.empty()) return;
  std::filesystem::copy(workspace.get_path("dem.hdr"), workspace.get_path("peer.hdr"));
  run_program({get_program_directory() / "raster-calc", "fill(dem)",
               "dem=" + workspace.get_path("dem.tif"), "-q", "-o",
               workspace.get_path("filled.tif")});
  peer.difference =
      compare_rasters(workspace.get_path("filled.tif"), workspace.get_path("peer.raw"), 0);
  peer.difference_unit = "heights";
}

/// Times depression filling, flow direction and flow accumulation against GRASS and RichDEM.
std::vector<Result> measure_hydrology(const BenchContext& bench) {
  const Workspace workspace(bench);
  Arguments arguments{"float64(flow_accumulation(flow_direction(fill(dem))))",
                      "dem=" + workspace.make_dem()};
  std::vector<Result> results = workspace.measure_tessar(arguments);

  const std::string low_memory_output = workspace.get_path("lean.tif");
  arguments.insert(arguments.begin(), {get_program_directory() / "raster-calc", "--memory", "16MiB",
                                       "-q", "-o", low_memory_output});
  Result& result = results.emplace_back(workspace.measure_command(arguments, low_memory_output));
  result.tool = "Tessar, --memory 16MiB";
  result.difference = compare_rasters(workspace.get_path("cpu.tif"), low_memory_output, 0);

  workspace.add_grass_peer(results, "r.watershed",
                           "-s elevation=dem accumulation=peer.tif drainage=drainage.tif",
                           std::nullopt, 0);
  add_richdem(bench, workspace, results);
  return results;
}

}  // namespace

std::vector<Case> make_region_cases() {
  return {
      {"zones-exact", "exact-coverage means of 10,000 polygons on 10980 x 10980 cells",
       measure_zones},
      {"time-months", "monthly means of 365 NetCDF layers of 720 x 1440",
       [](const BenchContext& bench) { return measure_monthly_means(bench, {720, 1440}, false); }},
      {"time-months-deflate", "the same of 360 x 720, each a deflated chunk",
       [](const BenchContext& bench) { return measure_monthly_means(bench, {360, 720}, true); }},
      {"water-flow", "fill, direction and accumulation on a 4096 x 4096 Float32 DEM",
       measure_hydrology}};
}

}  // namespace tessar::bench
