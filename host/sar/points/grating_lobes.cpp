// Reads the lobes from the image of a single point, and projects their atoms off each cluster's.
#include "sar/points/grating_lobes.hpp"

#include <algorithm>
#include <functional>
#include <numeric>
#include <ranges>

#include "core/parallel.hpp"

namespace tessar::sar {
namespace {

/// Returns the real form of the first `count` rows and columns of `gram`, in which the real parts
/// of all amplitudes precede the imaginary parts.
Matrix<double> embed_gram_block(const ComplexMatrix& gram, Index count) {
  Matrix<double> matrix({2 * count, 2 * count});
  for (Index i = 0; i < count; ++i) {
    for (Index j = 0; j < count; ++j) {
      matrix(i, j) = matrix(count + i, count + j) = gram(i, j).real();
      matrix(i, count + j) = gram(i, j).imag();
    }
  }
  return matrix;
}

/// Returns the energy of each of `lobes` that is orthogonal to the atoms of `points`.
std::vector<double> compute_orthogonal_energies(const PointModel& model, PointSpan points,
                                                PointSpan lobes) {
  // This bounds the gain of a lobe that coincides with a point.
  constexpr double min_orthogonal_fraction = 0.03;
  std::vector<FittedPoint> all_points(std::from_range, points);
  all_points.append_range(lobes);
  const ComplexMatrix gram = model.compute_gram(all_points, GramKind::atoms);
  const Index count = std::ssize(points);
  const CholeskyFactor factor(embed_gram_block(gram, count), 1e-4);
  std::vector<double> energies;
  std::vector<double> overlaps(2 * count);
  for (Index lobe = count; lobe < std::ssize(all_points); ++lobe) {
    for (Index i = 0; i < count; ++i) {
      overlaps[i] = gram(lobe, i).real();
      overlaps[count + i] = gram(lobe, i).imag();
    }
    std::vector<double> amplitudes = overlaps;
    factor.solve_in_place(amplitudes);
    const double energy = gram(lobe, lobe).real();
    const double parallel_energy =
        std::transform_reduce(overlaps.begin(), overlaps.end(), amplitudes.begin(), 0.0);
    energies.push_back(std::max(energy - parallel_energy, min_orthogonal_fraction * energy));
  }
  return energies;
}

}  // namespace

std::vector<PointCoordinates> find_grating_lobes(PointModel& model, PointSpan points) {
  constexpr double min_lobe_gain = 0.2;
  constexpr std::size_t max_lobe_count = 6;
  // The samples are negligible in the residual of a point that is this much stronger.
  FittedPoint probe = std::ranges::max(
      points, {}, [](const FittedPoint& point) { return std::norm(point.amplitude); });
  probe.amplitude *= 1e3;
  model.update_residual({&probe, 1});
  std::vector<ResidualPeak> peaks = model.find_residual_peaks(2);
  model.update_residual(points);
  if (peaks.empty()) return {};

  const double top_gain = std::ranges::max(peaks, {}, &ResidualPeak::gain).gain;
  std::erase_if(peaks, [&](const auto& peak) { return peak.gain < min_lobe_gain * top_gain; });
  std::ranges::stable_sort(peaks, std::greater{}, &ResidualPeak::gain);
  std::vector<PointCoordinates> offsets;
  for (const ResidualPeak& peak : peaks | std::views::drop(1) | std::views::take(max_lobe_count)) {
    std::ranges::transform(peak.position, probe.position, offsets.emplace_back().begin(),
                           std::minus{});
  }
  return offsets;
}

std::vector<ResidualPeak> list_grating_lobe_peaks(const PointModel& model, PointSpan points,
                                                  std::span<const PointCluster> clusters,
                                                  std::span<const PointCoordinates> offsets) {
  if (offsets.empty()) return {};
  std::vector<FittedPoint> lobes;
  for (const auto& [point, offset] : std::views::cartesian_product(points, offsets)) {
    std::ranges::transform(point.position, offset, lobes.emplace_back().position.begin(),
                           std::plus{});
  }
  // A model's memory is reserved for as many points at a time as the fit has.
  std::vector<PointCorrelations> correlations;
  for (std::size_t first = 0; first < lobes.size(); first += points.size()) {
    correlations.append_range(
        model.correlate_residual(PointSpan(lobes).subspan(first, points.size())));
  }
  std::vector<ResidualPeak> peaks(lobes.size());
  for_each_index(std::ssize(clusters), cluster_work, [&](Index index) {
    const PointCluster& cluster = clusters[index];
    const Index first = cluster.get_first() * std::ssize(offsets);
    const std::vector<double> energies = compute_orthogonal_energies(
        model, points.subspan(cluster.get_first(), cluster.size()),
        std::span(lobes).subspan(first, cluster.size() * offsets.size()));
    for (const auto& [i, energy] : std::views::enumerate(energies)) {
      peaks[first + i] = {lobes[first + i].position,
                          energy > 0 ? std::norm(correlations[first + i][0]) / energy : 0};
    }
  });
  return peaks;
}

std::vector<FittedPoint> remove_lobe_chains(const PointModel& model, PointSpan points,
                                            std::span<const PointCluster> clusters) {
  constexpr double min_link_coherence = 0.35;
  std::vector<FittedPoint> kept;
  for (const PointCluster& cluster : clusters) {
    const PointSpan members = points.subspan(cluster.get_first(), cluster.size());
    const ComplexMatrix gram = model.compute_gram(members, GramKind::atoms);
    const auto indices = std::views::iota(Index{0}, cluster.size());
    // A point is linked to itself.
    const auto is_linked = [&](Index i, Index j) {
      return compute_coherence(gram, i, j) > min_link_coherence;
    };
    const auto is_inner = [&](Index i) {
      return std::ranges::count_if(indices, std::bind_front(is_linked, i)) > 2;
    };
    for (const Index i : indices) {
      if (std::ranges::none_of(indices, [&](Index j) { return is_linked(i, j) && is_inner(j); })) {
        kept.push_back(members[i]);
      }
    }
  }
  return kept;
}

}  // namespace tessar::sar
