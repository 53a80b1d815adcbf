// Benchmarks long time series in NetCDF files: the functions along time, and the growth of the cost
// with the number of time steps.
#include <fmt/ranges.h>

#include <ranges>

#include "bench/raster_tools.hpp"
#include "core/shared_library.hpp"

namespace tessar::bench {
namespace {

/// A job on the variable `v`. `name` selects its equivalent in peers/series_xarray.py.
struct SeriesJob {
  std::string name;
  std::string expression;
  std::string peer;
};

/// Writes `step_count` daily Float32 layers to the NetCDF file `name`, and returns its path.
/// `nodata_percent` of the cells are NoData.
std::string make_daily_series(const Workspace& workspace, const std::string& name, int step_count,
                              Shape shape, int nodata_percent) {
  const std::string grid = workspace.make_raster(name + ".tif", shape, "row()", {});
  const std::string script = workspace.get_path("series.txt");
  io::write_bytes(
      script, {fmt::format("day = stack({}); n = ({} + day * day * 7919) % 1000003 * 7717 % 10007\n"
                           "v = where(n % 100 < {}, nodata, float32(270 + 0 * grid + n / 1000 + "
                           "10 * cos(day / 58.13) + day / 3650))",
                           fmt::join(std::views::iota(0, step_count), ", "),
                           make_noise_expression(0), nodata_percent)});
  const std::string undated = workspace.get_path("undated_" + name);
  const std::string program = get_program_directory() / "raster-calc";
  run_program({program, "-f", script, "grid=" + grid, "-q", "-o", undated});
  run_program({program, "v", "v=" + undated, "--times", "1990-01-01/1 day", "-q", "-o",
               workspace.get_path(name)});
  return workspace.get_path(name);
}

/// Times `job` on `input` as `tool`. It writes tessar.nc, or report.json if it prints numbers.
Result measure_series_job(const Workspace& workspace, const SeriesJob& job,
                          const std::string& input, const std::string& tool, Arguments options) {
  const std::string output = workspace.get_path(job.name == "means" ? "report.json" : "tessar.nc");
  options.insert(options.end(), {job.name == "means" ? "--report" : "-o", output});
  Result result =
      workspace.measure_command(join_arguments({get_program_directory() / "raster-calc", "-q",
                                                "--device=cpu", job.expression, "v=" + input},
                                               options),
                                output);
  result.tool = tool;
  return result;
}

/// Times the peer of `job`, which compares its result with the latest of `measure_series_job`.
void add_series_peer(const BenchContext& bench, const Workspace& workspace, const SeriesJob& job,
                     const std::string& input, std::vector<Result>& results) {
  if (!bench.should_run_peer(job.peer)) return;
  Result& peer = results.emplace_back(
      run_peer(bench, "series_xarray.py", {job.name, input, workspace.get_path("")}));
  peer.difference = read_json(workspace.get_path("difference.json")).get<double>();
  peer.tolerance = 1e-4;  // Anomalies are small beside the rounding of the peer's float32 means.
}

/// Times anomalies, their interpolation, a rolling mean and a trend over ten years of days.
std::vector<Result> measure_ten_years(const BenchContext& bench) {
  const SeriesJob job{"analysis",
                      "a = interpolate(anomaly(v, 'month')); "
                      "stack(smooth=rolling_mean(a, '30 days'), trend=trend(a))",
                      "xarray"};
  const Workspace workspace(bench);
  const std::string input = make_daily_series(workspace, "days.nc", 3650, {100, 100}, 10);
  std::vector results{measure_series_job(workspace, job, input, "Tessar, cpu", {})};
  add_series_peer(bench, workspace, job, input, results);
  return results;
}

/// Times `job` on 10,000 time steps, on a quarter of them, and within 64 MiB.
std::vector<Result> measure_series_growth(const BenchContext& bench, const SeriesJob& job) {
  const Workspace workspace(bench);
  const std::string quarter = make_daily_series(workspace, "short.nc", 2500, {40, 40}, 0);
  const std::string input = make_daily_series(workspace, "long.nc", 10'000, {40, 40}, 0);
  const Result shorter = measure_series_job(workspace, job, quarter, "Tessar, 2,500 steps", {});
  std::vector results{measure_series_job(workspace, job, input, "Tessar, cpu", {}),
                      measure_series_job(workspace, job, input, "Tessar, 64 MiB", {"--memory=64M"}),
                      shorter};
  add_series_peer(bench, workspace, job, input, results);
  return results;
}

}  // namespace

std::vector<Case> make_series_cases() {
  std::vector<Case> cases{
      {"time-series",
       "anomalies, interpolation, a rolling mean and a trend: 3,650 days of 100 x 100",
       measure_ten_years}};
  for (const SeriesJob& job :
       {SeriesJob{"cells", "v - 273.15", "xarray"}, SeriesJob{"means", "global_mean(v)", "numpy"},
        SeriesJob{"medians", "median(focal_median(v))", "scipy"}}) {
    cases.push_back(
        {"growth-series-" + job.name, job.expression + ", on 10,000 time steps of 40 x 40",
         [job](const BenchContext& bench) { return measure_series_growth(bench, job); }});
  }
  return cases;
}

}  // namespace tessar::bench
