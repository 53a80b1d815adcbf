// The sweep command: error and run time against the kept percentage, the SNR and the method.
#include <algorithm>
#include <memory>
#include <optional>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "cpu/cpu_backend.hpp"
#include "io/files/paths.hpp"
#include "sar/commands/commands.hpp"
#include "sar/commands/image_outputs.hpp"
#include "sar/commands/message_filters.hpp"
#include "sar/commands/sweep_outputs.hpp"
#include "sar/joint/model_search.hpp"
#include "sar/method/device_tasks.hpp"

namespace tessar::sar {

TESSAR_SERIALIZABLE(SweepRun, kept_shape, chosen_method, error_db, held_out_error, seconds, device)

namespace {

constexpr const char* sweep_stage_kind = "sweep";
constexpr std::size_t max_run_count = 100'000;
constexpr std::size_t max_panel_count = 48;

/// Returns all combinations. The atoms, which only OMP takes, vary fastest, then the method and
/// then the SNR.
std::vector<SweepCase> list_sweep_cases(const SweepOptions& options) {
  const std::string_view atoms_method = resolve_method({.atoms = AtomCounts{1, 1}}).name;
  if (!std::ranges::contains(options.methods, atoms_method) &&
      std::ranges::any_of(options.atoms, [](const auto& atoms) { return atoms.has_value(); })) {
    throw UsageError("{} belongs to omp, which {} leaves out", option_reference("atoms"),
                     option_reference("method"));
  }
  std::vector<SweepCase> variants;
  for (const std::string& method : options.methods) {
    for (const auto& atoms : method == atoms_method ? options.atoms : SweepOptions{}.atoms) {
      variants.push_back({.method = method, .atoms = atoms});
    }
  }
  const std::size_t case_count =
      options.kept_percentages.size() * options.snrs_db.size() * variants.size();
  if (case_count * options.trial_count > max_run_count) {
    throw UsageError("{} settings of {} trials exceed the limit of {} runs", case_count,
                     options.trial_count, max_run_count);
  }
  if (!options.images.empty() && case_count > max_panel_count) {
    throw UsageError("{} would have {} panels, and the limit is {}; sweep fewer settings",
                     option_reference("images"), case_count, max_panel_count);
  }
  std::vector<SweepCase> cases;
  cases.reserve(case_count);
  for (const auto& [kept, snr_db, variant] :
       std::views::cartesian_product(options.kept_percentages, options.snrs_db, variants)) {
    cases.push_back({kept, snr_db, variant.method, variant.atoms});
  }
  return cases;
}

std::vector<std::string> list_sweep_inputs(const SweepOptions& options) {
  std::vector<std::string> files = list_input_files(options.echo);
  if (!options.reference.empty()) files.push_back(io::extract_file_path(options.reference));
  return files;
}

/// Reads `options.reference`, which is oriented as the echo's file is by `rows`, and returns it
/// with one row per azimuth cell. Throws a UsageError unless it then has `shape`.
ComplexMatrix read_reference_image(const SweepOptions& options, Shape shape, RowAxis rows) {
  const bool is_transposed = rows == RowAxis::frequencies;
  ComplexMatrix image = io::read_array(options.reference, io::ArrayKind::matrix,
                                       options.common.memory, options.echo.arrays)
                            .to_complex_matrix();
  const Shape expected = is_transposed ? shape.swap_axes() : shape;
  if (image.get_shape() != expected) {
    throw UsageError("{} is {}, but the echo's image is {}",
                     option_reference("reference", options.reference),
                     image.get_shape().to_string(), expected.to_string());
  }
  if (find_peak_magnitude(image) == 0) throw Error("{}: the image is all zero", options.reference);
  return is_transposed ? transpose_matrix(image) : std::move(image);
}

/// The input of every run: the echo before subsampling, and the image to compare with.
struct SweepReference {
  Echo echo;
  ComplexMatrix image;
  double reserved_bytes = 0;  ///< The part of the memory limit that the sweep itself uses.
};
TESSAR_SERIALIZABLE(SweepReference, echo, image, reserved_bytes)

/// Forms the image of `echo`, or throws a MemoryError if that does not fit in `memory`.
Reconstruction form_image_within_limit(const MemoryLimit& memory, const Echo& echo,
                                       ImagingOptions options, runtime::StageExecutor& executor,
                                       Progress& progress) {
  fit_to_memory(echo, options, memory);
  return form_image(echo, options, executor, progress);
}

/// Runs one trial of one case. All cases of a trial use one seed, and so the same gaps and noise.
Payload run_sweep_task(const SweepOptions& options, std::span<const SweepCase> cases,
                       const SweepReference& reference, const Payload& input,
                       runtime::StageExecutor& executor, Progress& progress) {
  const auto task = deserialize_as<std::size_t>(input.at(0));
  const std::size_t trial = task % options.trial_count;
  const SweepCase& parameters = cases[task / options.trial_count];
  Echo echo = reference.echo.clone();
  apply_degradation(echo, Subsampling{{parameters.kept.bursts}, {parameters.kept.frequencies}},
                    parameters.snr_db, options.echo.seed + trial);

  BufferedProgress buffered(progress);
  const Stopwatch stopwatch;
  const Reconstruction result =
      form_image_within_limit(options.common.memory.subtract_bytes(reference.reserved_bytes), echo,
                              {parameters.method, parameters.atoms}, executor, buffered);
  SweepRun run{.chosen_method = result.method, .seconds = stopwatch.get_seconds()};
  run.kept_shape = echo.count_measured_lines();
  run.error_db = compare_images(result.image.get_host(), reference.image).error_db;
  run.held_out_error = result.held_out_error;
  run.device = executor.get_devices().get_active_device().get_name();
  Payload payload{serialize_values(run), serialize_values(buffered.messages)};
  if (trial == 0 && !options.images.empty()) {
    payload.push_back(serialize_values(result.image.get_host()));
  }
  return payload;
}

/// Prepares one rank to run trials on the reference in `config`.
runtime::OpenedStage open_sweep_stage(const SweepOptions& options, const Payload& config,
                                      const runtime::WorkerContext& context) {
  const auto reference =
      std::make_shared<const SweepReference>(deserialize_as<SweepReference>(config.at(0)));
  // Each device does one run at a time, so that the times match those of the image command.
  const StageLoad load{deserialize_as<double>(config.at(1)), 1, 1};
  return open_solve_workers(
      context, load, [&options, cases = list_sweep_cases(options), reference](auto&... arguments) {
        return run_sweep_task(options, cases, *reference, arguments...);
      });
}

/// Returns a stage with one task per trial of `cases`. `merge` is not set.
runtime::Stage plan_sweep_stage(const SweepOptions& options, std::span<const SweepCase> cases,
                                const SweepReference& reference) {
  runtime::Stage stage{sweep_stage_kind, {}, std::bind_front(open_sweep_stage, std::cref(options))};
  stage.serialized_config.push_back(serialize_values(reference));
  stage.key = compute_hash(stage.serialized_config);
  double solve_count = 0;
  for (const SweepCase& parameters : cases) {
    const double cost =
        resolve_method({parameters.method}).reconstructs ? 2 * typical_candidate_count : 0.05;
    stage.tasks.resize(stage.tasks.size() + options.trial_count, {cost});
    solve_count += cost * options.trial_count;
  }
  stage.serialized_config.push_back(serialize_values(
      solve_count * estimate_joint_seconds(reference.echo, {}) * cpu::estimate_radar_speedup()));
  stage.make_input = [](std::size_t task) { return Payload{serialize_values(task)}; };
  return stage;
}

}  // namespace

SweepResult run_sweep(const SweepOptions& options, const runtime::JobContext& context) {
  check_extension("output", options.output, ".csv");
  check_extension("images", options.images, ".png");
  SweepOutputs results{options, list_sweep_cases(options)};
  Job job(options.common, context, {options.output, options.images}, list_sweep_inputs(options));
  StoredEcho stored = read_echo(options.echo, options.common.memory, job);
  report_input(job.get_report(), options.echo, stored);
  job.record_time(Phase::read);

  SweepReference reference{extract_echo(stored)};
  const Shape shape = compute_oversampled_shape(reference.echo, 1);
  const auto scales = compute_image_scales(stored.radar, shape, options.echo.range_compressed);
  results.runs.resize(results.cases.size() * options.trial_count);
  results.panels.resize(options.images.empty() ? 0 : results.cases.size());
  // Reserve memory for four copies of the reference, at 17 bytes per cell, and for the panels.
  const double reserved_bytes = static_cast<double>(4 * 17 + 8 * results.panels.size()) *
                                static_cast<double>(shape.count_cells());
  options.common.memory.require_bytes(reserved_bytes, "a sweep of an echo of " + shape.to_string());
  reference.reserved_bytes = reserved_bytes;
  if (!options.reference.empty()) {
    reference.image = read_reference_image(options, shape, stored.rows);
  }
  runtime::StageExecutor& executor = job.open_executor(reserved_bytes);
  job.register_inputs([&] { return list_sweep_inputs(options); });

  DeduplicatingProgress messages(job);
  if (options.reference.empty()) {
    if (reference.echo.has_gaps() || reference.echo.has_measurement_matrix()) {
      job.report_warning("the echo already has gaps, so errors are relative to its default image");
    }
    reference.image = form_image_within_limit(options.common.memory.subtract_bytes(reserved_bytes),
                                              reference.echo, {}, executor, messages)
                          .image.to_host();
  }

  runtime::Stage stage = plan_sweep_stage(options, results.cases, reference);
  stage.merge = [&](Index task, const Payload& result) {
    deserialize_into(result.at(0), results.runs[task]);
    deserialize_as<Messages>(result.at(1)).forward_to(messages);
    if (result.size() == 2) return;
    results.panels[task / options.trial_count] =
        make_oriented_image(deserialize_as<ComplexMatrix>(result[2]), scales, stored.rows);
  };
  job.begin_stage("sweeping");
  executor.run_stage(stage, job);
  job.record_time(Phase::compute);

  auto& outputs = job.get_outputs();
  std::string table = results.format_table();
  outputs.write_file(options.output, [&](const auto& path) { io::write_bytes(path, {table}); });
  outputs.write_file(options.common.preview, [&](const auto& path) { results.write_charts(path); });
  outputs.write_file(options.images, [&](const auto& path) {
    results.write_panels(path, find_peak_magnitude(reference.image));
  });
  results.add_to_report(job.get_report());
  return {std::move(table), job.finish_job()};
}

runtime::StageFactories get_sweep_stage_factories(const SweepOptions& options) {
  runtime::StageFactories factories = get_method_stage_factories();
  factories[sweep_stage_kind] = std::bind_front(open_sweep_stage, std::cref(options));
  return factories;
}

}  // namespace tessar::sar
