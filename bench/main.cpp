// The tessar-bench program: selects cases, runs them and prints their results.
#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <cstdio>

#include "apps/common/command_line.hpp"
#include "apps/common/console.hpp"
#include "bench/table.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/files/paths.hpp"
#include "options/common/value_parsers.hpp"

namespace tessar::bench {
namespace {

/// The command-line options of tessar-bench.
struct Options {
  std::vector<std::string> patterns;
  std::vector<std::string> peers;
  std::string python = "python3";
  std::string json;
  bool list = false;
  bool overwrite = false;
};

/// Returns the cases whose names match a glob in `patterns`, or all cases if it is empty.
std::vector<Case> select_cases(const std::vector<std::string>& patterns) {
  std::vector<Case> cases;
  for (const auto& more :
       {make_sar_cases(), make_projection_cases(), make_calc_file_cases(), make_calc_memory_cases(),
        make_focal_file_cases(), make_grid_cases(), make_region_cases(), make_series_cases(),
        make_catalogue_cases(), make_block_cases(), make_cluster_cases(), make_shape_cases(),
        make_command_cases(), make_growth_cases(), make_input_cases(), make_distance_cases(),
        make_python_cases()}) {
    cases.insert(cases.end(), more.begin(), more.end());
  }
  const auto matches = [](const std::string& pattern, const Case& benchmark) {
    return fnmatch(pattern.c_str(), benchmark.name.c_str(), 0) == 0;
  };
  for (const std::string& pattern : patterns) {
    if (std::ranges::none_of(cases,
                             [&](const Case& benchmark) { return matches(pattern, benchmark); })) {
      throw UsageError("no case matches '{}'; {} shows them", pattern, option_reference("list"));
    }
  }
  std::erase_if(cases, [&](const Case& benchmark) {
    return !patterns.empty() &&
           std::ranges::none_of(patterns, [&](const auto& p) { return matches(p, benchmark); });
  });
  return cases;
}

/// Runs `cases`, prints their results and writes the JSON file. Throws if any results disagree.
void run_cases(const std::vector<Case>& cases, const Options& options, Progress& progress) {
  io::OutputTransaction outputs({options.json}, {}, options.overwrite, progress);
  std::unique_ptr<Device> gpu;
  try {
    gpu = cuda::open_device(0);
  } catch (const Error& error) {
    progress.report_note(fmt::format("the GPU's cases are skipped: {}", error.what()));
  }
  const auto cpu = cpu::make_device();
  const io::TemporaryDirectory directory;
  const BenchContext bench{directory.get_path(),
                           options.python,
                           options.peers,
                           cpu->get_peak_flops(),
                           gpu.get(),
                           cpu->measure_bandwidths(),
                           gpu ? gpu->measure_bandwidths() : Bandwidths{}};
  Json json{{"bench_version", 1},
            {"cpu",
             {{"instructions", cpu->get_description()},
              {"threads", get_thread_count()},
              {"peak_flops", bench.cpu_flops},
              {"copy_bytes_a_second", bench.cpu_bandwidths.copy}}}};
  fmt::print("CPU: {} threads, {}, {:.0f} GFLOP/s, copies at {:.0f} GB/s\n", get_thread_count(),
             cpu->get_description(), bench.cpu_flops / 1e9, bench.cpu_bandwidths.copy / 1e9);
  if (gpu) {
    json["gpu"] = {{"name", gpu->get_description()},
                   {"peak_flops", gpu->get_peak_flops()},
                   {"copy_bytes_a_second", bench.gpu_bandwidths.copy},
                   {"pinned_bytes_a_second", bench.gpu_bandwidths.from_host}};
    fmt::print("GPU: {}, {:.0f} GFLOP/s, copies at {:.0f} GB/s, and from the host at {:.0f} GB/s\n",
               gpu->get_description(), gpu->get_peak_flops() / 1e9, bench.gpu_bandwidths.copy / 1e9,
               bench.gpu_bandwidths.from_host / 1e9);
  }
  fmt::print("\n{}", format_table_heading());

  bool all_agree = true;
  for (const Case& benchmark : cases) {
    const std::vector<Result> results = benchmark.run_case(bench);
    all_agree = all_agree && std::ranges::all_of(results, &Result::is_within_tolerance);
    json["cases"].push_back(make_case_json(benchmark, results));
    fmt::print("{}", format_table_rows(benchmark, results));
    std::fflush(stdout);
  }
  fmt::print("{}", format_mean_ratios(json["cases"]));
  outputs.write_file(options.json, [&](const auto& path) {
    io::write_bytes(path, {runtime::format_json(json), "\n"});
  });
  outputs.commit_files();
  if (!all_agree) throw Error("some results disagree");
}

/// Parses the command line `arguments`, and runs or lists the selected cases.
void run_benchmarks(const Arguments& arguments, apps::Console& console) {
  using options::assign_to;
  using options::ValueType;
  Options options;
  options::OptionTable table;
  table.command = "tessar-bench";
  table.summary =
      "Times Tessar beside its peers in one run, and checks that their results agree.\n"
      "A ratio is a peer's time over Tessar's on the same device.";
  table.examples =
      "Example:\n  tessar-bench sar-published 'sar-*-atoms' --peers numpy --json results.json";
  table.operands = {{"CASE", "Names or patterns [all]", false, true}};
  table.bind_operands = [&](auto patterns) { options.patterns.assign_range(patterns); };
  table.add_flag("list", options.list, "Only list the cases");
  table.add_option("peers", ValueType::list, "A,B|none",
                   assign_to(options.peers, options::parse_list), "Run only these peers", "all");
  table.add_option("python", ValueType::path, "PROGRAM", assign_to(options.python),
                   "The Python interpreter that has the peers", "python3");
  table.add_option("json", ValueType::path, "FILE", assign_to(options.json),
                   "Also write the results to this file");
  table.add_flag("overwrite", options.overwrite, "Replace that file if it exists");
  const auto operands = apps::parse_command_line(table, arguments);
  if (!operands) return;
  table.finish_parsing(*operands);
  const std::vector<Case> cases = select_cases(options.patterns);
  if (!options.list) return run_cases(cases, options, console);
  for (const Case& benchmark : cases) fmt::print("{:<35} {}\n", benchmark.name, benchmark.summary);
}

}  // namespace
}  // namespace tessar::bench

int main(int count, char** values) {
  tessar::apps::Console console("tessar-bench");
  return console.run_and_report_errors(
      [&] { tessar::bench::run_benchmarks({values + 1, values + count}, console); });
}
