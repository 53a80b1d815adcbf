// Benchmarks OMP and FFT imaging by sar-cs-image on each device against its peers.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "bench/harness.hpp"
#include "bench/sar_harness.hpp"
#include "bench/sar_inputs.hpp"
#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/arrays/array_file.hpp"
#include "sar/imaging/imaging.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/model/measurement.hpp"

namespace tessar::bench {
namespace {

/// A scene to image, with the atom count and the peers to compare with.
struct OmpCase {
  std::string name;
  Scene scene;
  int atoms = 0;  ///< 0 for the default method.
  std::vector<std::string> peers;
};

/// Returns the floating-point operations of the imaging in `report`, at 5 n log2 n per FFT.
double count_flops(const Json& report, const Scene& scene) {
  double flops = 0;
  for (const auto& [axis, cells] :
       {std::pair{"range", scene.shape.columns}, std::pair{"azimuth", scene.shape.rows}}) {
    const auto size = static_cast<double>(cells);
    const double transform = 5 * size * std::log2(size);
    const double signals = static_cast<double>(scene.shape.count_cells()) / size;
    if (!report["passes"].contains(axis)) {
      flops += signals * transform;
      continue;
    }
    double live = 0;
    for (const auto& [reason, count] : report["stop_reasons"][axis].items()) {
      if (reason != "empty") live += count.get<double>();
    }
    flops += live * transform;
    for (int k = 1; k <= report["passes"][axis]["mean_atoms"].get<int>(); ++k) {
      const double update =
          scene.uses_sensing_matrices ? 8 * size * k : std::min(8 * size * k, 2 * transform);
      flops += live * (8.0 * k * k + update + 3 * size);
    }
  }
  return flops;
}

/// Writes the echo of one OmpCase, and times sar-cs-image and each peer on it.
class OmpBenchmark {
 public:
  OmpBenchmark(const BenchContext& bench, const OmpCase& spec)
      : bench_(bench), spec_(spec), echo_(make_echo(spec.scene)) {
    io::write_array(get_path("echo.npy"), echo_.samples, "");
    inputs_ = {get_path("echo.npy"), "--output", get_path("image.npy")};
    if (spec.atoms > 0) inputs_.insert(inputs_.end(), {"--atoms", std::to_string(spec.atoms)});
    if (!spec.scene.uses_sensing_matrices) return;
    io::write_array(get_path("azimuth.npy"), echo_.azimuth_matrix, "");
    io::write_array(get_path("range.npy"), echo_.range_matrix, "");
    inputs_.insert(inputs_.end(), {"--azimuth-matrix", get_path("azimuth.npy"), "--range-matrix",
                                   get_path("range.npy")});
  }

  std::vector<Result> measure_all() {
    std::vector<Result> results{measure_tessar("cpu")};
    if (bench_.gpu != nullptr) {
      results.insert(results.end(), {measure_tessar("cuda"), measure_tessar("auto")});
    }
    for (const std::string& name : spec_.peers) {
      if (bench_.should_run_peer(name) && (name != "pytorch" || bench_.gpu != nullptr)) {
        results.push_back(measure_peer(name));
      }
    }
    return results;
  }

 private:
  [[nodiscard]] std::string get_path(const char* name) const { return bench_.directory / name; }

  /// Times sar-cs-image with `--device` set to `device`, and checks its image.
  Result measure_tessar(const std::string& device) {
    Arguments command{get_program_directory() / "sar-cs-image", "--quiet", "--overwrite",
                      "--device", device};
    command.insert(command.end(), inputs_.begin(), inputs_.end());
    Result result{.tool = "Tessar, " + device, .on_gpu = device == "cuda"};
    result.command_seconds = measure_best_time([&] {
      std::filesystem::remove(get_path("image.npy"));
      return run_program(command);
    });
    command.insert(command.end(), {"--report", get_path("report.json")});
    Json report;
    result.compute_seconds = measure_best_time([&] {
      run_program(command);
      report = read_json(get_path("report.json"));
      return report["seconds"]["compute"].get<double>();
    });
    result.peak_bytes = report["peak_memory"];
    if (device == "auto") result.tool += " took " + report["device"].get<std::string>();
    if (result.on_gpu && spec_.atoms > 0) result.compute_seconds = measure_gpu_seconds();
    if (device == "cpu" || (result.on_gpu && spec_.atoms > 0)) {
      result.limit_fraction = count_flops(report, spec_.scene) / result.compute_seconds /
                              (result.on_gpu ? bench_.gpu->get_peak_flops() : bench_.cpu_flops);
    }
    check_image(result, false);
    return result;
  }

  /// Returns OMP's median time by the GPU's clock, excluding the transfer of the echo.
  [[nodiscard]] double measure_gpu_seconds() const {
    runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cuda}, cpu::make_device()});
    Progress silent_progress;
    std::vector<double> times(11);
    for (double& time : times) {
      time =
          sar::form_image(echo_, {.atoms = {{spec_.atoms, spec_.atoms}}}, executor, silent_progress)
              .solver_seconds;
    }
    std::ranges::sort(times);
    return times[times.size() / 2];
  }

  Result measure_peer(const std::string& name) {
    std::filesystem::remove(get_path("image.npy"));
    Result result = run_peer(bench_, "sar_imaging.py", join_arguments({name}, inputs_));
    result.on_gpu = name == "pytorch";
    if (result.skip_reason.empty()) check_image(result, name == "scikit-learn" || name == "spams");
    return result;
  }

  /// Stores in `result` the difference between image.npy and the case's first image, the reference.
  /// `real_embedded` means that the peer solves the complex problem as a larger real one.
  void check_image(Result& result, bool real_embedded) {
    ComplexMatrix image =
        io::read_array(get_path("image.npy"), io::ArrayKind::matrix, {}).to_complex_matrix();
    if (reference_.empty()) {
      reference_ = std::move(image);
      return;
    }
    if (image.get_shape() != reference_.get_shape()) {
      throw Error("{} gave an image of another shape", result.tool);
    }
    const bool unique = spec_.scene.on_grid || spec_.scene.kept == spec_.scene.shape;
    if (real_embedded && !unique) {
      // A real-valued solver selects real and imaginary parts separately, so on a noisy scene it
      // selects other weak atoms. Its image must fit the samples as well as the reference does.
      result.difference = std::abs(
          std::sqrt(sar::compute_relative_residual(echo_, DeviceSamples::borrow(image))) -
          std::sqrt(sar::compute_relative_residual(echo_, DeviceSamples::borrow(reference_))));
      result.difference_unit = "residual";
    } else {
      result.difference = std::pow(10, sar::compare_images(image, reference_).error_db / 20);
    }
    // A noisy scene needs a wider tolerance: rounding changes an atom at a near tie.
    result.tolerance = unique ? 1e-4 : 0.05;
    // The real-valued solvers' stopping test uses a float32 energy, which limits their precision.
    if (real_embedded) result.tolerance = unique ? 1e-3 : 0.1;
  }

  const BenchContext& bench_;
  const OmpCase& spec_;
  sar::Echo echo_;
  Arguments inputs_;
  ComplexMatrix reference_;
};

std::string describe_omp_case(const OmpCase& spec) {
  const Scene& scene = spec.scene;
  std::string text = scene.shape.to_string();
  if (scene.kept != scene.shape) {
    text += fmt::format(", {} {}", scene.kept.to_string(),
                        scene.uses_sensing_matrices ? "mixed samples" : "kept");
  }
  if (scene.on_grid) text += ", on the grid";
  return text + (spec.atoms > 0 ? fmt::format(", {} atoms", spec.atoms) : ", the default method");
}

}  // namespace

std::vector<Case> make_sar_cases() {
  const std::vector<std::string> all{"numpy", "numpy-threads", "scikit-learn", "spams", "pytorch"};
  const std::vector<std::string> quick{"numpy", "numpy-threads", "pytorch"};
  const Scene published{{1024, 512}, {900, 450}, 330};
  const Scene large{{4096, 2048}, {3600, 1800}, 1300};
  const std::vector<OmpCase> specs{
      {"sar-published", published, 100, all},
      {"sar-10-atoms", published, 10, all},
      {"sar-300-atoms", published, 300, quick},
      {"sar-tiny", {{64, 64}, {56, 56}, 20}, 20, all},
      {"sar-odd", {{424, 469}, {373, 412}, 200}, 100, all},
      {"sar-large", large, 100, quick},
      {"sar-large-300-atoms", large, 300, {"pytorch"}},
      {"sar-on-grid", {{512, 256}, {450, 225}, 40, true}, 48, {"scikit-learn", "spams"}},
      {"sar-dense", {{512, 512}, {320, 320}, 100, false, true}, 64, all},

      {"sar-fft", {large.shape, large.shape, large.scatterers}, 0, {"scipy-fft"}},
  };
  std::vector<Case> cases;
  cases.reserve(specs.size());
  for (const OmpCase& spec : specs) {
    cases.push_back({spec.name, describe_omp_case(spec), [spec](const BenchContext& bench) {
                       return OmpBenchmark(bench, spec).measure_all();
                     }});
  }
  std::ranges::move(make_joint_cases(), std::back_inserter(cases));
  std::ranges::move(make_focusing_cases(), std::back_inserter(cases));
  std::ranges::move(make_point_cases(), std::back_inserter(cases));
  std::ranges::move(make_sar_device_cases(), std::back_inserter(cases));
  return cases;
}

}  // namespace tessar::bench
