// Benchmarks the fit of off-grid scatterers against Newtonized OMP in NumPy.
#include <algorithm>
#include <cmath>

#include "bench/sar_harness.hpp"
#include "bench/sar_inputs.hpp"
#include "core/scatterer.hpp"
#include "io/arrays/array_file.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::bench {
namespace {

/// Returns the largest distance from a point of `from` to the nearest one of `to`.
double find_max_point_distance(std::span<const Scatterer> from, std::span<const Scatterer> to) {
  double max_distance = 0;
  for (const Scatterer& point : from) {
    double distance = HUGE_VAL;
    for (const Scatterer& other : to) {
      distance = std::min(
          distance, std::hypot(point.range - other.range, point.cross_range - other.cross_range));
    }
    max_distance = std::max(max_distance, distance);
  }
  return max_distance;
}

/// Reads the rows and the columns of the points that the most recent run has listed.
std::vector<Scatterer> read_listed_points(const BenchContext& bench) {
  const io::TextTable table(bench.directory / "points.csv", MemoryLimit());
  std::vector<Scatterer> points;
  for (std::size_t row = 1; row < table.get_row_count(); ++row) {
    const auto fields = table.get_fields(row);
    points.push_back({std::stod(std::string(fields.at(0))), std::stod(std::string(fields.at(1)))});
  }
  return points;
}

/// Times sar-cs-image and the peer on `scene`, and compares their positions.
std::vector<Result> measure_point_fit(const BenchContext& bench, const Scene& scene) {
  io::write_array(bench.directory / "echo.npy", make_echo(scene).samples, "");
  const std::string list = bench.directory / "points.csv";
  std::vector<Result> results{
      measure_imaging(bench, {"--method", "fft", "--scatterers", list, "--device", "cpu"})};
  results[0].tool = "Tessar, cpu";
  if (!bench.should_run_peer("numpy")) return results;

  const std::vector<Scatterer> expected = read_listed_points(bench);
  Result& peer =
      results.emplace_back(run_peer(bench, "nomp.py", {bench.directory / "echo.npy", list}));
  if (!peer.skip_reason.empty()) return results;
  const std::vector<Scatterer> actual = read_listed_points(bench);
  peer.difference_unit = "pixels";
  peer.difference = std::max(find_max_point_distance(actual, expected),
                             find_max_point_distance(expected, actual));
  peer.tolerance = 0.01;
  return results;
}

}  // namespace

std::vector<Case> make_point_cases() {
  const auto make_case = [](const char* name, const Scene& scene) {
    return Case{name,
                fmt::format("{}, {} kept, {} points", scene.shape.to_string(),
                            scene.kept.to_string(), scene.scatterers),
                [scene](const BenchContext& bench) { return measure_point_fit(bench, scene); }};
  };
  return {make_case("sar-points", {{256, 256}, {180, 180}, 30}),
          make_case("sar-points-tiny", {{64, 64}, {64, 64}, 8})};
}

}  // namespace tessar::bench
