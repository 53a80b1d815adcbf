// Support for the raster cases: seeded inputs, timed commands, and the comparison of results.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "bench/harness.hpp"
#include "io/files/paths.hpp"

namespace tessar::bench {

/// Returns an expression for pseudo-random integers below 2^31, from each cell's row and column.
std::string make_noise_expression(int seed);

/// Compares pairs of values: accumulates their largest absolute difference, relative to the largest
/// expected magnitude. It is infinite if only one value of a pair is NaN.
class Difference {
 public:
  void add_pair(double expected, double actual);
  [[nodiscard]] double get_relative() const {
    return max_difference_ == 0 ? 0 : max_difference_ / max_value_;
  }

 private:
  double max_difference_ = 0;
  double max_value_ = 0;
};

/// Returns the relative difference of two raster files, excluding `border` cells along each edge.
double compare_rasters(const std::string& expected, const std::string& actual, Index border);

/// A temporary directory in which one case creates its inputs and runs its commands.
class Workspace {
 public:
  explicit Workspace(const BenchContext& bench) : bench_(bench), directory_(bench.directory) {}

  [[nodiscard]] std::string get_path(const std::string& name) const {
    return directory_.get_path() / name;
  }
  /// Returns the path of the raster that a peer's command must write.
  [[nodiscard]] std::string get_peer_output() const { return get_path("peer.tif"); }

  /// Evaluates `expression` on a 10 m grid into the file `name`, and returns its path.
  [[nodiscard]] std::string make_raster(const std::string& name, Shape shape,
                                        const std::string& expression,
                                        const Arguments& options) const;

  /// Writes dem.tif, 4096 x 4096 Float32 cells of hills with noise, and returns its path.
  [[nodiscard]] std::string make_dem() const;

  /// Times raster-calc with `arguments` on each device. `launcher` precedes the program's name.
  [[nodiscard]] std::vector<Result> measure_tessar(const Arguments& arguments,
                                                   const Arguments& launcher = {}) const;

  /// Times `command` if the peer `name` is selected, and appends it to `results` as `tool`. With a
  /// `tolerance`, compares `get_peer_output()` with Tessar's output, except `border` edge cells.
  void add_peer(std::vector<Result>& results, const std::string& name, const std::string& tool,
                const Arguments& command, std::optional<double> tolerance = 1e-6,
                Index border = 0) const;

  /// Times a GRASS module that reads dem.tif and writes its output through GDAL. The time excludes
  /// the start-up of GRASS.
  void add_grass_peer(std::vector<Result>& results, const std::string& module,
                      const std::string& options, std::optional<double> tolerance,
                      Index border) const;

  /// Measures the best time and the peak memory of `command`. `output` is removed before each run.
  [[nodiscard]] Result measure_command(const Arguments& command, const std::string& output) const;

 private:
  const BenchContext& bench_;
  io::TemporaryDirectory directory_;
};

}  // namespace tessar::bench
