// Forms clusters by single linkage, and their normal matrices from a model's Gram matrices.
#include "sar/points/point_cluster.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <utility>

#include "core/parallel.hpp"

namespace tessar::sar {
namespace {

constexpr std::size_t max_cluster_size = 32;
/// Points that are coupled less than this converge without sharing a cluster.
constexpr double min_cluster_coupling = 0.15;
/// The relative rounding error of a float32 Gram matrix, which every factorization adds as damping.
constexpr double min_gram_damping = 1e-6;
/// A coordinate is unresolved if crossing the searched region changes the phase by less than this
/// mean square, in radians^2.
constexpr double min_resolved_phase_variance = 0.01;

/// Returns the mean square phase change in radians^2 of a point that moves by `step`. Its atom is
/// vector `atom` of `gram`.
double compute_phase_variance(const ComplexMatrix& gram, Index atom, std::span<const double> step) {
  double sum = 0;
  for (Index i = 0; i < std::ssize(step); ++i) {
    for (Index j = 0; j < std::ssize(step); ++j) {
      sum += step[i] * step[j] * gram(atom + 1 + i, atom + 1 + j).real();
    }
  }
  return sum / std::max(gram(atom, atom).real(), std::numeric_limits<float>::min());
}

struct PointLink {
  double coupling;
  Index first;
  Index second;
};

/// Returns the pairs of `points` that are coupled by at least `min_cluster_coupling`, strongest
/// first.
std::vector<PointLink> list_point_links(const PointModel& model, PointSpan points) {
  const int dimension_count = model.get_properties().dimension_count;
  const ComplexMatrix gram = model.compute_gram(points, GramKind::atoms);
  const ComplexMatrix metric = model.compute_gram(points.first(1), GramKind::derivatives);
  std::vector<PointLink> links;
  for (Index i = 0; i < std::ssize(points); ++i) {
    for (Index j = 0; j < i; ++j) {
      PointCoordinates offset{};
      std::ranges::transform(points[i].position, points[j].position, offset.begin(), std::minus{});
      // Neighbours are coupled through their derivatives even where their atoms are orthogonal.
      const double proximity =
          2 / (2 + compute_phase_variance(metric, 0, std::span(offset).first(dimension_count)));
      const double coupling = std::max(proximity, compute_coherence(gram, i, j));
      if (coupling >= min_cluster_coupling) links.push_back({coupling, i, j});
    }
  }
  std::ranges::stable_sort(links, std::greater{}, &PointLink::coupling);
  return links;
}

}  // namespace

CholeskyFactor::CholeskyFactor(const Matrix<double>& matrix, double damping)
    : upper_(matrix.clone()) {
  const Index size = upper_.get_row_count();
  for (Index i = 0; i < size; ++i) upper_(i, i) *= 1 + damping;
  for (Index i = 0; i < size; ++i) {
    double* const row = upper_.get_row(i).data();
    for (Index k = 0; k < i; ++k) {
      const double* const earlier = upper_.get_row(k).data();
      const double factor = earlier[i];
      for (Index j = i; j < size; ++j) row[j] -= factor * earlier[j];
    }
    // Rounding may leave a parameter that depends on the earlier ones without a positive pivot. It
    // is then decoupled from the later ones.
    if (row[i] <= 0.1 * damping * matrix(i, i)) {
      std::fill(row + i, row + size, 0);
      row[i] = std::max(matrix(i, i), std::numeric_limits<double>::min());
    }
    const double scale = 1 / std::sqrt(row[i]);
    for (Index j = i; j < size; ++j) row[j] *= scale;
  }
}

void CholeskyFactor::substitute_forward(std::span<double> values, Index first) const {
  for (Index i = first; i < std::ssize(values); ++i) {
    const double* const row = upper_.get_row(i).data();
    const double solved = values[i] /= row[i];
    for (Index j = i + 1; j < std::ssize(values); ++j) values[j] -= solved * row[j];
  }
}

void CholeskyFactor::solve_in_place(std::span<double> values) const {
  substitute_forward(values, 0);
  for (Index i = std::ssize(values) - 1; i >= 0; --i) {
    const double* const row = upper_.get_row(i).data();
    values[i] -= std::transform_reduce(values.begin() + i + 1, values.end(), row + i + 1, 0.0);
    values[i] /= row[i];
  }
}

std::vector<Matrix<double>> CholeskyFactor::invert_diagonal_blocks(Index block_size) const {
  const Index size = upper_.get_row_count();
  std::vector<Matrix<double>> blocks;
  for (Index first = 0; first < size; first += block_size) {
    Matrix<double> columns({block_size, size});
    Matrix<double>& block = blocks.emplace_back(Shape{block_size, block_size});
    for (Index i = 0; i < block_size; ++i) {
      const std::span column = columns.get_row(i);
      column[first + i] = 1;
      substitute_forward(column, first + i);
      for (Index j = 0; j <= i; ++j) {
        block(i, j) = block(j, i) =
            std::transform_reduce(column.begin() + first, column.end(), &columns(j, first), 0.0);
      }
    }
  }
  return blocks;
}

void PointCluster::update_normal_matrix(const PointModel& model, PointSpan points, double ridge,
                                        GramKind kind) {
  points = points.subspan(first_, count_);
  properties_ = model.get_properties();
  // The Gram matrix of a single point hardly changes as it moves.
  if (gram_.empty() || count_ > 1 || kind != GramKind::derivatives) {
    gram_ = model.compute_gram(points, kind);
  }
  // The echo's derivative for each parameter is a coefficient times a vector of the Gram matrix.
  std::vector<std::pair<std::complex<double>, Index>> derivatives;
  std::vector<double> regularization;
  Index atom = 0;
  for (const FittedPoint& point : points) {
    derivatives.insert(derivatives.end(), {{1, atom}, {{0, 1}, atom}});
    regularization.insert(regularization.end(), 2, ridge);
    const double energy = std::norm(point.amplitude) * gram_(atom, atom).real();
    for (int i = 0; i < properties_.dimension_count; ++i) {
      derivatives.emplace_back(point.amplitude, atom + 1 + i);
      regularization.push_back(min_resolved_phase_variance * energy /
                               std::pow(properties_.extents[i], 2));
    }
    atom += 1 + properties_.dimension_count;
  }
  const Index size = std::ssize(derivatives);
  normal_matrix_ = Matrix<double>({size, size});
  for (Index i = 0; i < size; ++i) {
    const auto [coefficient, vector] = derivatives[i];
    for (Index j = i; j < size; ++j) {
      normal_matrix_(i, j) = (coefficient * std::conj(derivatives[j].first) *
                              std::complex<double>(gram_(vector, derivatives[j].second)))
                                 .real();
    }
    normal_matrix_(i, i) += regularization[i];
  }
}

double PointCluster::factor_for_step(std::span<const double> descent, double damping) {
  // This is a third of a resolution cell.
  constexpr double max_phase_variance = 0.4;
  constexpr int max_attempt_count = 6;
  const Index dimension_count = properties_.dimension_count;
  for (double& value : position_dampings_) value /= 8;
  std::vector<double> step;
  bool is_step_too_long = true;
  for (int attempt = 0; attempt < max_attempt_count && is_step_too_long; ++attempt) {
    Matrix<double> damped = normal_matrix_.clone();
    for (Index i = 0; i < damped.get_row_count(); ++i) {
      const bool is_position = i % (dimension_count + 2) >= 2;
      if (is_position) damped(i, i) *= 1 + position_dampings_[i / (dimension_count + 2)];
    }
    factor_ = CholeskyFactor(damped, std::max(damping, min_gram_damping));
    step.assign(descent.begin(), descent.end());
    factor_.solve_in_place(step);
    is_step_too_long = false;
    for (Index i = 0; i < count_; ++i) {
      const auto moves = std::span(step).subspan(i * (dimension_count + 2) + 2, dimension_count);
      const double excess =
          compute_phase_variance(gram_, i * (dimension_count + 1), moves) / max_phase_variance;
      if (excess <= 1) continue;
      position_dampings_[i] = std::max(8 * position_dampings_[i], 0.02) * std::sqrt(excess);
      is_step_too_long = true;
    }
  }
  return std::transform_reduce(step.begin(), step.end(), descent.begin(), 0.0);
}

std::vector<Matrix<double>> PointCluster::compute_covariances() const {
  return CholeskyFactor(normal_matrix_, min_gram_damping)
      .invert_diagonal_blocks(properties_.dimension_count + 2);
}

double PointCluster::get_coherence(Index i, Index j) const {
  const Index stride = properties_.dimension_count + 1;
  return compute_coherence(gram_, i * stride, j * stride);
}

double PointCluster::get_atom_energy(Index i) const {
  const Index atom = i * (properties_.dimension_count + 1);
  return gram_(atom, atom).real();
}

bool PointCluster::is_resolved(Index i, Index coordinate) const {
  std::vector<double> crossing(properties_.dimension_count);
  crossing[coordinate] = properties_.extents[coordinate];
  return compute_phase_variance(gram_, i * (properties_.dimension_count + 1), crossing) >
         min_resolved_phase_variance;
}

double compute_coherence(const ComplexMatrix& gram, Index i, Index j) {
  const double energies = double{gram(i, i).real()} * gram(j, j).real();
  return energies > 0 ? std::sqrt(compute_power(gram(i, j)) / energies) : 0;
}

std::vector<PointCluster> cluster_points(const PointModel& model,
                                         std::vector<FittedPoint>& points) {
  if (points.empty()) return {};
  std::vector<Index> labels(points.size());
  std::ranges::iota(labels, 0);
  std::vector<std::vector<Index>> members;
  members.reserve(labels.size());
  for (const Index label : labels) members.push_back({label});
  for (const PointLink& link : list_point_links(model, points)) {
    const Index label = labels[link.first];
    std::vector<Index>& target = members[label];
    std::vector<Index>& source = members[labels[link.second]];
    if (&target == &source || target.size() + source.size() > max_cluster_size) continue;
    for (const Index point : source) labels[point] = label;
    target.append_range(std::exchange(source, {}));
  }
  std::vector<FittedPoint> ordered;
  std::vector<PointCluster> clusters;
  for (const std::vector<Index>& indices : members) {
    if (!indices.empty()) clusters.emplace_back(std::ssize(ordered), std::ssize(indices));
    for (const Index point : indices) ordered.push_back(points[point]);
  }
  points = std::move(ordered);
  return clusters;
}

}  // namespace tessar::sar
