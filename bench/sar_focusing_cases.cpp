// Benchmarks focusing and frames against the same algorithms in NumPy and SciPy.
#include <algorithm>
#include <cmath>
#include <random>

#include "bench/sar_harness.hpp"
#include "bench/sar_inputs.hpp"
#include "io/arrays/array_file.hpp"
#include "sar/focus/corrections.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::bench {
namespace {

/// A synthetic scene, and the sar-cs-image options to time on it. `has_peer` also times SciPy.
struct FocusingCase {
  std::string name;
  Scene scene;
  Arguments options;
  bool has_peer = false;
};

/// Adds a random phase to each burst, for autofocus to remove.
void scramble_phases(sar::Echo& echo) {
  std::mt19937_64 rng(1);
  for (Index burst = 0; burst < echo.samples.get_row_count(); ++burst) {
    const Sample factor = std::polar(1.0F, std::uniform_real_distribution(0.0F, 6.283F)(rng));
    for (Sample& sample : echo.samples.get_row(burst)) sample *= factor;
  }
}

constexpr double start_frequency = 9e9;
constexpr double frequency_step = 2e6;

/// Adds the range migration that the keystone transform removes, which is otherwise not applied.
/// The transform for the opposite frequency step is its approximate inverse.
void add_range_migration(sar::Echo& echo) {
  const auto step_count = static_cast<double>(echo.samples.get_column_count() - 1);
  echo.samples = sar::apply_keystone(echo.samples, start_frequency + step_count * frequency_step,
                                     -frequency_step);
}

/// Times sar-cs-image on the scene of `spec` and, if it has a peer, compares the images.
std::vector<Result> measure_focusing(const BenchContext& bench, const FocusingCase& spec) {
  const bool autofocus = spec.options[0] == "--autofocus" || spec.options[0] == "--align";
  sar::Echo echo = make_echo(spec.scene);
  if (autofocus) scramble_phases(echo);
  if (spec.options[0] == "--keystone") add_range_migration(echo);
  io::write_array(bench.directory / "echo.npy", echo.samples, "");
  std::vector<Result> results{
      measure_imaging(bench, join_arguments(spec.options, {"--device", "cpu"}))};
  results[0].tool = "Tessar, cpu";
  if (!spec.has_peer || !bench.should_run_peer("numpy-threads")) return results;

  const ComplexMatrix expected = read_last_image(bench);
  Arguments arguments{bench.directory / "echo.npy", bench.directory / "image.npy"};
  arguments.insert(arguments.end(), spec.options.begin(), spec.options.end());
  Result& peer = results.emplace_back(run_peer(bench, "focusing.py", arguments));
  if (!peer.skip_reason.empty()) return results;
  const ComplexMatrix actual = read_last_image(bench);
  // Autofocus determines the image only up to a shift, so entropies are compared.
  peer.difference_unit = autofocus ? "entropy" : "cells";
  peer.difference =
      autofocus
          ? std::abs(sar::measure_image(expected).entropy - sar::measure_image(actual).entropy)
          : std::pow(10, sar::compare_images(actual, expected).error_db / 20);
  peer.tolerance = autofocus ? 0.1 : 1e-3;
  return results;
}

}  // namespace

std::vector<Case> make_focusing_cases() {
  const Scene full{{1024, 512}, {1024, 512}, 330};
  const Scene small{{117, 90}, {117, 90}, 30};
  const std::vector<std::string> keystone{"--keystone",
                                          fmt::format("--start-frequency={}", start_frequency),
                                          fmt::format("--frequency-step={}", frequency_step)};
  const std::vector<FocusingCase> all{
      {"sar-autofocus", full, {"--autofocus"}, true},
      {"sar-autofocus-small", small, {"--autofocus"}, true},
      {"sar-keystone", full, keystone, true},
      {"sar-keystone-small", small, keystone, true},
      {"sar-align", full, {"--align"}},
      {"sar-velocity", full, {"--velocity=search", keystone[1], keystone[2], "--prf=2e4"}},
      {"sar-frames", {{4096, 128}, {2870, 90}, 40}, {"--frames=128:64", "--strength=40"}},
  };
  std::vector<Case> cases;
  cases.reserve(all.size());
  for (const FocusingCase& spec : all) {
    cases.push_back({spec.name, spec.scene.shape.to_string() + ", " + spec.options[0],
                     [spec](const BenchContext& bench) { return measure_focusing(bench, spec); }});
  }
  return cases;
}

}  // namespace tessar::bench
