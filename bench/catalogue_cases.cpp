// Benchmarks a catalogue of ten million points against OGR's indexed formats, and the map page.
#include <fmt/ranges.h>

#include <fstream>
#include <numbers>
#include <random>

#include "bench/raster_tools.hpp"
#include "core/shared_library.hpp"

namespace tessar::bench {
namespace {

/// Writes a CSV file of ten million points: half in 200 clusters, half uniform on 40 x 25 degrees.
void write_points(const std::string& path) {
  std::mt19937 rng(1);  // NOLINT(*-msc*): the same points each time
  std::uniform_real_distribution<double> uniform(0, 1);
  std::normal_distribution<double> normal(0, 0.3);
  const auto draw_point = [&] { return Point{-10 + 40 * uniform(rng), 35 + 25 * uniform(rng)}; };
  std::array<Point, 200> centres{};
  std::ranges::generate(centres, draw_point);
  std::ofstream file(path);
  file << "id,lon,lat,depth,name\n";
  for (int id = 0; id < 10'000'000; ++id) {
    const Point centre = centres.at(rng() % centres.size());
    const Point position =
        id % 2 == 0 ? draw_point() : Point{centre.x + normal(rng), centre.y + normal(rng)};
    file << fmt::format("{},{:.6f},{:.6f},{:.2f},well {}\n", id, position.x, position.y,
                        100 * uniform(rng), id % 9973);
  }
}

/// Returns a star with 40 vertices as WKT.
std::string make_star_polygon(Point centre, double radius) {
  std::vector<std::string> corners;
  for (int corner = 0; corner <= 40; ++corner) {
    const auto offset =
        std::polar(radius * (corner % 2 == 0 ? 1 : 0.6), corner % 40 * std::numbers::pi / 20);
    corners.push_back(
        fmt::format("{:.7f} {:.7f}", centre.x + offset.real(), centre.y + offset.imag()));
  }
  return fmt::format("POLYGON (({}))", fmt::join(corners, ","));
}

/// Returns the sorted values of the first column of a CSV file.
std::vector<Index> read_ids(const std::string& path) {
  std::vector<Index> ids;
  std::ifstream file(path);
  std::string line;
  for (std::getline(file, line); std::getline(file, line);) {
    ids.push_back(std::stoll(line.substr(line.starts_with('"') ? 1 : 0)));
  }
  std::ranges::sort(ids);
  return ids;
}

/// Indexes ten million points with Tessar and OGR, and times queries on them. The peers' files take
/// minutes to make, so the three cases share one instance.
class CatalogueBenchmark {
 public:
  explicit CatalogueBenchmark(const BenchContext& bench) : workspace_(bench) {
    const std::string table = workspace_.get_path("points.csv");
    write_points(table);
    index_results_.push_back(
        workspace_.measure_command({get_program_directory() / "raster-calc", "index", table, "-q",
                                    "-o", workspace_.get_path("points.db")},
                                   workspace_.get_path("points.db")));
    index_results_[0].tool = "Tessar, cpu";
    if (bench.should_run_peer("ogr2ogr")) formats_ = {"fgb", "gpkg"};
    for (const std::string& format : formats_) {
      const std::string file = workspace_.get_path("points." + format);
      Result& peer = index_results_.emplace_back(workspace_.measure_command(
          {"ogr2ogr", "-oo", "X_POSSIBLE_NAMES=lon", "-oo", "Y_POSSIBLE_NAMES=lat", "-oo",
           "AUTODETECT_TYPE=YES", "-a_srs", "EPSG:4326", "-nlt", "POINT", "-gt", "unlimited", file,
           table},
          file));
      peer.tool = "ogr2ogr, " + format;
      peer.is_peer = true;
    }
  }

  /// Returns each tool's time to build its spatial index, which the constructor measured.
  [[nodiscard]] std::vector<Result> get_index_results() const { return index_results_; }

  /// Times a query for the points in a star polygon of `radius` degrees.
  [[nodiscard]] std::vector<Result> measure_query(double radius) const {
    const Point centre{10, 47.5};
    const std::string polygon = make_star_polygon(centre, radius);
    const std::string tessar_output = workspace_.get_path("ours.csv");
    const std::string peer_output = workspace_.get_path("theirs.csv");
    std::vector results{workspace_.measure_command(
        {get_program_directory() / "raster-calc", "query", workspace_.get_path("points.db"),
         "--within", polygon, "-o", tessar_output},
        tessar_output)};
    const std::vector<Index> expected_ids = read_ids(tessar_output);
    results[0].tool = fmt::format("Tessar, {} points", expected_ids.size());
    for (const std::string& format : formats_) {
      Result& peer = results.emplace_back(workspace_.measure_command(
          {"ogr2ogr", "-spat", std::to_string(centre.x - radius), std::to_string(centre.y - radius),
           std::to_string(centre.x + radius), std::to_string(centre.y + radius), "-clipsrc",
           polygon, peer_output, workspace_.get_path("points." + format)},
          peer_output));
      peer.tool = "ogr2ogr, " + format;
      peer.is_peer = true;
      peer.difference = read_ids(peer_output) == expected_ids ? 0 : 1;
      peer.difference_unit = "points";
    }
    return results;
  }

 private:
  Workspace workspace_;
  std::vector<std::string> formats_;
  std::vector<Result> index_results_;
};

/// Times the first screen and two expression changes of `raster-calc view` in a headless browser.
std::vector<Result> measure_map_page(const BenchContext& bench) {
  const Workspace workspace(bench);
  Arguments command = make_python_command(bench, "map_page.py");
  command.insert(command.end(),
                 {workspace.get_path("times.json"), get_program_directory() / "raster-calc"});
  for (const int band : {0, 1}) {
    command.push_back(
        workspace.make_raster(fmt::format("{}.tif", band), {10980, 10980},
                              fmt::format("uint16(1 + {} % 10000)", make_noise_expression(band)),
                              {"--format", "COG", "--co", "COMPRESS=DEFLATE"}));
  }
  run_program(command);
  const Json times = read_json(workspace.get_path("times.json"));
  std::vector<Result> results;
  for (const auto& [step, seconds] : times.items()) {
    results.push_back({.tool = "Tessar, " + step, .command_seconds = seconds});
  }
  return results;
}

}  // namespace

std::vector<Case> make_catalogue_cases() {
  const auto shared = std::make_shared<std::optional<CatalogueBenchmark>>();
  const auto points = [shared](const BenchContext& bench) -> const CatalogueBenchmark& {
    return shared->has_value() ? **shared : shared->emplace(bench);
  };
  return {{"catalogue-index", "10 million points from CSV",
           [=](const BenchContext& bench) { return points(bench).get_index_results(); }},
          {"catalogue-small", "those in a star of 0.2 degrees, to CSV",
           [=](const BenchContext& bench) { return points(bench).measure_query(0.2); }},
          {"catalogue-large", "those in a star of 8 degrees, to CSV",
           [=](const BenchContext& bench) { return points(bench).measure_query(8); }},
          {"view-ndvi", "two deflated 10980 x 10980 files with overviews, in headless Chromium",
           measure_map_page}};
}

}  // namespace tessar::bench
