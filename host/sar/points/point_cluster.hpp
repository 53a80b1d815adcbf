// Groups points whose atoms overlap, and solves the Gauss-Newton equations of each group.
#pragma once

#include <span>
#include <vector>

#include "sar/points/point_model.hpp"

namespace tessar::sar {

/// The approximate work for one cluster, in the units of `for_each_index`.
inline constexpr Index cluster_work = 4096;

/// The Cholesky factorization of a small symmetric matrix.
class CholeskyFactor {
 public:
  CholeskyFactor() = default;

  /// Factors the upper triangle of `matrix`, with its diagonal multiplied by 1 + `damping`.
  CholeskyFactor(const Matrix<double>& matrix, double damping);

  /// Replaces `values` by the matrix's inverse times them.
  void solve_in_place(std::span<double> values) const;

  /// Returns the blocks of `block_size` rows and columns on the inverse's diagonal.
  [[nodiscard]] std::vector<Matrix<double>> invert_diagonal_blocks(Index block_size) const;

 private:
  /// Solves with the transposed factor, for `values` that are zero before index `first`.
  void substitute_forward(std::span<double> values, Index first) const;

  Matrix<double> upper_;
};

/// Consecutive points that are refined together. A point's parameters are the real and imaginary
/// parts of its amplitude, and then its coordinates.
class PointCluster {
 public:
  PointCluster(Index first, Index count)
      : first_(first), count_(count), position_dampings_(count) {}

  [[nodiscard]] Index get_first() const { return first_; }
  [[nodiscard]] Index size() const { return count_; }

  /// Forms the normal matrix for this cluster of `points`, with `ridge` added for each amplitude.
  void update_normal_matrix(const PointModel& model, PointSpan points, double ridge,
                            GramKind kind = GramKind::derivatives);

  /// Factors the normal matrix with `damping`, and damps a position further if the step for this
  /// cluster's `descent` would move it out of its main lobe. Returns the predicted decrease in
  /// energy.
  double factor_for_step(std::span<const double> descent, double damping);

  /// Applies the inverse that `factor_for_step` has prepared.
  void solve_in_place(std::span<double> values) const { factor_.solve_in_place(values); }

  /// Returns the inverse normal matrix's block for each point.
  [[nodiscard]] std::vector<Matrix<double>> compute_covariances() const;

  /// Returns the normalized overlap, from 0 to 1, of the atoms of this cluster's points `i` and
  /// `j`.
  [[nodiscard]] double get_coherence(Index i, Index j) const;

  [[nodiscard]] double get_atom_energy(Index i) const;

  /// Returns whether the samples depend on coordinate `coordinate` of this cluster's point `i`.
  [[nodiscard]] bool is_resolved(Index i, Index coordinate) const;

 private:
  Index first_;
  Index count_;
  PointModelProperties properties_;
  ComplexMatrix gram_;
  Matrix<double> normal_matrix_;
  std::vector<double> position_dampings_;  ///< What each point has recently needed.
  CholeskyFactor factor_;
};

/// Returns the overlap, from 0 to 1, of the vectors `i` and `j` of `gram`.
double compute_coherence(const ComplexMatrix& gram, Index i, Index j);

/// Reorders `points` so that those with the strongest coupling are adjacent, and returns their
/// clusters.
std::vector<PointCluster> cluster_points(const PointModel& model, std::vector<FittedPoint>& points);

}  // namespace tessar::sar
