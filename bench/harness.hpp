// The types of benchmark cases and results, and functions that run and time programs. A peer is
// another tool or library that Tessar is timed against.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "compute/device.hpp"
#include "runtime/job.hpp"

namespace tessar::bench {

using runtime::Json;
using Arguments = std::vector<std::string>;

/// One tool's measurements for one case. Members that do not apply are zero.
struct Result {
  std::string tool;
  bool is_peer = false;
  bool on_gpu = false;
  std::string skip_reason;     ///< Empty if the tool ran.
  double compute_seconds = 0;  ///< The time of the computation alone.
  double command_seconds = 0;  ///< The wall time of the whole process.
  double peak_bytes = 0;
  std::optional<double> limit_fraction;  ///< The achieved fraction of the hardware's limit.
  std::optional<double> difference;      ///< Relative difference from Tessar's CPU result.
  std::string difference_unit = "cells";
  double tolerance = 0;

  [[nodiscard]] bool is_within_tolerance() const { return !difference || *difference <= tolerance; }
};

/// The settings and the hardware limits that all cases share.
struct BenchContext {
  std::filesystem::path directory;  ///< For inputs and outputs.
  std::string python;
  std::vector<std::string> peers;  ///< The peers to run; empty for all.
  double cpu_flops = 0;
  Device* gpu = nullptr;
  Bandwidths cpu_bandwidths;
  Bandwidths gpu_bandwidths;

  [[nodiscard]] bool should_run_peer(const std::string& peer) const;
};

/// A named benchmark, which times Tessar and its peers on one problem.
struct Case {
  std::string name;
  std::string summary;
  std::function<std::vector<Result>(const BenchContext&)> run_case;
};

/// Each of these functions returns one group of benchmark cases, without running them.
std::vector<Case> make_sar_cases();
std::vector<Case> make_projection_cases();
std::vector<Case> make_calc_file_cases();
std::vector<Case> make_calc_memory_cases();
std::vector<Case> make_focal_file_cases();
std::vector<Case> make_grid_cases();
std::vector<Case> make_region_cases();
std::vector<Case> make_distance_cases();
std::vector<Case> make_catalogue_cases();
std::vector<Case> make_block_cases();
std::vector<Case> make_cluster_cases();
std::vector<Case> make_shape_cases();
std::vector<Case> make_command_cases();
std::vector<Case> make_series_cases();
std::vector<Case> make_growth_cases();
std::vector<Case> make_input_cases();
std::vector<Case> make_python_cases();

/// Returns `first` followed by `second`.
inline Arguments join_arguments(Arguments first, const Arguments& second) {
  first.append_range(second);
  return first;
}

/// Returns whether an executable named `program` is in a directory of $PATH.
bool is_on_path(const std::string& program);

/// Returns the command that runs `script` from `peers/`.
Arguments make_python_command(const BenchContext& bench, const std::string& script);

/// Runs a program and returns its wall time in seconds. Throws if it fails.
double run_program(const Arguments& command);

/// Returns the minimum of `measure_once()` over `min_runs` runs, or up to 15 within one second.
/// A run of over 20 seconds is not repeated.
double measure_best_time(const std::function<double()>& measure_once, int min_runs = 2);

Json read_json(const std::filesystem::path& path);

/// Runs the Python `script` from `peers/`, and returns the measurements that it records. The script
/// receives the path of a JSON file for them, followed by `arguments`.
Result run_peer(const BenchContext& bench, const std::string& script, const Arguments& arguments);

}  // namespace tessar::bench
