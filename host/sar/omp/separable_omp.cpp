// Forms sparse and gap-filled images by one pass of OMP per axis.
#include "sar/omp/separable_omp.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "core/error.hpp"
#include "core/matrix_ops.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/omp_pass.hpp"
#include "sar/fft/fft_method.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/omp/omp_stage.hpp"
#include "sar/omp/threshold_search.hpp"

namespace tessar::sar {
namespace {

/// The parameters and per-signal outcomes of OMP along one axis, for the report.
struct PassRecord {
  std::string axis;
  double missing_fraction = 0;
  int atom_limit = 0;
  std::optional<ThresholdChoice> chosen;  ///< Set if cross-validation chose the threshold.
  DeviceMatrix<OmpOutcome> outcomes;      ///< Empty if OMP did not run.
};

/// Adds `passes` to `result`'s report, and sets its parameter summary and held-out error.
void report_passes(Reconstruction& result, std::span<const PassRecord> passes) {
  constexpr std::array<std::pair<StopReason, const char*>, 5> stop_names{
      {{StopReason::empty, "empty"},
       {StopReason::atom_limit, "atom_limit"},
       {StopReason::exact_fit, "exact_fit"},
       {StopReason::threshold, "threshold"},
       {StopReason::dependent, "dependent"}}};
  std::vector<std::string> atom_counts;
  double error_sum = 0;
  double weight_sum = 0;
  for (const PassRecord& pass : passes) {
    const std::string& axis = pass.axis;
    const radar::OmpSummary outcomes = summarize_outcomes(pass.outcomes);
    const int max_atom_count = outcomes.max_atom_count;
    const auto atom_count = static_cast<double>(outcomes.atom_count);
    if (!pass.outcomes.empty()) {
      atom_counts.push_back(fmt::format("up to {} atoms in {}", max_atom_count, axis));
    }
    result.report["atoms"][axis] = max_atom_count;
    for (const auto& [reason, name] : stop_names) {
      result.report["stop_reasons"][axis][name] = outcomes.count_stops(reason);
    }
    const Index nonzero_count = outcomes.count_signals() - outcomes.count_stops(StopReason::empty);
    Json& entry = result.report["passes"][axis];
    entry = {{"missing_share", pass.missing_fraction},
             {"atom_limit", pass.atom_limit},
             {"mean_atoms", atom_count / static_cast<double>(std::max<Index>(1, nonzero_count))}};
    if (!pass.chosen) continue;
    // NOLINTNEXTLINE(bugprone-unchecked-optional-access): the line above checks it.
    const ThresholdChoice& chosen = *pass.chosen;
    entry["threshold"] = chosen.limits.threshold;
    entry["gain"] = chosen.gain;
    entry["withheld_error_db"] = to_decibels(chosen.error);
    // Axes are weighted by their gaps. The minimum weight matters if neither has any.
    const double weight = std::max(pass.missing_fraction, 1e-9);
    error_sum += weight * chosen.error;
    weight_sum += weight;
  }
  if (weight_sum > 0) result.held_out_error = error_sum / weight_sum;
  result.parameter_summary = fmt::format(
      "method omp{}, {}", result.kind == ImageKind::completed ? " to fill the gaps" : "",
      fmt::join(atom_counts, " and "));
}

/// Returns how many of `size` range cells a range pass with `atoms` atoms leaves for the azimuth
/// pass. Most bursts select the same range cells, and leave the others empty.
double estimate_occupied_cells(int size, double atoms) { return std::min(0.75 * size, 8 * atoms); }

/// Returns the device on which OMP keeps the signals of `echo`: the echo's own, unless the passes
/// are stages, which the host distributes.
SarAccelerator* select_signal_device(const DeviceEcho& echo, runtime::StageExecutor& executor,
                                     Progress& progress) {
  const bool is_direct = echo.get_gpu() != nullptr &&
                         executor.find_direct_device({.use_gpu = true}, progress) != nullptr;
  return is_direct ? echo.get_gpu() : nullptr;
}

/// Forms one image of an echo by OMP along range and then along azimuth.
class SeparableImager {
 public:
  /// `echo` must already be padded by the factor `oversample`.
  SeparableImager(const DeviceEcho& echo, int oversample, runtime::StageExecutor& executor,
                  Progress& progress)
      : result_gpu_(echo.get_gpu()),
        echo_(echo.share_with(select_signal_device(echo, executor, progress))),
        executor_(executor),
        progress_(progress),
        axes_(make_echo_axes(echo)) {
    for (EchoAxis& axis : axes_) {
      if (axis.measurement.is_dense()) continue;
      const Mask& masks = axis.measurement.get_masks();
      axis.pattern =
          classify_gaps(masks, masks.get_column_count() - masks.get_column_count() / oversample);
    }
  }

  /// Forms a sparse image with at most `atoms` per signal. One solver call runs both axes' passes.
  Reconstruction form_fixed_atom_image(AtomCounts atoms) && {
    std::vector<Dictionary> dictionaries;
    dictionaries.reserve(axes_.size());
    std::vector<OmpPass> passes;
    double seconds = 0;
    auto problem_count = static_cast<double>(get_signals().get_row_count());
    for (const EchoAxis& axis : axes_) {
      const Dictionary& dictionary =
          dictionaries.emplace_back(axis.measurement.make_dictionary(echo_.get_gpu()));
      const int requested = axis.is_last ? atoms.azimuth : atoms.range;
      const int limit = dictionary.clamp_atom_limit(requested);
      if (limit < requested) {
        progress_.report_note(fmt::format(
            "{} atoms in {} is more than {} {} in {} cells allow; using {}", requested, axis.name,
            std::ranges::max(dictionary.samples), axis.sample_name, dictionary.size, limit));
      }
      passes.push_back(make_sparse_pass(axis, dictionary, {limit}));
      passes_.push_back({axis.name, axis.measurement.compute_missing_fraction(), limit});
      seconds += cpu::estimate_omp_seconds(dictionary, problem_count, limit);
      problem_count = estimate_occupied_cells(dictionary.size, limit);
    }
    progress_.begin_stage("imaging");
    return finish_sparse_image(solve_passes(passes, seconds));
  }

  /// Forms a sparse image, with each pass's threshold chosen by cross-validation.
  Reconstruction form_validated_image() && {
    for (const EchoAxis& axis : axes_) {
      const ThresholdChoice choice = validate_axis(axis, Purpose::sparse_image);
      if (choice.is_fallback) {
        progress_.report_warning(
            fmt::format("OMP predicts no held-out {}, so its atoms in {} may be false; the scene "
                        "is not sparse enough, and {} does better",
                        axis.sample_name, axis.name, option_reference("method", "joint")));
      }
      const Dictionary dictionary = axis.measurement.make_dictionary(echo_.get_gpu());
      current_ = solve_pass(axis, make_sparse_pass(axis, dictionary, choice.limits), choice);
    }
    return finish_sparse_image(std::move(current_));
  }

  /// Forms the image with each axis's gaps filled, where the predictions clearly beat zeros.
  OmpCompletion form_completed_image() && {
    for (const EchoAxis& axis : axes_) {
      const bool has_gaps = axis.measurement.compute_missing_fraction() > 0;
      const ThresholdChoice choice =
          has_gaps ? validate_axis(axis, Purpose::fill_gaps) : ThresholdChoice{};
      const bool beats_zeros = choice.gain > 0 || choice.is_exactly_sparse;
      current_ = beats_zeros ? fill_axis_gaps(axis, choice)
                             : axis.measurement.apply_pseudoinverse(clone_matrix(get_signals()));
      current_ = transpose_matrix(current_);
      if (!beats_zeros) continue;
      result_.kind = ImageKind::completed;
      result_.caption = "gaps filled by OMP,";
    }
    result_.image = apply_fftshift(current_, echo_.get_transformed_axes()).move_to(result_gpu_);
    report_passes(result_, passes_);
    return {std::move(result_), std::ranges::all_of(passes_, [](const PassRecord& pass) {
              return pass.chosen && pass.chosen->is_exactly_sparse;
            })};
  }

 private:
  /// Returns `image` as a sparse Reconstruction, with the report entries of all passes.
  Reconstruction finish_sparse_image(DeviceSamples image) {
    result_.image = std::move(image).move_to(result_gpu_);
    result_.kind = ImageKind::sparse;
    result_.caption = "sparse OMP image";
    report_passes(result_, passes_);
    return std::move(result_);
  }

  /// Returns the signals of the axis that is processed next, one per row.
  const DeviceSamples& get_signals() {
    if (current_.empty() && echo_.range_compressed) current_ = transpose_matrix(echo_.samples);
    return current_.empty() ? echo_.samples : current_;
  }

  /// Chooses `axis`'s threshold by cross-validation, and starts the record of its pass.
  ThresholdChoice validate_axis(const EchoAxis& axis, Purpose purpose) {
    progress_.begin_stage("cross-validation in " + axis.name);
    const ThresholdChoice choice =
        choose_threshold(axis, get_signals(), purpose, executor_, progress_);
    passes_.push_back(
        {axis.name, axis.measurement.compute_missing_fraction(), choice.limits.atoms, choice});
    return choice;
  }

  /// Returns `limits` adjusted so that the azimuth pass does not fit the range pass's rounding
  /// errors, which are proportional to a whole burst even in the weakest range cell.
  OmpLimits add_rounding_limits(const EchoAxis& axis, const Dictionary& dictionary,
                                OmpLimits limits) {
    if (axis.is_last) {
      limits.rounding_level = rounding_level_;
      return limits;
    }
    // Disable tie-breaking unless the gaps are regular, since only then do atoms tie. Otherwise it
    // would change near ties, and one different atom in range changes many in azimuth.
    if (axis.pattern.kind != GapPattern::Kind::regular) limits.tie_lead = 0;
    double atom_energy = 0;
    for (const double inverse : dictionary.inverse_norms) {
      if (inverse > 0) atom_energy += 1 / (inverse * inverse);
    }
    atom_energy /= static_cast<double>(dictionary.inverse_norms.size());
    if (atom_energy > 0) {
      rounding_level_ = static_cast<float>(exact_fit_ratio / 4 * std::sqrt(energy_ / atom_energy));
    }
    return limits;
  }

  /// Returns the pass of a sparse image along `axis`. The last pass also applies fftshift.
  OmpPass make_sparse_pass(const EchoAxis& axis, const Dictionary& dictionary, OmpLimits limits) {
    return {&dictionary, add_rounding_limits(axis, dictionary, limits), axis.is_last,
            axis.is_last && !echo_.range_compressed};
  }

  /// Runs `passes` on the current signals, and returns the solution. It stores their outcomes in
  /// the last records of `passes_`. `cpu_seconds` is the CPU time estimate that selects a device.
  DeviceSamples solve_passes(std::span<const OmpPass> passes, double cpu_seconds) {
    // Reject signals whose correlations could overflow float32, which would silently stop OMP.
    const double energy = current_.empty() ? energy_ : compute_energy(current_);
    const double max_correlation =
        std::sqrt(energy * static_cast<double>(get_signals().get_column_count()));
    if (max_correlation > std::numeric_limits<float>::max()) throw_overflow_error();
    DeviceOmpResult solved = solve_omp(get_signals(), passes, {cpu_seconds}, executor_, progress_);
    auto record = passes_.end() - std::ssize(passes);
    for (auto& outcomes : solved.outcomes) (record++)->outcomes = std::move(outcomes);
    result_.solver_seconds += solved.device_seconds;
    result_.method = omp_method.name;
    return std::move(solved.solution);
  }

  /// Runs one OMP `pass` along `axis`, and returns its solution. `choice` gives the time estimate.
  DeviceSamples solve_pass(const EchoAxis& axis, const OmpPass& pass,
                           const ThresholdChoice& choice) {
    progress_.begin_stage("imaging in " + axis.name);
    const auto problem_count = static_cast<double>(get_signals().get_row_count());
    return solve_passes(
        {&pass, 1}, cpu::estimate_omp_seconds(*pass.dictionary, problem_count, choice.mean_atoms));
  }

  /// Returns the signals' inverse transforms along `axis`, with OMP's predictions in the gaps.
  DeviceSamples fill_axis_gaps(const EchoAxis& axis, const ThresholdChoice& choice) {
    SarAccelerator* const gpu = echo_.get_gpu();
    const Measurement& measurement = axis.measurement;
    const Dictionary dictionary = measurement.make_dictionary(gpu);
    const OmpPass pass{&dictionary, add_rounding_limits(axis, dictionary, choice.limits)};
    DeviceSamples estimates = transpose_matrix(solve_pass(axis, pass, choice));
    const radar::ExactSignals exact{
        choice.is_exactly_sparse ? passes_.back().outcomes.get_view().data : nullptr};
    map_cells(gpu, estimates.get_shape(),
              radar::ScaleInexactScenes{estimates.get_mutable_view(), exact, choice.gain});
    if (measurement.is_dense()) {
      return measurement.project_onto_samples(get_signals(), std::move(estimates));
    }

    // The projection also keeps the zeros in the gaps at both ends, unless a signal is exact.
    Mask with_end_gaps = measurement.get_masks().clone();
    for_each_row(with_end_gaps.get_shape(),
                 [&](Index row) { mark_end_gaps(with_end_gaps.get_row(row)); });
    const DeviceMask inexact_mask(gpu, with_end_gaps);
    DeviceSamples misfit = clone_matrix(estimates);
    transform_rows(misfit, cpu::Direction::forward);
    map_cells(gpu, misfit.get_shape(),
              radar::ComputeMisfit{misfit.get_mutable_view(), get_signals().get_view(), exact,
                                   measurement.get_mask_view(gpu), inexact_mask.get_view()});
    subtract_matrix(estimates, measurement.apply_pseudoinverse(std::move(misfit)));
    return estimates;
  }

  SarAccelerator* result_gpu_;  ///< The device of the caller's echo.
  DeviceEcho echo_;
  double energy_ = echo_.get_energy();
  runtime::StageExecutor& executor_;
  Progress& progress_;
  std::vector<EchoAxis> axes_;
  DeviceSamples current_;  ///< The next axis's signals; empty until they are needed.
  float rounding_level_ = 0;
  std::vector<PassRecord> passes_;
  Reconstruction result_;
};

/// Forms a sparse image by OMP, with `options.atoms` if set, else with cross-validated thresholds.
Reconstruction form_omp_image(const DeviceEcho& echo, const ImagingOptions& options,
                              runtime::StageExecutor& executor, Progress& progress) {
  const int oversample = options.oversample.value_or(1);
  const DeviceEcho padded = pad_echo(echo, oversample);
  SeparableImager imager(padded, oversample, executor, progress);
  return options.atoms ? std::move(imager).form_fixed_atom_image(*options.atoms)
                       : std::move(imager).form_validated_image();
}

/// Returns the bytes that OMP imaging needs. Throws a MemoryError if they exceed `memory`.
double fit_omp_to_memory(const DeviceEcho& echo, ImagingOptions& options,
                         const MemoryLimit& memory) {
  const double bytes = estimate_omp_bytes(echo, options);
  memory.require_bytes(bytes, "imaging " + echo.to_string());
  return bytes;
}

/// Returns the approximate time of OMP imaging on the CPU's threads.
double estimate_omp_image_seconds(const DeviceEcho& echo, const ImagingOptions& options) {
  const Shape cells = compute_oversampled_shape(echo, options.oversample.value_or(1));
  const Shape lines = echo.measured.count_lines();
  // Cross-validation typically selects a third of its limit, and takes as long as the final passes.
  const AtomCounts atoms = options.atoms.value_or(
      AtomCounts{compute_atom_limit(lines.rows) / 3, compute_atom_limit(lines.columns) / 3});
  const auto estimate_pass = [](Index size, double problem_count, Index atom_count) {
    return cpu::estimate_omp_seconds({.size = static_cast<int>(size)}, problem_count,
                                     static_cast<double>(atom_count));
  };
  double seconds = 0;
  auto range_cell_count = static_cast<double>(cells.columns);
  if (!echo.range_compressed) {
    seconds = estimate_pass(cells.columns, static_cast<double>(lines.rows),
                            std::min<Index>(atoms.range, lines.columns));
    range_cell_count = estimate_occupied_cells(static_cast<int>(cells.columns), atoms.range);
  }
  seconds +=
      estimate_pass(cells.rows, range_cell_count, std::min<Index>(atoms.azimuth, lines.rows));
  return options.atoms ? seconds : 2 * seconds;
}

}  // namespace

constexpr ImagingMethod omp_method{
    .name = "omp",
    .help = "a sparse image by orthogonal matching pursuit",
    .chart_colour = 1,
    .reconstructs = true,
    .is_sparse = true,
    .find_own_option =
        [](const ImagingOptions& options) { return options.atoms ? "atoms" : nullptr; },
    .has_free_parameters = [](const ImagingOptions& options) { return !options.atoms; },
    .fit_to_memory = fit_omp_to_memory,
    .estimate_cpu_seconds = estimate_omp_image_seconds,
    .form_image = form_omp_image,
    .get_stage_factories = get_omp_stage_factories};

OmpCompletion complete_by_omp(const DeviceEcho& echo, runtime::StageExecutor& executor,
                              Progress& progress) {
  return SeparableImager(echo, 1, executor, progress).form_completed_image();
}

bool is_scene_on_grid(const DeviceEcho& echo, runtime::DeviceSelector& devices) {
  constexpr Index max_signal_count = 16;
  SarAccelerator* const gpu = echo.get_gpu();
  const Measurement measurement = std::move(make_echo_axes(echo).front().measurement);
  const DeviceSamples signals =
      echo.range_compressed ? transpose_matrix(echo.samples) : echo.samples.share_with(gpu);
  const std::vector<double> energies = compute_row_energies(signals);
  std::vector<int> order = rank_descending(energies);
  order.resize(
      std::min(max_signal_count, std::ssize(energies) - std::ranges::count(energies, 0.0)));
  if (order.empty()) return false;

  const DeviceSamples strongest = gather_rows(signals, DeviceMatrix<int>::from_values(gpu, order));
  Mask masks(strongest.get_shape());
  for (Index i = 0; i < masks.get_row_count(); ++i) {
    std::ranges::copy(measurement.get_signal_mask(order[i]), masks.get_row(i).begin());
  }
  const OmpLimits limits{compute_atom_limit(std::ranges::count(masks.get_row(0), 1))};
  const Dictionary dictionary = measurement.copy_with_masks(std::move(masks)).make_dictionary(gpu);
  const std::array passes{OmpPass{&dictionary, limits}};
  Progress silent;
  const DeviceOmpResult solved =
      gpu != nullptr ? gpu->solve_device_omp(strongest, passes)
                     : wrap_omp_result(devices.get_cpu().get_sar_kernels().solve_omp(
                           strongest.get_host(), passes, silent));
  return 2 * summarize_outcomes(solved.outcomes.front()).count_stops(StopReason::exact_fit) >
         std::ssize(order);
}

double estimate_omp_bytes(const DeviceEcho& echo, const ImagingOptions& options) {
  const int oversample = options.oversample.value_or(1);
  // Scattered gaps add a Gram vector of twice the length per signal, in two layouts.
  const double bytes =
      estimate_separable_bytes(echo, oversample, echo.measured.is_separable() ? 4.5 : 8.5);
  if (options.atoms) return bytes;
  // Cross-validation keeps about ten matrices of the signals that it draws.
  const auto [rows, columns] = compute_oversampled_shape(echo, oversample);
  const Index drawn_count = std::max(SignalValidator::count_draws(rows, columns) * columns,
                                     SignalValidator::count_draws(columns, rows) * rows);
  return bytes + 10.0 * static_cast<double>(drawn_count) * sizeof(Sample);
}

double estimate_omp_solver_bytes(const DeviceEcho& echo) {
  const auto [rows, columns] = compute_oversampled_shape(echo, 1);
  const auto size = static_cast<int>(std::max(rows, echo.range_compressed ? 1 : columns));
  const Dictionary longest{.size = size, .gram = ComplexMatrix({1, size}), .samples = {size}};
  return cpu::estimate_thread_bytes({&longest, {compute_atom_limit(size)}});
}

}  // namespace tessar::sar
