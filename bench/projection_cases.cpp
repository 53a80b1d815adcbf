// Benchmarks back-projection against FastSAR, from host memory to host memory. Times include the
// range compression and exclude planning, for both. Errors are against the float64 sum.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>
#include <random>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "bench/harness.hpp"
#include "core/parallel.hpp"
#include "core/stopwatch.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/arrays/array_file.hpp"
#include "io/files/paths.hpp"
#include "sar/projection/projector.hpp"

namespace tessar::bench {
namespace {

using sar::ProjectionAlgorithm;

/// A monostatic collection on a straight track, and a square image around the origin.
struct TrackScene {
  sar::Position track_center{};
  double track_length = 0;  ///< Along y, in metres.
  Shape echo_shape;
  sar::FrequencySweep band;
  Index side = 0;
  double spacing = 0;
};

/// Returns an X-band scene of 300 MHz at 45 degrees of elevation, with `side` of everything.
TrackScene make_x_band_scene(double slant_range, Index side) {
  const double leg = slant_range / std::numbers::sqrt2;
  return {{-leg, 0, leg}, slant_range * 0.031 / 1.2,
          {side, side},   {9.45e9, 300e6 / static_cast<double>(side)},
          side,           0.5};
}

struct ProjectionCase {
  std::string name;
  TrackScene scene;
  double accuracy_db = 60;
  std::vector<ProjectionAlgorithm> algorithms;  ///< The first is the baseline of the ratios.
  std::vector<std::string> peer_methods;
  bool runs_on_cpu = true;
};

/// Times Tessar and FastSAR on one scene, whose echo is white noise.
class ProjectionBenchmark {
 public:
  ProjectionBenchmark(const BenchContext& bench, const ProjectionCase& spec)
      : bench_(bench), spec_(spec), echo_(scene_.echo_shape) {
    const auto [pulse_count, sample_count] = scene_.echo_shape;
    for (Index pulse = 0; pulse < pulse_count; ++pulse) {
      const double fraction = static_cast<double>(pulse) / static_cast<double>(pulse_count - 1);
      const auto [x, y, z] = scene_.track_center;
      const sar::Position antenna{x, y + (fraction - 0.5) * scene_.track_length, z};
      geometry_.transmitters.push_back(antenna);
      geometry_.reference_ranges.push_back(std::hypot(antenna[0], antenna[1], antenna[2]));
    }
    for (Index sample = 0; sample < sample_count; ++sample) {
      geometry_.frequencies.push_back(scene_.band.start +
                                      scene_.band.step * static_cast<double>(sample));
    }
    for_each_row(scene_.echo_shape, [&](Index pulse) {
      std::mt19937 rng(pulse);
      std::uniform_real_distribution<float> uniform(-1, 1);
      for (Sample& sample : echo_.get_row(pulse)) sample = {uniform(rng), uniform(rng)};
    });
    std::mt19937 rng(1);
    std::uniform_int_distribution<Index> random_pixel(0, scene_.side * scene_.side - 1);
    std::ranges::generate(probes_, [&] { return random_pixel(rng); });
    for_each_index(probe_count, scene_.echo_shape.count_cells(),
                   [&](Index probe) { expected_[probe] = sum_pixel(probes_[probe]); });
  }

  [[nodiscard]] std::vector<Result> measure_all() const {
    std::vector<Result> results;
    for (const bool on_gpu : {false, true}) {
      if (on_gpu ? bench_.gpu == nullptr : !spec_.runs_on_cpu) continue;
      for (const ProjectionAlgorithm algorithm : spec_.algorithms) {
        results.push_back(measure_tessar(algorithm, on_gpu));
      }
      if (!bench_.should_run_peer("fastsar")) continue;
      for (const std::string& method : spec_.peer_methods) {
        results.push_back(measure_fastsar(method, on_gpu));
      }
    }
    if (results.empty()) {
      results.push_back({.tool = "Tessar cuda", .skip_reason = "there is no GPU"});
    }
    return results;
  }

 private:
  static constexpr Index probe_count = 48;

  [[nodiscard]] double get_coordinate(Index index) const {
    const Index offset = index - scene_.side / 2;
    return static_cast<double>(offset) * scene_.spacing;
  }

  /// Returns the matched filter at pixel `index` in float64.
  [[nodiscard]] std::complex<double> sum_pixel(Index index) const {
    std::complex<double> sum;
    for (Index pulse = 0; pulse < echo_.get_row_count(); ++pulse) {
      const auto [x, y, z] = geometry_.transmitters[pulse];
      const double range = std::hypot(x - get_coordinate(index % scene_.side),
                                      y - get_coordinate(index / scene_.side), z);
      const double radians_per_hertz =
          4 * std::numbers::pi * (range - geometry_.reference_ranges[pulse]) / 299792458.0;
      const std::complex<double> step = std::polar(1.0, radians_per_hertz * scene_.band.step);
      std::complex<double> phasor = std::polar(1.0, radians_per_hertz * scene_.band.start);
      for (const Sample sample : echo_.get_row(pulse)) {
        sum += phasor * std::complex<double>(sample);
        phasor *= step;
      }
    }
    return sum;
  }

  /// Returns the relative L2 error of `pixels` at the probes. With `fits_gain`, they are first
  /// multiplied by the complex factor that minimizes it.
  [[nodiscard]] double compute_error(std::span<const Sample> pixels, bool fits_gain) const {
    std::complex<double> product;
    double actual_energy = 0;
    double expected_energy = 0;
    for (Index probe = 0; probe < probe_count; ++probe) {
      product += std::conj(std::complex<double>(pixels[probe])) * expected_[probe];
      actual_energy += compute_power(pixels[probe]);
      expected_energy += std::norm(expected_[probe]);
    }
    const std::complex<double> gain = fits_gain ? product / actual_energy : 1.0;
    double error = 0;
    for (Index probe = 0; probe < probe_count; ++probe) {
      error += std::norm(gain * std::complex<double>(pixels[probe]) - expected_[probe]);
    }
    return std::sqrt(error / expected_energy);
  }

  /// Returns the rate in 10^9 pixels times pulses per second, as text.
  [[nodiscard]] std::string format_rate(double seconds) const {
    const auto count = static_cast<double>(scene_.side * scene_.side * scene_.echo_shape.rows);
    return fmt::format("L2; {:.4g} Gbp/s", 1e-9 * count / seconds);
  }

  [[nodiscard]] Result measure_tessar(ProjectionAlgorithm algorithm, bool on_gpu) const {
    using Kind = runtime::DeviceRequest::Kind;
    runtime::StageExecutor executor(runtime::DeviceSelector(
        on_gpu ? runtime::DeviceRequest{Kind::cuda, 0} : runtime::DeviceRequest{Kind::cpu},
        cpu::make_device()));
    const sar::PixelSet pixels{.shape = {scene_.side, scene_.side},
                               .origin = {get_coordinate(0), get_coordinate(0), 0},
                               .column_step = {scene_.spacing, 0, 0},
                               .row_step = {0, scene_.spacing, 0}};
    Progress progress;
    sar::Projector projector(geometry_, pixels, {spec_.accuracy_db, algorithm}, executor, {},
                             progress);
    ComplexMatrix image(pixels.shape);
    const double seconds = measure_best_time([&] {
      const Stopwatch stopwatch;
      projector.backproject(sar::make_input_view(echo_), sar::make_output_view(image), 1, progress);
      return stopwatch.get_seconds();
    });
    std::vector<Sample> actual(probe_count);
    std::ranges::transform(probes_, actual.begin(),
                           [&](Index index) { return image.data()[index]; });
    const bool is_fast = projector.get_summary().algorithm == ProjectionAlgorithm::fast;
    return {
        .tool = fmt::format("Tessar {}, {}", on_gpu ? "cuda" : "cpu", is_fast ? "fast" : "direct"),
        .on_gpu = on_gpu,
        .compute_seconds = seconds,
        .difference = compute_error(actual, false),
        .difference_unit = format_rate(seconds),
        .tolerance = std::pow(10, -spec_.accuracy_db / 20)};
  }

  [[nodiscard]] Result measure_fastsar(const std::string& method, bool on_gpu) const {
    const Json description{
        {"antennas", geometry_.transmitters}, {"start_frequency", scene_.band.start},
        {"frequency_step", scene_.band.step}, {"side", scene_.side},
        {"spacing", scene_.spacing},          {"probes", probes_}};
    io::write_bytes(bench_.directory / "scene.json", {description.dump()});
    io::write_array(bench_.directory / "echo.npy", echo_, "");
    Result result = run_peer(bench_, "backprojection_fastsar.py",
                             {bench_.directory, method, on_gpu ? "cuda" : "cpu"});
    result.on_gpu = on_gpu;
    if (!result.skip_reason.empty()) return result;
    const ComplexMatrix actual =
        io::read_array(bench_.directory / "probes.npy", io::ArrayKind::complex_matrix, {})
            .to_complex_matrix(false);
    result.difference = compute_error(actual.get_cells(), true);
    result.difference_unit = format_rate(result.compute_seconds);
    // FastSAR has no accuracy setting, so this only checks that it forms the same image.
    result.tolerance = 0.3;
    return result;
  }

  const BenchContext& bench_;
  const ProjectionCase& spec_;
  const TrackScene& scene_ = spec_.scene;
  sar::PulseGeometry geometry_;
  ComplexMatrix echo_;
  std::vector<Index> probes_ = std::vector<Index>(probe_count);
  std::vector<std::complex<double>> expected_ = std::vector<std::complex<double>>(probe_count);
};

}  // namespace

std::vector<Case> make_projection_cases() {
  using enum ProjectionAlgorithm;
  // The dimensions of four degrees of AFRL's Gotcha data.
  const TrackScene gotcha{{7100, 250, 7270}, 495, {469, 424}, {9.288e9, 1.4715e6}, 512, 0.2};
  const TrackScene rail{{-2, 0, 0}, 1, {512, 401}, {8e9, 1e7}, 512, 0.004};
  const TrackScene drone = make_x_band_scene(1.5e3, 2048);
  const TrackScene orbit = make_x_band_scene(7e5, 2048);
  const std::vector<ProjectionCase> specs{
      {"projection-direct-gotcha", gotcha, 80, {direct}, {"cubic"}},
      {"projection-direct-rail", rail, 80, {direct}, {"cubic"}},
      {"projection-direct-drone", drone, 80, {direct}, {"cubic"}},
      {"projection-direct-orbit", orbit, 80, {direct}, {"cubic"}},
      {"projection-fast-drone", drone, 60, {fast, direct}, {"factorized", "linear"}},
      {"projection-fast-orbit", orbit, 60, {fast, direct}, {"factorized", "linear"}},
      {"projection-growth-1024", make_x_band_scene(7e5, 1024), 60, {fast}, {}},
      {"projection-growth-4096", make_x_band_scene(7e5, 4096), 60, {fast}, {}},
      {"projection-gpu-large",
       make_x_band_scene(7e5, 8192),
       60,
       {fast, direct},
       {"factorized"},
       false},
  };
  std::vector<Case> cases;
  cases.reserve(specs.size());
  for (const ProjectionCase& spec : specs) {
    const std::string summary =
        fmt::format("{0} x {0} pixels from {1} samples, at {2} dB", spec.scene.side,
                    spec.scene.echo_shape.to_string(), spec.accuracy_db);
    cases.push_back({spec.name, summary, [spec](const BenchContext& bench) {
                       return ProjectionBenchmark(bench, spec).measure_all();
                     }});
  }
  return cases;
}

}  // namespace tessar::bench
