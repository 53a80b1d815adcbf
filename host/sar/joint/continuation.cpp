// Drives a device's JointSolver with a decreasing threshold.
#include "sar/joint/continuation.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <ranges>
#include <utility>

#include "core/matrix_ops.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/joint_lanes.hpp"
#include "sar/joint/basis_solver.hpp"
#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

/// A Texture's option value, and the exponent and smoothing of the joint solver's Shrinkage for it.
struct TextureParameters {
  const char* name;
  float exponent;
  float smoothing;
  Index padding_divisor;  ///< The grid's padding is the echo's length divided by this.
};

constexpr std::array<TextureParameters, 4> textures{{{"isolated", 0.92F, 0.1F, 1},
                                                     {"points", 0.92F, 0.1F, 4},
                                                     {"mixed", 0.78F, 0.22F, 4},
                                                     {"clutter", 0.66F, 0.28F, 4}}};

const TextureParameters& get_texture_parameters(Texture texture) {
  return textures.at(static_cast<std::size_t>(texture));
}

/// Returns `length` plus the solver's padding, which lets the echo be non-periodic. A short axis
/// needs relatively more. With short gaps, padding by 25% is as accurate as by 100%, at 40% of the
/// cells. The finer cells of the latter locate points well enough to predict across long gaps.
Index extend_length(Index length, Texture texture) {
  return length + std::max(length / get_texture_parameters(texture).padding_divisor,
                           std::min<Index>(length, 32));
}

/// Returns a stationary scatterer's peak power in one segment, relative to that in the whole echo.
double compute_segment_peak_power(const JointModel& model) {
  const double amplitude = std::min(1.0, 1.6 / model.segments);
  return amplitude * amplitude;
}

/// Returns the number of iterations that run after the threshold has reached its final value.
int count_settling_steps(const JointModel& model) { return std::max(10, 30 * model.oversample); }

/// Returns the threshold's decrease per step in dB, which is smaller if fewer samples are known.
double compute_step_decibels(const DeviceEcho& echo, const JointModel& model) {
  const double fraction = static_cast<double>(echo.measured.count_samples()) /
                          static_cast<double>(compute_oversampled_shape(echo, 1).count_cells());
  return std::max(0.15, 0.8 * std::sqrt(fraction)) / std::max(1, model.oversample);
}

}  // namespace

const char* get_texture_name(Texture texture) { return get_texture_parameters(texture).name; }

Shrinkage make_shrinkage(Texture texture, float threshold) {
  const TextureParameters& parameters = get_texture_parameters(texture);
  return {threshold, parameters.exponent, parameters.smoothing};
}

JointModel make_joint_model(const ImagingOptions& options) {
  const JointModel defaults;
  return {options.joint.strength.value_or(defaults.strength),
          options.joint.segments.value_or(defaults.segments),
          options.joint.texture.value_or(defaults.texture), options.oversample.value_or(0)};
}

int compute_max_segments(const DeviceEcho& echo) {
  return static_cast<int>(std::max<Index>(1, compute_oversampled_shape(echo, 1).rows / 8));
}

JointGrid make_joint_grid(const DeviceEcho& echo, const JointModel& model) {
  const auto [rows, columns] = compute_oversampled_shape(echo, 1);
  if (model.oversample > 0) {
    return {compute_oversampled_shape(echo, model.oversample), 1, echo.range_compressed};
  }
  const Index hop =
      cpu::find_fast_length(ceil_div(extend_length(rows, model.texture), model.segments));
  const Index width = echo.range_compressed
                          ? ceil_div(columns, 16) * 16
                          : cpu::find_fast_length(extend_length(columns, model.texture), 16);
  return {{hop * model.segments, width}, model.segments, echo.range_compressed};
}

double estimate_joint_bytes(const DeviceEcho& echo, const JointModel& model) {
  const JointGrid grid = make_joint_grid(echo, model);
  const Shape samples = compute_oversampled_shape(echo, 1);
  Index cell_count =
      samples.count_cells() + (model.oversample > 0 ? grid.shape : samples).count_cells();
  if (echo.has_measurement_matrix()) {
    // The projection keeps five more copies of the samples, and two of each basis.
    const Shape lengths{echo.azimuth_matrix.get_column_count(),
                        echo.range_matrix.get_column_count()};
    cell_count += 5 * samples.count_cells() +
                  2 * (lengths.rows * lengths.rows + lengths.columns * lengths.columns);
  }
  return cpu::estimate_joint_bytes(samples, grid) +
         sizeof(Sample) * static_cast<double>(cell_count);
}

double estimate_joint_seconds(const DeviceEcho& echo, const JointModel& model) {
  // The projection takes two complex multiply-adds per sample and measured line of each matrix.
  constexpr double seconds_per_projected_term = 3e-10;
  const Shape lines = echo.measured.count_lines();
  const Index term_count = (echo.azimuth_matrix.empty() ? 0 : lines.rows) +
                           (echo.range_matrix.empty() ? 0 : lines.columns);
  const double step_count =
      model.strength / compute_step_decibels(echo, model) + count_settling_steps(model);
  return cpu::estimate_joint_seconds(make_joint_grid(echo, model), step_count) +
         step_count * seconds_per_projected_term *
             static_cast<double>(term_count * compute_oversampled_shape(echo, 1).count_cells()) /
             cpu::estimate_radar_speedup();
}

ScaledEcho::ScaledEcho(const DeviceEcho& echo)
    : echo_(echo),
      measured_(echo.measured.share_with(echo.get_gpu())),
      basis_(echo.get_gpu(), echo.azimuth_matrix, echo.range_matrix) {
  const DeviceSamples image = compute_zero_filled_image();
  check_overflow(image);
  const Index length =
      echo.range_compressed ? image.get_row_count() : image.get_shape().count_cells();
  const double peak = find_peak_magnitude(image) * static_cast<double>(length);
  scale_ = peak > 0 ? 1 / peak : 1;
}

DeviceSamples ScaledEcho::compute_zero_filled_image() const {
  return compute_fourier_image(basis_.compute_samples(echo_.samples.share_with(echo_.get_gpu())),
                               echo_.get_transformed_axes());
}

DeviceSamples ScaledEcho::make_known_samples(const radar::FoldView& fold) const {
  DeviceSamples known(echo_.get_gpu(), echo_.samples.get_shape());
  map_cells(echo_.get_gpu(), known.get_shape(),
            radar::CopyTrainingSamples{known.get_mutable_view(), echo_.samples.get_view(), fold,
                                       scale_, std::numeric_limits<float>::quiet_NaN()});
  return known;
}

double ScaledEcho::compute_noise_strength(const JointModel& model, double sample_power) const {
  const double lines =
      echo_.range_compressed ? static_cast<double>(echo_.samples.get_column_count()) : 1;
  return -to_decibels(sample_power * static_cast<double>(echo_.measured.count_samples()) / lines /
                      model.segments / compute_segment_peak_power(model));
}

ContinuationSolver::ContinuationSolver(const ScaledEcho& echo, std::span<const JointFold> folds,
                                       const JointModel& model, bool refocus)
    : model_(model),
      step_decibels_(compute_step_decibels(echo.get_echo(), model)),
      strength_(min_strength - step_decibels_) {
  const JointProblem problem{folds, make_joint_grid(echo.get_echo(), model), refocus};
  solver_ = echo.get_echo().has_measurement_matrix()
                ? make_basis_solver(echo.get_echo(), echo.get_basis(), problem)
                : make_joint_solver(problem);
}

void ContinuationSolver::advance_to(double strength, Progress& progress) {
  solver_->run_steps(make_steps_to(strength), progress);
}

void ContinuationSolver::run_to_completion(Progress& progress) {
  constexpr Index steps_per_report = 8;
  std::vector<JointStep> steps = make_steps_to(model_.strength);
  for (int i = 0; i < count_settling_steps(model_); ++i) steps.push_back(make_next_step(true));
  for (const auto chunk : std::views::chunk(std::span(steps), steps_per_report)) {
    solver_->run_steps(chunk, progress);
    progress.report_progress(static_cast<double>(chunk.size()) / static_cast<double>(steps.size()));
  }
}

std::vector<JointStep> ContinuationSolver::make_steps_to(double strength) {
  std::vector<JointStep> steps;
  while (strength_ < strength) {
    strength_ = std::min(strength, strength_ + step_decibels_);
    steps.push_back(make_next_step(false));
  }
  return steps;
}

JointStep ContinuationSolver::make_next_step(bool settling) {
  const auto threshold =
      static_cast<float>(compute_segment_peak_power(model_) * std::pow(10, -strength_ / 10));
  const bool sparse = model_.oversample > 0;
  // FISTA's momentum tends to 1, which would oscillate while the threshold changes.
  const float momentum =
      std::min(static_cast<float>(step_count_) / static_cast<float>(step_count_ + 3),
               sparse ? 0.97F : 0.92F);
  ++step_count_;
  // A gain curve closer to L1's lets a scatterer that has split between cells merge again. The
  // steep curve of the settling steps then removes the bias from its amplitude.
  return {sparse ? Shrinkage{threshold, settling ? 1 : 0.7F, 0, true}
                 : make_shrinkage(model_.texture, threshold),
          momentum};
}

JointSolution solve_joint(const ScaledEcho& echo, const JointModel& model, Progress& progress,
                          const DeviceSamples& baseline) {
  progress.begin_stage("imaging");
  const DeviceEcho& measured = echo.get_echo();
  std::array folds{JointFold{echo.make_known_samples({echo.get_mask_view()})}};
  if (!baseline.empty()) {
    add_scaled_matrix(
        folds.front().known,
        echo.get_basis().compute_coefficients(baseline.share_with(measured.get_gpu())),
        -echo.get_scale());
  }
  ContinuationSolver solver(echo, folds, model);
  solver.run_to_completion(progress);
  const Shape shape =
      model.oversample > 0 ? make_joint_grid(measured, model).shape : measured.samples.get_shape();
  DeviceSamples estimate = solver.get_solver().get_estimate(shape);
  if (!baseline.empty()) add_scaled_matrix(estimate, baseline, echo.get_scale());
  return {std::move(estimate), solver.get_step_count()};
}

DeviceSamples estimate_joint_phase_corrections(const ScaledEcho& echo, Progress& progress) {
  const std::array folds{JointFold{echo.make_known_samples({echo.get_mask_view()})}};
  ContinuationSolver solver(echo, folds, {}, true);
  solver.run_to_completion(progress);
  return solver.get_solver().get_phase_corrections();
}

}  // namespace tessar::sar
