// Runs FISTA's steps with the operations of kernels/radar, so that no matrix leaves its device.
#include "sar/completion/scene_solver.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <utility>
#include <vector>

#include "sar/metrics/metrics.hpp"

namespace tessar::sar {
namespace {

/// Replaces `predictions` by their differences from `known`, and by 0 where that is NaN.
void convert_to_residual(DeviceSamples& predictions, const DeviceSamples& known) {
  map_cells(known.get_gpu(), known.get_shape(),
            radar::SubtractFromKnown{predictions.get_mutable_view(), known.get_view()});
}

/// Returns an echo of white noise, as the product of random factors for its rows and columns.
DeviceSamples make_random_echo(SarAccelerator* gpu, Shape shape) {
  std::mt19937 rng(1);
  const auto make_phasors = [&](Index count) {
    std::uniform_real_distribution<float> uniform(0, 2 * std::numbers::pi_v<float>);
    std::vector<Sample> phasors(count);
    std::ranges::generate(phasors, [&] { return std::polar(1.0F, uniform(rng)); });
    return DeviceSamples::from_values(gpu, phasors);
  };
  DeviceSamples echo(gpu, shape);
  map_cells(gpu, shape, radar::FillCells{echo.get_mutable_view(), {1, 0}});
  multiply_rows(echo, make_phasors(shape.rows));
  multiply_columns(echo, make_phasors(shape.columns));
  return echo;
}

}  // namespace

double estimate_squared_norm(SceneOperator& scene_operator, const DeviceSamples& known) {
  // The power iteration is then typically 5% low, and FISTA is stable up to 25%.
  constexpr int iteration_count = 6;
  constexpr double safety_factor = 1.1;
  DeviceSamples zeros = clone_matrix(known);
  scale_matrix(zeros, 0);
  SceneSet scenes = scene_operator.make_scenes();
  DeviceSamples echo = make_random_echo(known.get_gpu(), known.get_shape());
  convert_to_residual(echo, zeros);
  double length = std::sqrt(compute_energy(echo));
  for (int iteration = 0; iteration < iteration_count && length > 0; ++iteration) {
    scale_matrix(echo, 1 / length);
    scene_operator.backproject(echo, scenes);
    scene_operator.project(scenes, echo);
    convert_to_residual(echo, zeros);
    length = std::sqrt(compute_energy(echo));
  }
  return length > 0 ? safety_factor * length : 1;
}

SceneSet clone_scenes(const SceneSet& scenes) {
  SceneSet copies(scenes.size());
  std::ranges::transform(scenes, copies.begin(), clone_matrix);
  return copies;
}

SceneSolver::SceneSolver(SceneOperator& scene_operator, DeviceSamples known, double squared_norm,
                         Texture texture, double step_decibels)
    : operator_(scene_operator),
      known_(std::move(known)),
      texture_(texture),
      step_decibels_(step_decibels),
      squared_norm_(squared_norm) {
  convert_to_residual(residual_, known_);
  min_residual_energy_ = compute_energy(residual_);
  operator_.backproject(residual_, gradient_);
  for (const DeviceSamples& scene : gradient_) {
    peak_power_ = std::max(peak_power_, std::pow(find_peak_magnitude(scene), 2));
  }
}

void SceneSolver::restart_from(SceneSet scenes, double strength) {
  scenes_ = std::move(scenes);
  start_ = clone_scenes(scenes_);
  strength_ = strength;
  momentum_step_count_ = 3;
}

void SceneSolver::advance_to(double strength) {
  while (strength_ < strength) {
    strength_ = std::min(strength, strength_ + step_decibels_);
    run_step();
  }
}

void SceneSolver::run_steps(int count) {
  for (int step = 0; step < count; ++step) run_step();
}

void SceneSolver::run_step() {
  // On a GPU each check waits for the queued work.
  constexpr int check_interval = 4;
  constexpr float max_momentum = 0.92F;
  operator_.project(start_, residual_);
  convert_to_residual(residual_, known_);
  if (++step_count_ % check_interval == 0) prevent_divergence();
  operator_.backproject(residual_, gradient_);
  const double threshold = peak_power_ / std::pow(squared_norm_, 2) * std::pow(10, -strength_ / 10);
  const auto count = static_cast<float>(momentum_step_count_++);
  const JointStep step{make_shrinkage(texture_, static_cast<float>(threshold)),
                       std::min(count / (count + 3), max_momentum)};
  const ImageGrid& grid = operator_.get_layout().grid;
  for (std::size_t index = 0; index < scenes_.size(); ++index) {
    DeviceSamples& start = start_[index];
    DeviceSamples& gradient = gradient_[index];
    add_scaled_matrix(start, gradient, 1 / squared_norm_);
    map_cells(start.get_gpu(), start.get_shape(),
              radar::ShrinkScene{scenes_[index].get_mutable_view(), gradient.get_mutable_view(),
                                 start.get_view(), grid.y.count, grid.z.count, step});
    std::swap(start, gradient);
  }
}

void SceneSolver::prevent_divergence() {
  const double energy = compute_energy(residual_);
  if (energy <= 4 * min_residual_energy_) {
    min_residual_energy_ = std::min(min_residual_energy_, energy);
    return;
  }
  squared_norm_ *= 1.5;
  momentum_step_count_ = 0;
  min_residual_energy_ = energy;
}

}  // namespace tessar::sar
