// Searches the models of an echo through its geometry, and estimates the error of the image.
#include "sar/completion/echo_completion.hpp"

#include <algorithm>
#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "sar/completion/ghost_level.hpp"
#include "sar/completion/scene_validator.hpp"
#include "sar/imaging/imaging.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

/// Below this held-out error, further layouts are not worth their time.
constexpr double sufficient_scene_loss = 0.01;

/// The numbers of pixels times pulses in a projection that takes about 5 ms and 100 ms of one core.
constexpr double small_projection_count = 2e6;
constexpr double affordable_projection_count = 4e7;

const char* get_scene_model_name(const SceneModel& model) {
  if (!model.layout) return "points";
  return model.has_points ? "points+joint" : "joint";
}

Json serialize_scene_model(const SceneModel& model) {
  Json entries{{"model", get_scene_model_name(model)}};
  if (!model.layout) return entries;
  const ImageGrid& grid = model.layout->grid;
  entries.update({{"strength", model.strength},
                  {"segments", model.layout->segment_count},
                  {"texture", get_texture_name(model.texture)},
                  {"solver_shape", {grid.z.count, grid.y.count, grid.x.count}}});
  return entries;
}

std::string describe_scene_model(const SceneModel& model) {
  if (!model.layout) return "off-grid points";
  return fmt::format("{}the joint solver with {} {} {}",
                     model.has_points ? "off-grid points and " : "",
                     option_reference("strength", fmt::to_string(model.strength)),
                     option_reference("segments", std::to_string(model.layout->segment_count)),
                     option_reference("texture", get_texture_name(model.texture)));
}

/// Returns the energy of the image of `samples` over their own energy.
double measure_image_gain(Projector& projector, const ComplexMatrix& samples, Progress& progress) {
  double energy = 0;
  projector.backproject(
      [&](Index first_pulse, std::span<Sample> target) {
        std::copy_n(samples.get_row(first_pulse).data(), target.size(), target.data());
      },
      [&](const Window& /*window*/, std::span<const Sample> pixels) {
        energy += compute_energy(pixels);
      },
      1 / static_cast<double>(samples.get_shape().count_cells()), progress);
  return energy > 0 ? energy / compute_energy(samples) : 0;
}

bool has_regular_gaps(const Echo& echo) {
  const SamplingMask mask = SamplingMask::borrow(echo.measured);
  return GapMap(mask).get_missing_counts() !=
         GapMap(mask, RegularGaps::unambiguous).get_missing_counts();
}

struct InitialLayouts {
  SceneLayout first;
  std::optional<SceneLayout> whole_scene;  ///< Empty if it is unknown, or if `first` covers it.
  RegularGaps regular_gaps = RegularGaps::ambiguous;
};

/// Returns the layouts for the image's extent and for the whole unambiguous scene, since scatterers
/// outside the image also have ghosts within it. The latter is the first if it costs little more.
InitialLayouts plan_initial_layouts(const Echo& echo, const ProjectionProblem& problem,
                                    const SceneDomain& domain, int segment_count,
                                    Progress& progress) {
  constexpr double max_growth = 2.5;
  constexpr double max_ghost_level = 0.6;
  const SceneLayout first = make_scene_layout(problem.grid, segment_count, problem, domain);
  const std::optional<ImageGrid> extent = extend_over_scene(problem.grid, problem.geometry, domain);
  if (!extent) return {first};
  const SceneLayout whole = make_scene_layout(*extent, segment_count, problem, domain);
  const bool is_similar =
      count_grid_pixels(whole.grid) <= max_growth * count_grid_pixels(first.grid);
  const bool is_affordable =
      is_similar ||
      whole.count_projections(echo.count_measured_lines().rows) <= affordable_projection_count;
  // Held-out samples cannot tell a scatterer outside the model from its ghost, so regular gaps are
  // filled only from a model of the whole scene.
  if (is_affordable && has_regular_gaps(echo) &&
      measure_ghost_level(echo.measured, problem, domain, whole.grid, progress) < max_ghost_level) {
    return {whole, std::nullopt, RegularGaps::unambiguous};
  }
  return is_similar ? InitialLayouts{whole} : InitialLayouts{first, whole};
}

/// Validates models in sequence, keeps the best, and completes the echo with it.
class SceneSearch {
 public:
  SceneSearch(const Echo& echo, const ProjectionProblem& problem, const SceneDomain& domain,
              const ImagingOptions& options, const InitialLayouts& layouts, Device& device,
              Progress& progress)
      : echo_(echo),
        problem_(problem),
        domain_(domain),
        options_(options),
        progress_(progress),
        first_layout_(layouts.first),
        whole_layout_(layouts.whole_scene),
        validator_(echo, problem, domain, count_affordable_folds(), layouts.regular_gaps, device,
                   nested_progress_) {}

  EchoCompletion complete_echo() && {
    const std::string_view method = resolve_method(options_).name;
    if (options_.joint.strength) {
      best_.model = make_model(first_layout_);
      best_.model.strength = *options_.joint.strength;
    } else {
      if (method != "joint") add_candidate(validator_.validate_points());
      if (method != "points") search_scenes(method == "auto");
    }
    const SceneModel model = best_.model;
    const ValidationScore score = best_.score;
    const bool is_filled = method != "auto" || score.beats_zeros();
    const ComplexMatrix residual = collect_held_out_residual(is_filled);
    result_.note = "left the gaps as zeros: no model predicted the held-out samples better";
    if (is_filled) {
      const GapGains gains{method == "auto" ? &get_gap_map() : nullptr, score.safe_gains};
      result_.report.update(serialize_scene_model(model));
      result_.samples = validator_.fill_gaps(std::move(best_), gains, result_.report);
      result_.note = "filled the gaps from " + describe_scene_model(model);
    }
    if (!options_.joint.strength) report_errors(score, method == "auto", residual);
    progress_.report_progress(remaining_progress_);
    return std::move(result_);
  }

 private:
  [[nodiscard]] int count_affordable_folds() const {
    return static_cast<int>(std::clamp<double>(
        small_projection_count / first_layout_.count_projections(pulse_count_), 1, max_fold_count));
  }

  [[nodiscard]] const GapMap& get_gap_map() const {
    return validator_.get_validator().get_gap_map();
  }

  [[nodiscard]] SceneModel make_model(const SceneLayout& layout) const {
    return {.layout = layout, .texture = options_.joint.texture.value_or(Texture::mixed)};
  }

  /// Keeps `candidate` if it is the best so far, and returns whether it is.
  bool add_candidate(SceneCandidate candidate) {
    // A more complex model must win by more than the noise of the score.
    constexpr double required_ratio = 0.97;
    Json& trials = result_.report["trials"];
    const bool is_best = trials.empty() || candidate.score.loss < required_ratio * best_.score.loss;
    trials.emplace_back(serialize_scene_model(candidate.model))["withheld_error_db"] =
        to_decibels(candidate.score.error);
    if (is_best) best_ = std::move(candidate);
    progress_.report_progress(remaining_progress_ / 3);
    remaining_progress_ -= remaining_progress_ / 3;
    return is_best;
  }

  bool try_model(const SceneModel& model) {
    return add_candidate(validator_.validate_scenes(model));
  }

  void search_scenes(bool has_points) {
    if (has_points && to_decibels(best_.score.error) < -problem_.options.accuracy_db) return;
    const SceneModel model = make_model(first_layout_);
    if (has_points && best_.score.loss < 0.1) {
      SceneModel residual_model = model;
      residual_model.has_points = true;
      try_model(residual_model);
      if (validator_.has_complete_points() && best_.score.loss < sufficient_scene_loss) return;
    }
    try_model(model);
    const SceneLayout layout = try_segments(try_whole_scene());
    if (!options_.joint.texture && best_.score.loss < 0.1 && !best_.model.has_points) {
      try_model({.layout = layout, .texture = Texture::points});
    }
  }

  /// Tries the whole scene if that is affordable. Returns the better of it and the first layout.
  SceneLayout try_whole_scene() {
    if (!whole_layout_ || best_.score.loss < sufficient_scene_loss) return first_layout_;
    const auto fold_count = static_cast<double>(validator_.get_validator().get_folds().size());
    const double max_count = std::max(4 * first_layout_.count_projections(pulse_count_),
                                      affordable_projection_count / fold_count);
    const SceneLayout layout = *whole_layout_;
    const bool is_better =
        layout.count_projections(pulse_count_) <= max_count && try_model(make_model(layout));
    return is_better ? layout : first_layout_;
  }

  /// Doubles the segments of `layout` while that helps, for scatterers that vary along the
  /// aperture. Returns the best layout.
  SceneLayout try_segments(SceneLayout layout) {
    constexpr Index min_segment_pulses = 8;
    for (int count = 5; count * min_segment_pulses <= pulse_count_; count = 2 * count - 1) {
      if (options_.joint.segments || best_.score.loss < sufficient_scene_loss) break;
      const SceneLayout next = make_scene_layout(layout.extent, count, problem_, domain_);
      if (!try_model(make_model(next))) break;
      layout = next;
    }
    return layout;
  }

  /// Returns the first fold's held-out samples minus the best predictions if `is_filled`, and zeros
  /// elsewhere.
  [[nodiscard]] ComplexMatrix collect_held_out_residual(bool is_filled) const {
    if (best_.predictions.empty()) return {};
    ComplexMatrix residual(echo_.samples.get_shape());
    const std::vector<Sample> predictions = best_.predictions.to_vector();
    const std::vector<Index> indices =
        validator_.get_validator().get_folds().front().get_validation_indices().to_vector();
    for (std::size_t i = 0; i < indices.size(); ++i) {
      residual.data()[indices[i]] =
          echo_.samples.data()[indices[i]] - (is_filled ? predictions[i] : Sample{});
    }
    return residual;
  }

  /// Returns how much more of the energy of `residual` than of the echo's reaches the image, but at
  /// least 1. It is large where a strong scatterer lies outside the image.
  double measure_error_amplification(const ComplexMatrix& residual) {
    if (residual.empty()) return 1;
    Projector projector(problem_.geometry, problem_.pixels, {min_accuracy_db}, problem_.executor,
                        problem_.memory, nested_progress_);
    const double echo_gain = measure_image_gain(
        projector, result_.samples.empty() ? echo_.samples : result_.samples, nested_progress_);
    if (echo_gain == 0) return 1;
    return std::max(1.0, measure_image_gain(projector, residual, nested_progress_) / echo_gain);
  }

  /// Reports the relative error on the held-out samples, and that to expect in the image.
  void report_errors(const ValidationScore& score, bool uses_safe_gains,
                     const ComplexMatrix& residual) {
    Reconstruction errors;
    record_validation_errors(errors, score, get_gap_map(), uses_safe_gains);
    const double held_out_db = to_decibels(errors.held_out_error.value_or(1));
    result_.report["withheld_error_db"] = held_out_db;
    result_.note += fmt::format("; error on held-out samples {:.1f} dB", held_out_db);
    if (!errors.unknown_error_reason.empty()) {
      result_.report["expected_error_db"] = nullptr;
      result_.report["unknown_error_reason"] = errors.unknown_error_reason;
      result_.note += "; the image's error is unknown, since " + errors.unknown_error_reason;
      return;
    }
    const double missing = 1 - static_cast<double>(count_nonzero(echo_.measured)) /
                                   static_cast<double>(echo_.count_cells());
    const double expected_db =
        to_decibels(errors.gap_error.value_or(1) * missing * measure_error_amplification(residual) +
                    std::pow(10, -problem_.options.accuracy_db / 10));
    result_.report["expected_error_db"] = expected_db;
    result_.note += fmt::format(", so about {:.1f} dB in the image", expected_db);
  }

  const Echo& echo_;
  const ProjectionProblem& problem_;
  const SceneDomain& domain_;
  const ImagingOptions& options_;
  Progress& progress_;
  NestedProgress nested_progress_{progress_};
  double remaining_progress_ = 1;
  Index pulse_count_ = echo_.count_measured_lines().rows;
  SceneLayout first_layout_;
  std::optional<SceneLayout> whole_layout_;
  SceneValidator validator_;
  SceneCandidate best_;
  EchoCompletion result_;
};

}  // namespace

EchoCompletion complete_echo(const Echo& echo, const ProjectionProblem& problem,
                             const SceneDomain& domain, const ImagingOptions& options,
                             Progress& progress) {
  const int segment_count = options.joint.segments.value_or(1);
  if (const int max_count = compute_max_segments(echo); segment_count > max_count) {
    throw UsageError("{}: {} pulses allow at most {}",
                     option_reference("segments", std::to_string(segment_count)),
                     echo.samples.get_row_count(), max_count);
  }
  const InitialLayouts layouts =
      plan_initial_layouts(echo, problem, domain, segment_count, progress);
  const SceneLayout& layout = layouts.first;
  const double pixel_count = count_grid_pixels(layout.grid);
  const double max_pixel_count = std::max(
      {0x1p20, 4 * count_grid_pixels(problem.grid), 32 * static_cast<double>(echo.count_cells())});
  if (pixel_count > max_pixel_count && &resolve_method(options) == &auto_method) {
    return {.note = fmt::format("left the gaps as zeros: resolving the grid takes {:.3g} pixels, "
                                "which {} samples cannot determine",
                                pixel_count, count_nonzero(echo.measured))};
  }
  // A search takes about 200 iterations, each of which costs 4 ns for a pixel and a pulse.
  const double seconds = 200 * 4e-9 * layout.count_projections(echo.count_measured_lines().rows);
  if (constexpr double long_core_seconds = 30; seconds > long_core_seconds) {
    progress.report_note(fmt::format("modelling {:.3g} pixels to fill the gaps; {} skips that",
                                     pixel_count, option_reference("method", "fft")));
  }
  return problem.executor.get_devices().run_step(
      {seconds / get_thread_count()}, progress, [&](Device& device) {
        return SceneSearch(echo, problem, domain, options, layouts, device, progress)
            .complete_echo();
      });
}

}  // namespace tessar::sar
