// Refines the amplitudes and positions of all points together, by least squares.
#pragma once

#include <deque>
#include <vector>

#include "core/progress.hpp"
#include "sar/points/point_cluster.hpp"

namespace tessar::sar {

/// Minimizes the residual's energy plus a ridge penalty on the amplitudes. Each step is that of
/// Levenberg-Marquardt within the clusters, and L-BFGS accounts for the coupling between them.
/// Between calls, the model's residual is that of the points.
class PointRefiner {
 public:
  /// `model` and `progress`, which it checks for cancellation, must outlive the refiner.
  PointRefiner(PointModel& model, Progress& progress);

  [[nodiscard]] const std::vector<FittedPoint>& get_points() const { return points_; }
  [[nodiscard]] const std::vector<PointCluster>& get_clusters() const { return clusters_; }
  [[nodiscard]] double get_residual_energy() const { return energy_; }

  /// Returns the largest decrease in energy that a further step promises in any cluster.
  [[nodiscard]] double get_pending_decrease() const { return pending_decrease_; }
  /// Returns the sum of those decreases over all clusters.
  [[nodiscard]] double get_total_pending_decrease() const { return total_pending_decrease_; }

  /// Replaces the points, which it may reorder.
  void assign_points(std::vector<FittedPoint> points);

  /// Takes up to `max_step_count` steps, until the pending decrease is below `tolerance`. The
  /// penalty is `ridge` times the sum of the squared magnitudes.
  void refine_points(double tolerance, double ridge, int max_step_count);

  /// Returns the points without those whose removal would raise the energy by less than
  /// `min_gain` once the others are refitted. It must follow `refine_points`.
  [[nodiscard]] std::vector<FittedPoint> select_significant_points(double min_gain) const;

  /// Returns, for each point, the covariance of its parameters for white noise of variance 2.
  /// That of an unresolved coordinate is infinite.
  std::vector<Matrix<double>> compute_covariances();

 private:
  using Vector = std::vector<double>;

  /// A step, and the decrease of the descent vector over it.
  struct Secant {
    Vector step;
    Vector change;
    double curvature;
  };

  /// Returns minus half the gradient of the objective.
  [[nodiscard]] Vector compute_descent() const;
  [[nodiscard]] double compute_penalty(PointSpan points) const;
  /// Returns the entries of `values` that belong to `cluster`.
  [[nodiscard]] std::span<double> select_parameters(Vector& values,
                                                    const PointCluster& cluster) const;
  /// Factors each cluster's normal matrix, and updates the pending decrease.
  void factor_clusters(Vector& descent, double damping, bool have_points_moved);
  [[nodiscard]] Vector compute_step(Vector descent, const std::deque<Secant>& secants) const;
  [[nodiscard]] std::vector<FittedPoint> apply_step(const Vector& step) const;

  PointModel& model_;
  Progress& progress_;
  Index parameter_count_;  ///< Of one point.
  std::vector<FittedPoint> points_;
  std::vector<PointCluster> clusters_;
  double energy_ = 0;
  double ridge_ = 0;
  double pending_decrease_ = 0;
  double total_pending_decrease_ = 0;
};

}  // namespace tessar::sar
