// Benchmarks the Python module against its peers, and against the same calls from C++.
#include <fmt/ranges.h>

#include <fstream>
#include <ranges>
#include <string_view>
#include <utility>

#include "bench/harness.hpp"
#include "core/shared_library.hpp"
#include "tessar/tessar.hpp"

namespace tessar::bench {
namespace {

/// Runs peers/python_calls.py with `arguments`, and returns the result of each tool.
std::vector<Result> measure_in_python(const BenchContext& bench, const Arguments& arguments) {
  const std::string timing_path = bench.directory / "python.json";
  Arguments command = make_python_command(bench, "python_calls.py");
  command.insert(command.begin(),
                 {"env", "PYTHONPATH=" + (find_install_root() / "python").string()});
  command.insert(command.end(), {timing_path, fmt::format("{}", fmt::join(bench.peers, ","))});
  command.insert(command.end(), arguments.begin(), arguments.end());
  run_program(command);
  std::vector<Result> results;
  for (const Json& row : read_json(timing_path)) {
    results.push_back({.tool = row.at("tool"),
                       .is_peer = !row.at("tool").get<std::string>().starts_with("Tessar"),
                       .on_gpu = row.value("on_gpu", false),
                       .skip_reason = row.value("skipped", ""),
                       .compute_seconds = row.value("seconds", 0.0),
                       .difference_unit = arguments[0].starts_with("omp") ? "signals" : "cells",
                       .tolerance = row.value("tolerance", 0.0)});
    if (row.contains("difference")) results.back().difference = row["difference"].get<double>();
    if (row.contains("bytes") && bench.gpu != nullptr) {
      results.back().limit_fraction =
          row["bytes"].get<double>() / results.back().compute_seconds / bench.gpu_bandwidths.copy;
    }
  }
  return results;
}

/// Times the same call of `function` through tessar::api and through Python.
std::vector<Result> measure_cpp_and_python(const BenchContext& bench, const std::string& function) {
  const api::Result echo = api::simulate({"--size=1024x512", "--snr=20"});
  const api::Array samples(echo.cells<Sample>().data(), echo.rows, echo.columns);
  constexpr Index side = 8192;
  const std::vector<std::uint8_t> grid(side * side);
  const api::Result ramp =
      api::calc("float32(col() + row())", {{"a", api::Array(grid.data(), side, side)}});
  const auto measure_once = [&] {
    const Stopwatch stopwatch;
    if (function == "image") api::image(samples, {"--keep=88%", "--atoms=100", "--device=cpu"});
    if (function == "omp") api::omp(samples, samples, {.atoms = 32}, {"--device=cpu"});
    if (function == "calc") {
      api::calc("sqrt(a) * 2 + a", {{"a", api::Array(ramp.cells<float>().data(), side, side)}});
    }
    return stopwatch.get_seconds();
  };
  return {{.tool = "Tessar", .compute_seconds = measure_best_time(measure_once, 5)},
          measure_in_python(bench, {"cpp", function}).at(0)};
}

}  // namespace

std::vector<Case> make_python_cases() {
  std::vector<Case> cases;
  const auto add = [&](const std::string& name, const std::string& summary,
                       const Arguments& arguments) {
    cases.push_back({"python-" + name, summary, [=](const BenchContext& bench) {
                       return measure_in_python(bench, arguments);
                     }});
  };
  const std::array<std::array<std::string, 3>, 8> expressions{
      {{"sum", "a + b", "float64"},
       {"linear", "2 * a + 3 * b - c", "float32"},
       {"ndvi", "(a - b) / (a + b)", "float32"},
       {"cubic", "0.25 * a ** 3 + 0.75 * a ** 2 - 1.5 * a - 2", "float64"},
       {"waves", "sin(a) ** 2 + cos(b) * c", "float64"},
       {"decibels", "10 * log10(a) - exp(- b)", "float32"},
       {"where", "where((a > b) & (c < 1), a - b, sqrt(c))", "float32"},
       {"bits", "(((a >> 3) & 3) == 1) | (b % 7 == 0)", "int32"}}};
  for (const auto& [size, side] : {std::pair{"large", "4096"}, {"million", "1000"}}) {
    for (const auto& [name, text, type] : expressions) {
      add(fmt::format("{}-{}", size, name), fmt::format("{0}, on {1} x {1} {2}", text, side, type),
          {"calc", text, type, side});
    }
  }
  add("call", "a + b on one cell, again and again", {"calc", "a + b", "float64", "1"});
  add("omp", "64 atoms of 512 x 2048 float32, for 4096 signals",
      {"omp", "float32", "512", "2048", "64", "4096"});
  add("omp-double", "the same in float64", {"omp", "float64", "512", "2048", "64", "4096"});
  add("omp-patches", "6 atoms of 64 x 256 float32, for 50,000 signals",
      {"omp", "float32", "64", "256", "6", "50000"});
  add("omp-one", "30 atoms of 300 x 1000 float64, for one signal",
      {"omp", "float64", "300", "1000", "30", "1"});
  add("omp-gpu", "64 atoms of 512 x 2048 float32, for 16,384 signals on a GPU",
      {"omp-gpu", "float32", "512", "2048", "64", "16384"});
  for (const auto& [name, summary] : {std::pair{"published", "900 x 450 kept, 100 atoms"},
                                      {"strength", "900 x 450 kept, strength 40"},
                                      {"default", "900 x 450 kept, the default method"},
                                      {"complete", "all kept"},
                                      {"stack", "16 echoes, 900 x 450 kept, 100 atoms"}}) {
    add(fmt::format("image-gpu-{}", name), fmt::format("1024 x 512 on a GPU, {}", summary),
        {"image-gpu", name});
  }
  add("dask-slope", "8192 x 8192 float32 in 16 chunks", {"dask", "slope"});
  add("dask-mean", "their 3 x 3 mean", {"dask", "focal_mean"});
  for (const std::string function : {"calc", "image", "omp"}) {
    cases.push_back(
        {"python-cpp-" + function, "a large call from C++ and from Python",
         [=](const BenchContext& bench) { return measure_cpp_and_python(bench, function); }});
  }
  std::ifstream gpu_calls(find_install_root() / "share/tessar/peers/gpu_arrays.txt");
  for (std::string line; std::getline(gpu_calls, line);) {
    if (line.starts_with('#')) continue;
    auto fields = std::views::split(line, std::string_view(" | ")) | std::ranges::to<Arguments>();
    const std::string name = std::exchange(fields.at(0), "calc-gpu");
    add("gpu-" + name, fields.at(1) + ", on 8192 x 8192 CuPy arrays", fields);
  }
  std::ifstream functions(find_install_root() / "share/tessar/peers/functions.txt");
  for (std::string line; std::getline(functions, line);) {
    if (line.starts_with('#')) continue;
    const std::string text = line.substr(0, line.find(" | "));
    std::string name = "function-" + text.substr(0, text.find('('));
    for (const std::string shape : {"circle", "nesw", "annulus", "wedge"}) {
      if (text.contains(shape)) name += '-' + shape;
    }
    add(name, text, {"function", line});
  }
  return cases;
}

}  // namespace tessar::bench
