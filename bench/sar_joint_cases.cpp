// Benchmarks the joint solver against FISTA at equal error, and the default method.

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <random>
#include <utility>

#include "bench/sar_harness.hpp"
#include "bench/sar_inputs.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/fft.hpp"
#include "io/arrays/array_file.hpp"
#include "sar/imaging/imaging.hpp"
#include "sar/joint/continuation.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::bench {
namespace {

/// A subsampled echo, and the image of all its samples.
struct JointProblemSpec {
  sar::Echo echo;
  ComplexMatrix truth;
  bool has_structured_gaps = false;  ///< Then no fixed strength is sure to reach FISTA's error.
};

/// A mask with structured gaps.
struct GapLayout {
  const char* name;
  const char* description;
  /// Its arguments are a sample's burst and frequency, as fractions of their axes, and a random
  /// fraction that is drawn for each burst.
  bool (*is_measured)(double burst, double frequency, double draw);
};

constexpr std::array gap_layouts{
    GapLayout{"notch", "half the band notched out",
              [](double /*burst*/, double frequency, double /*draw*/) {
                return frequency < 0.25 || frequency >= 0.75;
              }},
    GapLayout{"hopping", "a hopping quarter of the band",
              [](double /*burst*/, double frequency, double draw) {
                return std::floor(4 * frequency) == std::floor(4 * draw);
              }},
    GapLayout{"long-gap", "a gap of 30% of the bursts",
              [](double burst, double /*frequency*/, double /*draw*/) {
                return burst < 0.3 || burst >= 0.6;
              }},
    GapLayout{"extrapolation", "the central half of both axes",
              [](double burst, double frequency, double /*draw*/) {
                return std::min(burst, frequency) >= 0.25 && std::max(burst, frequency) < 0.75;
              }}};

/// Returns the complete `echo` reduced to the samples of `layout`, with its complete image.
JointProblemSpec make_structured_problem(sar::Echo echo, const GapLayout& layout) {
  ComplexMatrix truth = cpu::compute_fourier_image(echo.samples, Axes::both);
  const auto [rows, columns] = echo.samples.get_shape();
  std::mt19937_64 rng(rows);
  Mask mask({rows, columns});
  for (Index row = 0; row < rows; ++row) {
    const double burst = static_cast<double>(row) / static_cast<double>(rows);
    const double draw = std::uniform_real_distribution()(rng);
    for (Index column = 0; column < columns; ++column) {
      const double frequency = static_cast<double>(column) / static_cast<double>(columns);
      mask(row, column) = layout.is_measured(burst, frequency, draw) ? 1 : 0;
    }
  }
  sar::apply_mask(echo, mask);
  return {std::move(echo), std::move(truth), true};
}

/// Returns `echo` reduced to `kept` random bursts and frequencies, with its complete image.
JointProblemSpec make_subsampled_problem(sar::Echo echo, Shape kept) {
  ComplexMatrix truth = cpu::compute_fourier_image(echo.samples, Axes::both);
  sar::subsample_echo(echo, kept, 1);
  return {std::move(echo), std::move(truth)};
}

/// Returns four published echoes, or none if a file is missing.
std::vector<sar::Echo> load_real_echoes() {
  const char* data = std::getenv("TESSAR_TEST_DATA");  // NOLINT(concurrency-mt-unsafe)
  const auto directory = std::filesystem::path(data != nullptr ? data : "") / "radar";
  std::vector<sar::Echo> echoes;
  for (const std::string name :
       {"Yak42.mat", "mig25.mat", "data_3dsar_pass1_az001_HH.mat", "Esairbus.mat"}) {
    if (data == nullptr || !exists(directory / name)) return {};
    ComplexMatrix samples =
        io::read_array(directory / name, io::ArrayKind::complex_matrix, {}).to_complex_matrix(true);
    if (name == "Yak42.mat") cpu::transform_rows(samples, cpu::Direction::forward);
    echoes.push_back(sar::make_complete_echo(std::move(samples), false));
  }
  return echoes;
}

/// Times the joint solver and FISTA peers on several echoes, summing times and averaging errors.
class JointBenchmark {
 public:
  JointBenchmark(const BenchContext& bench, std::vector<std::string> peers)
      : bench_(bench), peers_(std::move(peers)) {}

  /// Runs the peers and Tessar on `problem`, and adds their measurements to the sums.
  void add_problem(const JointProblemSpec& problem) {
    io::write_array(get_path("echo.npy"), problem.echo.samples, "");
    const std::optional<double> target = run_peers(problem);
    sar::JointOptions joint{.strength = sar::JointModel{}.strength};
    if (target && !problem.has_structured_gaps) {
      joint.strength = find_min_strength(problem, *target);
    }
    for (const std::string device : {"cpu", "cuda"}) {
      if (device == "cuda" && bench_.gpu == nullptr) continue;
      if (!problem.has_structured_gaps) measure_tessar(problem, device, joint, target);
      measure_tessar(problem, device, {}, target);
    }
    targets_ += target.value_or(0);
    ++count_;
  }

  [[nodiscard]] std::vector<Result> get_results() const {
    std::vector<Result> results;
    results.reserve(rows_.size());
    for (const Row& row : rows_) {
      Result& result = results.emplace_back(row.result);
      if (result.is_peer) continue;
      result.tool += fmt::format(", {:.1f} dB", row.errors / count_);
      result.difference_unit = fmt::format("dB above FISTA's {:.1f}", targets_ / count_);
      const double peak = result.on_gpu ? bench_.gpu->get_peak_flops() : bench_.cpu_flops;
      if (row.flops > 0) result.limit_fraction = row.flops / result.compute_seconds / peak;
    }
    std::ranges::stable_partition(results, std::logical_not{}, &Result::is_peer);
    return results;
  }

 private:
  /// One tool's sums over the problems. `errors` is in dB.
  struct Row {
    Result result;
    double errors = 0;
    double flops = 0;
  };

  [[nodiscard]] std::string get_path(const char* name) const { return bench_.directory / name; }

  /// Returns the error in dB of the most recently written image, relative to `problem.truth`.
  [[nodiscard]] double compute_image_error(const JointProblemSpec& problem) const {
    return sar::compare_images(read_last_image(bench_), problem.truth).error_db;
  }

  /// Adds `result`, its image `error` in dB and its operation count `flops` to its tool's sums.
  void record_result(const Result& result, double error = 0, double flops = 0) {
    const auto row =
        std::ranges::find(rows_, result.tool, [](const Row& r) { return r.result.tool; });
    if (row == rows_.end()) return rows_.push_back({result, error, flops});
    row->result.compute_seconds += result.compute_seconds;
    row->result.command_seconds += result.command_seconds;
    row->result.peak_bytes = std::max(row->result.peak_bytes, result.peak_bytes);
    row->result.difference = std::max(row->result.difference, result.difference);
    row->errors += error;
    row->flops += flops;
  }

  /// Times the FISTA peers. Returns their image error in dB, or nothing if none has run.
  std::optional<double> run_peers(const JointProblemSpec& problem) {
    std::optional<double> error;
    for (const std::string& name : peers_) {
      if (!bench_.should_run_peer(name) || (name == "pytorch" && bench_.gpu == nullptr)) continue;
      Result result =
          run_peer(bench_, "fista.py", {name, get_path("echo.npy"), get_path("image.npy")});
      result.on_gpu = name == "pytorch";
      if (result.skip_reason.empty()) error = compute_image_error(problem);
      record_result(result);
    }
    return error;
  }

  /// Returns the lowest `JointModel::strength`, in 3 dB steps, whose error is within `target` dB.
  static double find_min_strength(const JointProblemSpec& problem, double target) {
    runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, cpu::make_device()});
    Progress silent_progress;
    auto strength = static_cast<int>(sar::min_strength);
    for (; strength < sar::max_strength; strength += 3) {
      const auto imaging =
          sar::form_image(problem.echo, {.joint = {strength}}, executor, silent_progress);
      if (sar::compare_images(imaging.image.get_host(), problem.truth).error_db <= target) break;
    }
    return strength;
  }

  /// Returns the median GPU imaging time with the driver and cuFFT loaded, including transfers.
  static double measure_gpu_seconds(const JointProblemSpec& problem,
                                    const sar::JointOptions& joint) {
    runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cuda}, cpu::make_device()});
    Progress silent_progress;
    std::array<double, 7> times{};
    for (double& time : times) {
      const Stopwatch stopwatch;
      const auto imaging =
          sar::form_image(problem.echo, {.joint = joint}, executor, silent_progress);
      time = joint.strength ? imaging.solver_seconds : stopwatch.get_seconds();
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  /// Returns the operations of the last run, at 5 n log2 n for each of a step's two transforms.
  [[nodiscard]] double count_solve_flops(const JointProblemSpec& problem) const {
    const auto cells =
        static_cast<double>(sar::make_joint_grid(problem.echo, {}).count_scene_cells());
    return read_json(get_path("report.json"))["steps"].get<double>() * 10 * cells *
           std::log2(cells);
  }

  /// Times sar-cs-image on `device`, and records how far its error exceeds FISTA's `target` dB.
  void measure_tessar(const JointProblemSpec& problem, const std::string& device,
                      const sar::JointOptions& joint, std::optional<double> target) {
    Arguments options{"--device", device};
    if (joint.strength) options.push_back(fmt::format("--strength={}", *joint.strength));
    Result result = measure_imaging(bench_, options);
    result.tool = fmt::format("Tessar, {}{}", device, joint.strength ? "" : ", default");
    result.on_gpu = device == "cuda";
    if (result.on_gpu) result.compute_seconds = measure_gpu_seconds(problem, joint);
    const double error = compute_image_error(problem);
    if (target) result.difference = std::max(0.0, error - *target);

    result.tolerance = joint.strength ? 0.01 : 0.5;
    record_result(result, error, joint.strength ? count_solve_flops(problem) : 0);
  }

  const BenchContext& bench_;
  std::vector<std::string> peers_;
  std::vector<Row> rows_;
  double targets_ = 0;
  int count_ = 0;
};

/// Returns a case that times the joint solver against `peers` on the simulated echo of `scene`.
Case make_synthetic_case(const std::string& name, const Scene& scene,
                         const std::vector<std::string>& peers) {
  return {
      name,
      fmt::format("{}, {} kept, at FISTA's error", scene.shape.to_string(), scene.kept.to_string()),
      [=](const BenchContext& bench) {
        JointBenchmark run(bench, peers);
        run.add_problem(make_subsampled_problem(
            make_echo({scene.shape, scene.shape, scene.scatterers}), scene.kept));
        return run.get_results();
      }};
}

/// Returns a case that times the default against `peers` on a scene of points under `layout`.
Case make_structured_case(const GapLayout& layout, const std::vector<std::string>& peers) {
  constexpr Shape shape{256, 256};
  return {fmt::format("sar-joint-{}", layout.name),
          fmt::format("{}, 60 points, {}", shape.to_string(), layout.description),
          [=](const BenchContext& bench) {
            JointBenchmark run(bench, peers);
            run.add_problem(make_structured_problem(make_echo({shape, shape, 60}), layout));
            return run.get_results();
          }};
}

/// Returns a case in which `add_problems(run, echo)` adds the problems of each real echo.
Case make_real_case(const char* name, const char* description,
                    const std::vector<std::string>& peers,
                    void (*add_problems)(JointBenchmark&, const sar::Echo&)) {
  return {name, description, [=](const BenchContext& bench) {
            JointBenchmark run(bench, peers);
            const std::vector<sar::Echo> echoes = load_real_echoes();
            for (const sar::Echo& echo : echoes) add_problems(run, echo);
            const Result none{.tool = "Tessar",
                              .skip_reason = "the files are not in $TESSAR_TEST_DATA/radar"};
            return echoes.empty() ? std::vector{none} : run.get_results();
          }};
}

void add_random_problems(JointBenchmark& run, const sar::Echo& echo) {
  const auto [rows, columns] = echo.samples.get_shape();
  for (const Index percent : {88, 50}) {
    run.add_problem(
        make_subsampled_problem(echo.clone(), {rows * percent / 100, columns * percent / 100}));
  }
}

void add_band_problems(JointBenchmark& run, const sar::Echo& echo) {
  for (const GapLayout& layout : {gap_layouts[0], gap_layouts[1]}) {
    run.add_problem(make_structured_problem(echo.clone(), layout));
  }
}

}  // namespace

std::vector<Case> make_joint_cases() {
  const std::vector<std::string> all{"numpy", "numpy-threads", "pytorch"};
  std::vector cases{
      make_synthetic_case("sar-joint", {{1024, 512}, {900, 450}, 330}, all),
      make_synthetic_case("sar-joint-tiny", {{64, 64}, {40, 40}, 20}, all),
      make_synthetic_case("sar-joint-odd", {{424, 469}, {212, 234}, 200}, all),
      make_synthetic_case("sar-joint-large", {{4096, 2048}, {3600, 1800}, 1300}, {"pytorch"}),
      make_real_case("sar-joint-real", "four real echoes, 88% and 50% kept, at FISTA's error", all,
                     add_random_problems),
      make_real_case("sar-joint-real-bands",
                     "four real echoes, with a notched and with a hopping band",
                     {"numpy", "pytorch"}, add_band_problems)};
  for (const GapLayout& layout : gap_layouts) cases.push_back(make_structured_case(layout, all));
  return cases;
}

}  // namespace tessar::bench
