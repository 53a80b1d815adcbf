// Benchmarks whole radar commands on the CPU, on a GPU, and on the device that `auto` selects.
#include <fmt/ranges.h>

#include <cmath>

#include "bench/sar_harness.hpp"
#include "bench/sar_inputs.hpp"
#include "io/arrays/array_file.hpp"

namespace tessar::bench {
namespace {

/// A synthetic scene, and the sar-cs-image options to time on it.
struct DeviceCase {
  std::string name;
  Scene scene;
  Arguments options;
};

/// Returns the mean entropy of the images in `report`, which has one image or several frames.
double compute_mean_entropy(const Json& report) {
  const Json images = report.contains("frames") ? report["frames"] : Json::array({report});
  double sum = 0;
  for (const Json& image : images) sum += image["entropy"].get<double>();
  return sum / static_cast<double>(images.size());
}

/// Times sar-cs-image on each device. The entropies are compared, because autofocus determines an
/// image only up to a shift, and rounding can change which of two equally good models is selected.
std::vector<Result> measure_radar_devices(const BenchContext& bench, const DeviceCase& spec) {
  io::write_array(bench.directory / "echo.npy", make_echo(spec.scene).samples, "");
  std::vector<Result> results;
  double cpu_entropy = 0;
  for (const std::string device : {"cpu", "cuda", "auto"}) {
    if (device != "cpu" && bench.gpu == nullptr) break;
    Result result = measure_imaging(bench, join_arguments(spec.options, {"--device", device}));
    const Json report = read_json(bench.directory / "report.json");
    const auto selected = report["device"].get<std::string>();
    result.tool = "Tessar, " + device + (device == "auto" ? " took " + selected : "");
    result.on_gpu = selected != "cpu";
    if (device == "cpu") {
      cpu_entropy = compute_mean_entropy(report);
    } else {
      result.difference = std::abs(compute_mean_entropy(report) - cpu_entropy);
      result.difference_unit = "entropy";
      result.tolerance = 0.05;
    }
    results.push_back(result);
  }
  return results;
}

}  // namespace

std::vector<Case> make_sar_device_cases() {
  const Scene medium{{1024, 512}, {716, 358}, 330};
  const Scene large{{4096, 2048}, {2867, 1433}, 1300};
  const std::vector<DeviceCase> specs{
      {"atoms", {medium.shape, {900, 450}, 330}, {"--atoms=100"}},
      {"default", medium, {"--method=auto"}},
      {"autofocus", medium, {"--autofocus"}},
      {"frames", {{4096, 256}, {2867, 179}, 80}, {"--frames=256:64"}},
      {"large-strength", large, {"--strength=40"}},
      {"large-default", large, {"--method=auto"}},
      {"large-align", {large.shape, large.shape, 1300}, {"--align"}},
  };
  std::vector<Case> cases;
  cases.reserve(specs.size());
  for (const DeviceCase& spec : specs) {
    cases.push_back(
        {"sar-devices-" + spec.name,
         fmt::format("{}, {}, on the CPU, a GPU and auto", spec.scene.shape.to_string(),
                     fmt::join(spec.options, " ")),
         [spec](const BenchContext& bench) { return measure_radar_devices(bench, spec); }});
  }
  return cases;
}

}  // namespace tessar::bench
