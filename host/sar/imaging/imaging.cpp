// Selects an imaging method from the table and runs it.
#include "sar/imaging/imaging.hpp"

#include <algorithm>
#include <array>
#include <ranges>

#include "core/error.hpp"
#include "sar/fft/fft_method.hpp"
#include "sar/imaging/points_method.hpp"
#include "sar/joint/joint_method.hpp"
#include "sar/model/measurement.hpp"
#include "sar/omp/separable_omp.hpp"

namespace tessar::sar {
namespace {

constexpr std::array method_table{&auto_method, &joint_method, &points_method, &omp_method,
                                  &fft_method};

}  // namespace

std::span<const ImagingMethod* const> get_imaging_methods() { return method_table; }

const ImagingMethod& resolve_method(const ImagingOptions& options) {
  const auto* const row = std::ranges::find(method_table, options.method, &ImagingMethod::name);
  if (row == method_table.end()) {
    throw UsageError("{}: no such method", option_reference("method", options.method));
  }
  const ImagingMethod* resolved = *row;
  for (const ImagingMethod* method : method_table | std::views::reverse) {
    const char* option =
        method->find_own_option != nullptr ? method->find_own_option(options) : nullptr;
    if (option == nullptr) continue;
    if (resolved == &auto_method) resolved = method;
    if (resolved != method) {
      throw UsageError("{} belongs to {}, not {}", option_reference(option),
                       option_reference("method", method->name), resolved->name);
    }
  }
  if (options.oversample && !resolved->reconstructs) {
    throw UsageError("{} requests a sparse image, which {} does not form; try {}",
                     option_reference("oversample"), resolved->name, option_reference("upsample"));
  }
  if (options.extrapolates() && (!resolved->reconstructs || resolved->is_sparse)) {
    throw UsageError("{} needs a method that predicts samples: auto, joint or points, not {}",
                     option_reference("extrapolate"), resolved->name);
  }
  if (options.extrapolates() && options.oversample) {
    throw UsageError("{} and {} both refine the image; give one of them",
                     option_reference("extrapolate"), option_reference("oversample"));
  }
  return *resolved;
}

double estimate_imaging_seconds(const DeviceEcho& echo, const ImagingOptions& options) {
  return resolve_method(options).estimate_cpu_seconds(extend_echo(echo, options.extrapolation),
                                                      options);
}

Reconstruction form_device_image(const DeviceEcho& echo, const ImagingOptions& options,
                                 runtime::StageExecutor& executor, Progress& progress) {
  if (echo.has_gaps()) warn_of_ambiguity(echo, progress);
  Reconstruction result = resolve_method(options).form_image(
      extend_echo(echo, options.extrapolation), options, executor, progress);
  check_overflow(result.image);
  return result;
}

Reconstruction form_image(const Echo& echo, const ImagingOptions& options,
                          runtime::StageExecutor& executor, Progress& progress) {
  DeviceEcho view(echo);
  const runtime::DeviceChoice choice = choose_imaging_device(
      view, options, estimate_imaging_seconds(view, options), executor.get_devices());
  return run_with_echo_on(
      choice, std::move(view), executor.get_devices(), progress, [&](const DeviceEcho& resident) {
        Reconstruction result = form_device_image(resident, options, executor, progress);
        result.image = std::move(result.image).move_to(nullptr);
        return result;
      });
}

double fit_to_memory(const DeviceEcho& echo, ImagingOptions& options, const MemoryLimit& memory) {
  check_image_size(compute_oversampled_shape(echo, options.oversample.value_or(1)),
                   option_reference("oversample"));
  if (!options.extrapolates()) return resolve_method(options).fit_to_memory(echo, options, memory);
  // The measured echo and two copies of the extended one precede the method's own estimate.
  const Shape extended = compute_extended_window(compute_oversampled_shape(echo, 1),
                                                 echo.range_compressed, options.extrapolation)
                             .shape;
  const auto echo_bytes = static_cast<double>(sizeof(Sample) * echo.count_cells());
  const MemoryLimit remaining = memory.subtract_bytes(echo_bytes);
  remaining.require_bytes(2.0 * sizeof(Sample) * static_cast<double>(extended.count_cells()),
                          "extending the echo to " + extended.to_string());
  return echo_bytes + resolve_method(options).fit_to_memory(
                          extend_echo(echo, options.extrapolation), options, remaining);
}

runtime::StageFactories get_method_stage_factories() {
  runtime::StageFactories factories;
  for (const ImagingMethod* method : method_table) {
    if (method->get_stage_factories != nullptr) factories.merge(method->get_stage_factories());
  }
  return factories;
}

}  // namespace tessar::sar
