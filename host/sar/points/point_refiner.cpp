// Implements the damped quasi-Newton iteration, and the test of each point's significance.
#include "sar/points/point_refiner.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/parallel.hpp"

namespace tessar::sar {
namespace {

double multiply_parameter_vectors(std::span<const double> a, std::span<const double> b) {
  return std::transform_reduce(a.begin(), a.end(), b.begin(), 0.0);
}

void add_scaled_parameters(std::span<double> target, double scale, std::span<const double> source) {
  for (std::size_t i = 0; i < target.size(); ++i) target[i] += scale * source[i];
}

/// Returns the linearized increase in energy if `point`, whose block of the inverse normal matrix
/// is `covariance`, is removed and the other points adapt.
double compute_removal_cost(const FittedPoint& point, const Matrix<double>& covariance) {
  std::vector<double> values(covariance.get_row_count());
  values[0] = point.amplitude.real();
  values[1] = point.amplitude.imag();
  CholeskyFactor(covariance, 1e-12).solve_in_place(values);
  return values[0] * point.amplitude.real() + values[1] * point.amplitude.imag();
}

/// Returns the indices within `cluster` of the points that cost less than `min_gain` to remove. Of
/// points that can replace each other, it returns only the weakest and any of negligible energy.
std::vector<Index> find_redundant_points(const PointCluster& cluster, PointSpan points,
                                         double min_gain) {
  constexpr double max_independent_coherence = 0.3;
  std::vector<std::pair<double, Index>> energies;
  const std::vector<Matrix<double>> covariances = cluster.compute_covariances();
  for (Index i = 0; i < cluster.size(); ++i) {
    const FittedPoint& point = points[cluster.get_first() + i];
    if (compute_removal_cost(point, covariances[i]) < min_gain) {
      energies.emplace_back(std::norm(point.amplitude) * cluster.get_atom_energy(i), i);
    }
  }
  std::ranges::sort(energies);
  std::vector<Index> redundant;
  for (auto entry = energies.begin(); entry != energies.end(); ++entry) {
    const auto is_coherent = [&](const auto& weaker) {
      return cluster.get_coherence(entry->second, weaker.second) > max_independent_coherence;
    };
    if (entry->first < min_gain || std::none_of(energies.begin(), entry, is_coherent)) {
      redundant.push_back(entry->second);
    }
  }
  return redundant;
}

}  // namespace

PointRefiner::PointRefiner(PointModel& model, Progress& progress)
    : model_(model),
      progress_(progress),
      parameter_count_(model.get_properties().dimension_count + 2) {}

void PointRefiner::assign_points(std::vector<FittedPoint> points) {
  points_ = std::move(points);
  clusters_ = cluster_points(model_, points_);
  energy_ = model_.update_residual(points_);
  pending_decrease_ = total_pending_decrease_ = 0;
}

PointRefiner::Vector PointRefiner::compute_descent() const {
  Vector descent;
  const std::vector<PointCorrelations> correlations = model_.correlate_residual(points_);
  for (const auto& [point, products] : std::views::zip(points_, correlations)) {
    const std::complex<double> amplitude_descent = products[0] - ridge_ * point.amplitude;
    descent.insert(descent.end(), {amplitude_descent.real(), amplitude_descent.imag()});
    for (Index i = 1; i < parameter_count_ - 1; ++i) {
      descent.push_back((std::conj(point.amplitude) * products[i]).real());
    }
  }
  return descent;
}

double PointRefiner::compute_penalty(PointSpan points) const {
  double sum = 0;
  for (const FittedPoint& point : points) sum += std::norm(point.amplitude);
  return ridge_ * sum;
}

std::span<double> PointRefiner::select_parameters(Vector& values,
                                                  const PointCluster& cluster) const {
  return std::span(values).subspan(cluster.get_first() * parameter_count_,
                                   cluster.size() * parameter_count_);
}

void PointRefiner::factor_clusters(Vector& descent, double damping, bool have_points_moved) {
  Vector decreases(clusters_.size());
  for_each_index(std::ssize(clusters_), cluster_work, [&](Index i) {
    if (have_points_moved) clusters_[i].update_normal_matrix(model_, points_, ridge_);
    decreases[i] = clusters_[i].factor_for_step(select_parameters(descent, clusters_[i]), damping);
  });
  pending_decrease_ = std::ranges::max(decreases);
  total_pending_decrease_ = std::accumulate(decreases.begin(), decreases.end(), 0.0);
}

PointRefiner::Vector PointRefiner::compute_step(Vector descent,
                                                const std::deque<Secant>& secants) const {
  Vector weights;
  for (const Secant& secant : secants | std::views::reverse) {
    weights.push_back(multiply_parameter_vectors(secant.step, descent) / secant.curvature);
    add_scaled_parameters(descent, -weights.back(), secant.change);
  }
  Vector step = std::move(descent);
  for (const PointCluster& cluster : clusters_) {
    cluster.solve_in_place(select_parameters(step, cluster));
  }
  for (const auto& [secant, weight] : std::views::zip(secants, weights | std::views::reverse)) {
    add_scaled_parameters(
        step, weight - multiply_parameter_vectors(secant.change, step) / secant.curvature,
        secant.step);
  }
  return step;
}

std::vector<FittedPoint> PointRefiner::apply_step(const Vector& step) const {
  std::vector<FittedPoint> moved = points_;
  for (Index i = 0; i < std::ssize(moved); ++i) {
    const auto changes = std::span(step).subspan(i * parameter_count_, parameter_count_);
    moved[i].amplitude += std::complex(changes[0], changes[1]);
    for (Index j = 2; j < parameter_count_; ++j) moved[i].position[j - 2] += changes[j];
  }
  return moved;
}

void PointRefiner::refine_points(double tolerance, double ridge, int max_step_count) {
  constexpr std::size_t max_secant_count = 6;
  if (points_.empty()) return;
  ridge_ = ridge;
  double damping = 1e-5;
  std::deque<Secant> secants;
  Vector descent = compute_descent();
  bool is_accepted = true;
  for (int step_count = 0;; ++step_count) {
    progress_.report_progress(0);
    factor_clusters(descent, damping, is_accepted);
    if (!(pending_decrease_ > tolerance) || step_count == max_step_count) break;
    Secant secant{compute_step(descent, secants), {}, 0};
    std::vector<FittedPoint> moved = apply_step(secant.step);
    const double energy = model_.update_residual(moved);
    is_accepted = energy + compute_penalty(moved) < energy_ + compute_penalty(points_);
    if (!is_accepted) {
      if (secants.empty()) damping = std::max(10 * damping, 1e-3);
      secants.clear();
      continue;
    }
    points_ = std::move(moved);
    energy_ = energy;
    damping /= 5;
    secant.change = std::exchange(descent, compute_descent());
    add_scaled_parameters(secant.change, -1, descent);
    secant.curvature = multiply_parameter_vectors(secant.step, secant.change);
    if (secant.curvature > 0 && clusters_.size() > 1) secants.push_back(std::move(secant));
    if (secants.size() > max_secant_count) secants.pop_front();
  }
  if (!is_accepted) energy_ = model_.update_residual(points_);
}

std::vector<FittedPoint> PointRefiner::select_significant_points(double min_gain) const {
  std::vector<std::vector<Index>> redundant(clusters_.size());
  for_each_index(std::ssize(clusters_), cluster_work, [&](Index i) {
    redundant[i] = find_redundant_points(clusters_[i], points_, min_gain);
  });
  std::vector<FittedPoint> significant;
  for (const auto& [cluster, removed] : std::views::zip(clusters_, redundant)) {
    for (Index i = 0; i < cluster.size(); ++i) {
      if (!std::ranges::contains(removed, i)) {
        significant.push_back(points_[cluster.get_first() + i]);
      }
    }
  }
  return significant;
}

std::vector<Matrix<double>> PointRefiner::compute_covariances() {
  std::vector<Matrix<double>> covariances(points_.size());
  for_each_index(std::ssize(clusters_), cluster_work, [&](Index index) {
    PointCluster& cluster = clusters_[index];
    cluster.update_normal_matrix(model_, points_, ridge_, GramKind::precise_derivatives);
    std::vector<Matrix<double>> blocks = cluster.compute_covariances();
    for (Index i = 0; i < cluster.size(); ++i) {
      for (Index j = 2; j < parameter_count_; ++j) {
        if (!cluster.is_resolved(i, j - 2)) {
          blocks[i](j, j) = std::numeric_limits<double>::infinity();
        }
      }
      covariances[cluster.get_first() + i] = std::move(blocks[i]);
    }
  });
  return covariances;
}

}  // namespace tessar::sar
