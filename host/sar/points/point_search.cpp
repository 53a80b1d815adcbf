// Detects, refines and prunes points until the residual is noise.
#include "sar/points/point_search.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <optional>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

#include "sar/points/grating_lobes.hpp"
#include "sar/points/point_refiner.hpp"

namespace tessar::sar {
namespace {

/// Noise alone exceeds its variance times such a margin plus the logarithm of the number of
/// resolution cells in about one fit of 10,000.
constexpr double plane_margin = 12.5;
constexpr double volume_margin = 14;
/// A peak this far below the strongest one is taken for rounding error.
constexpr double min_relative_gain = 1e-8;
/// A point is kept while it explains this fraction of the threshold, so that none comes and goes.
constexpr double retention_ratio = 0.7;
/// A round adds peaks down to this fraction of the gain of its strongest.
constexpr double min_round_gain = 1.0 / 16;
constexpr Index max_candidate_count = 1024;
constexpr int max_round_count = 60;
constexpr int max_steps_per_round = 8;
constexpr int max_steps_if_crowded = 2;
constexpr int max_final_steps = 40;

/// Returns the real parameters of a point, in units of complex samples.
double count_point_parameters(const PointModelProperties& properties) {
  return 1 + properties.dimension_count / 2.0;
}

/// Returns the most points that `sample_count` samples can determine.
Index count_identifiable_points(Index sample_count) { return std::max<Index>(1, sample_count / 4); }

/// Sets the standard errors of `point` from `covariance` times `variance`. `centre_phase` relates
/// the phase of its amplitude to the one that is reported.
void set_point_errors(FittedPoint& point, Matrix<double> covariance, double variance,
                      const CentrePhase& centre_phase) {
  const Index size = covariance.get_row_count();
  const double magnitude = std::abs(point.amplitude);
  const std::complex<double> direction = point.amplitude / magnitude;
  std::vector<double> magnitude_gradient{direction.real(), direction.imag()};
  std::vector<double> phase_gradient{-direction.imag() / magnitude, direction.real() / magnitude};
  for (Index i = 2; i < size; ++i) {
    const bool is_resolved = std::isfinite(covariance(i, i));
    point.position_errors[i - 2] = is_resolved ? std::sqrt(variance * covariance(i, i)) : HUGE_VAL;
    phase_gradient.push_back(is_resolved ? 2 * std::numbers::pi * centre_phase.gradient[i - 2] : 0);
    if (!is_resolved) covariance(i, i) = 0;
  }
  const auto propagate_error = [&](std::span<const double> gradient) {
    double sum = 0;
    for (Index i = 0; i < std::ssize(gradient); ++i) {
      for (Index j = 0; j < std::ssize(gradient); ++j) {
        sum += gradient[i] * covariance(i, j) * gradient[j];
      }
    }
    return std::sqrt(variance * std::max(sum, 0.0));
  };
  point.magnitude_error = propagate_error(magnitude_gradient);
  point.phase_error = propagate_error(phase_gradient);
}

/// The state of one call of `search_points`.
class PointSearch {
 public:
  PointSearch(PointModel& model, const PointFitOptions& options, Progress& progress)
      : model_(model),
        options_(options),
        properties_(model.get_properties()),
        max_count_(std::min<Index>(options.point_count.value_or(options.max_point_count),
                                   count_identifiable_points(properties_.sample_count))),
        detection_level_(std::log(properties_.search_cell_count) +
                         (properties_.dimension_count > 2 ? volume_margin : plane_margin)),
        refiner_(model, progress) {}

  PointFit run_search() && {
    assign_initial_points();
    const bool is_fixed = options_.point_count.has_value();
    PointStop stop = PointStop::point_limit;
    if (!is_fixed || count_points() < max_count_) {
      stop = redetect_lobe_chains(run_rounds(options_.should_continue));
    }
    if (is_fixed) add_insignificant_points();
    if (stop == PointStop::point_limit && top_gain_ > 0) {
      refine_incomplete_fit();
    } else if (stop != PointStop::caller) {
      converge_points();
      if (!is_fixed) remove_insignificant_points();
    }
    return make_fit(stop, options_.computes_errors);
  }

 private:
  [[nodiscard]] Index count_points() const { return std::ssize(refiner_.get_points()); }

  [[nodiscard]] double count_degrees_of_freedom() const {
    return std::max(1.0,
                    static_cast<double>(properties_.sample_count) -
                        count_point_parameters(properties_) * static_cast<double>(count_points()));
  }

  /// Returns the residual's variance, but no less than that of float32 rounding.
  [[nodiscard]] double estimate_noise_variance() const {
    return std::max(1e-14, refiner_.get_residual_energy() / count_degrees_of_freedom());
  }

  /// Returns the least energy that a point must explain.
  [[nodiscard]] double compute_threshold() const {
    const double fraction = -std::expm1(-detection_level_ / count_degrees_of_freedom());
    return std::max(fraction * refiner_.get_residual_energy(), min_relative_gain * max_gain_);
  }

  /// Returns the ridge for amplitudes as large as the strongest, in noise of `variance`.
  [[nodiscard]] double compute_ridge(double variance) const {
    return max_power_ > 0 ? variance / max_power_ : 0;
  }

  [[nodiscard]] double compute_criterion() const {
    const auto sample_count = static_cast<double>(properties_.sample_count);
    return sample_count * std::log(std::max(1e-14, refiner_.get_residual_energy() / sample_count)) +
           detection_level_ * static_cast<double>(count_points());
  }

  void refine_points(double tolerance, int max_step_count = max_steps_per_round) {
    refiner_.refine_points(tolerance, compute_ridge(estimate_noise_variance()), max_step_count);
  }

  /// Refines the points until they move by a small fraction of their standard errors.
  void converge_points() {
    // The tolerance and the ridge follow the noise estimate, which falls as the points converge.
    constexpr int max_pass_count = 4;
    for (int pass = 0; pass < max_pass_count; ++pass) {
      const double variance = estimate_noise_variance();
      refine_points(0.01 * variance, max_final_steps);
      if (estimate_noise_variance() > variance / 2) break;
    }
  }

  /// Refines points that leave further peaks. Those act as noise of the highest one's level, and a
  /// ridge at that level keeps pairs of points from cancelling each other with large amplitudes.
  void refine_incomplete_fit() {
    constexpr double max_shrinkage = 0.02;
    refiner_.refine_points(1e-3 * top_gain_,
                           compute_ridge(std::min(top_gain_, max_shrinkage * max_gain_)),
                           max_steps_per_round);
  }

  /// Returns `point`'s amplitude in the echo's units and phase, divided by that in the model's.
  [[nodiscard]] std::complex<double> get_amplitude_factor(const FittedPoint& point) const {
    const double cycles = model_.compute_centre_phase(point.position).cycles;
    return std::polar(properties_.amplitude_scale,
                      2 * std::numbers::pi * (cycles - std::round(cycles)));
  }

  /// Updates the levels of the strongest point for a new one, whose atom has `atom_energy`.
  void record_point_level(const FittedPoint& point, double atom_energy) {
    max_power_ = std::max(max_power_, std::norm(point.amplitude));
    max_gain_ = std::max(max_gain_, std::norm(point.amplitude) * atom_energy);
  }

  void assign_initial_points() {
    std::vector<FittedPoint> points(std::from_range,
                                    options_.initial_points | std::views::take(max_count_));
    for (FittedPoint& point : points) point.amplitude /= get_amplitude_factor(point);
    if (!points.empty()) {
      const ComplexMatrix gram = model_.compute_gram(std::span(points).first(1), GramKind::atoms);
      record_point_level(points.front(), gram(0, 0).real());
    }
    refiner_.assign_points(std::move(points));
    if (!options_.point_count || count_points() < max_count_) refine_points(compute_threshold());
  }

  /// Adds to `peaks_` the grating lobes of the points, unless the residual is noise.
  void add_grating_lobe_peaks() {
    const double min_gain = compute_threshold();
    const auto is_significant = [&](const ResidualPeak& peak) { return peak.gain > min_gain; };
    if (std::ranges::none_of(peaks_, is_significant)) return;
    if (!lobe_offsets_) lobe_offsets_ = find_grating_lobes(model_, refiner_.get_points());
    peaks_.append_range(list_grating_lobe_peaks(model_, refiner_.get_points(),
                                                refiner_.get_clusters(), *lobe_offsets_));
  }

  /// Lists the residual's strongest peaks in `peaks_`, in descending order.
  void detect_peaks() {
    constexpr Index tile_side = 4;
    peaks_ = model_.find_residual_peaks(tile_side);
    if (count_points() > 0) add_grating_lobe_peaks();
    const Index count = std::min(
        {std::ssize(peaks_), max_candidate_count, std::max<Index>(64, 3 * count_points())});
    std::ranges::partial_sort(peaks_, peaks_.begin() + count, std::greater{}, &ResidualPeak::gain);
    peaks_.resize(count);
    top_gain_ = peaks_.empty() ? 0 : peaks_.front().gain;
  }

  /// Returns whether the residual is far above the error that two steps leave in the points.
  [[nodiscard]] bool is_residual_large() const {
    constexpr double max_relative_error = 0.03;
    return refiner_.get_residual_energy() >
           max_relative_error * static_cast<double>(properties_.sample_count);
  }

  /// Returns whether the residual has many strong peaks that refinement would not remove. Where a
  /// step is slow, that is assumed of any large residual that is far from being noise.
  [[nodiscard]] bool is_residual_crowded() const {
    constexpr Index min_slow_step_work = 20'000'000;
    constexpr double min_threshold_ratio = 10;
    if (count_points() * properties_.sample_count > min_slow_step_work && is_residual_large() &&
        top_gain_ > min_threshold_ratio * compute_threshold()) {
      return true;
    }
    const double min_gain = std::max(0.5 * compute_threshold(), min_round_gain * top_gain_);
    Index count = 0;
    double total_gain = 0;
    for (; count < std::ssize(peaks_) && peaks_[count].gain > min_gain; ++count) {
      total_gain += peaks_[count].gain;
    }
    return count > std::max<Index>(32, count_points() / 2) &&
           (is_residual_large() || refiner_.get_total_pending_decrease() < 0.4 * total_gain);
  }

  /// Detects peaks, after further refinement if the points' own errors could be among them.
  void detect_peaks_after_convergence() {
    constexpr int max_attempt_count = 3;
    detect_peaks();
    for (int attempt = 0; attempt < max_attempt_count && !is_residual_crowded(); ++attempt) {
      const double level = std::max(top_gain_, compute_threshold());
      if (refiner_.get_pending_decrease() < 0.2 * level) break;
      const double energy = refiner_.get_residual_energy();
      refine_points(0.1 * compute_threshold() + 0.003 * level);
      detect_peaks();
      if (energy - refiner_.get_residual_energy() < level && top_gain_ > level / 2) break;
    }
  }

  /// Returns up to `max_count` new points at the peaks of at least `min_gain` that are not mostly
  /// sidelobes of stronger ones.
  std::vector<FittedPoint> select_new_points(double min_gain, Index max_count) {
    constexpr double min_coherence = 0.08;
    constexpr double max_leakage = 0.15;
    std::vector<FittedPoint> candidates;
    for (const ResidualPeak& peak : peaks_) {
      if (peak.gain >= min_gain && max_count > 0) candidates.push_back({peak.position});
    }
    if (candidates.empty()) return {};
    const ComplexMatrix gram = model_.compute_gram(candidates, GramKind::atoms);
    std::vector<Index> accepted;
    std::vector<FittedPoint> points;
    for (Index i = 0; i < std::ssize(candidates) && std::ssize(points) < max_count; ++i) {
      double leakage = 0;
      for (Index j = 0; j < i; ++j) {
        const double coherence = compute_coherence(gram, i, j);
        if (coherence > min_coherence) leakage += coherence * coherence * peaks_[j].gain;
      }
      if (leakage > max_leakage * peaks_[i].gain || gram(i, i).real() <= 0) continue;
      accepted.push_back(i);
      points.push_back(candidates[i]);
    }
    const std::vector<PointCorrelations> correlations = model_.correlate_residual(points);
    for (std::size_t i = 0; i < points.size(); ++i) {
      const double atom_energy = gram(accepted[i], accepted[i]).real();
      points[i].amplitude = correlations[i][0] / atom_energy;
      record_point_level(points[i], atom_energy);
    }
    return points;
  }

  /// Adds and removes points until the stop rule applies.
  PointStop run_rounds(const std::function<bool(const PointFit&)>& should_continue) {
    constexpr int max_failed_round_count = 3;
    constexpr Index min_clutter_point_count = 200;
    std::vector<FittedPoint> best_points = refiner_.get_points();
    double best_criterion = compute_criterion();
    int failed_round_count = 0;
    for (int round = 0; round < max_round_count && failed_round_count < max_failed_round_count;
         ++round) {
      detect_peaks_after_convergence();
      const double threshold = compute_threshold();
      const bool is_noise = top_gain_ < threshold;
      // A round that follows a failed one removes fewer points, and refines them longer.
      const bool is_retry = failed_round_count > 0;
      std::vector<FittedPoint> points = refiner_.select_significant_points(
          std::max(retention_ratio * threshold, is_retry ? 0 : min_round_gain * top_gain_));
      const bool keeps_all = std::ssize(points) == count_points();
      if (is_noise && keeps_all) return PointStop::noise_level;
      if (!is_noise && count_points() == max_count_ && (keeps_all || is_residual_crowded())) {
        return PointStop::point_limit;
      }
      points.append_range(select_new_points(std::max(threshold, min_round_gain * top_gain_),
                                            max_count_ - std::ssize(points)));
      const int step_count =
          is_residual_crowded() && !is_retry ? max_steps_if_crowded : max_steps_per_round;
      refiner_.assign_points(std::move(points));
      refine_points(std::max(0.1 * threshold, 0.01 * top_gain_), step_count);
      if (should_continue && !should_continue(make_fit(PointStop::caller, false))) {
        return PointStop::caller;
      }
      if (compute_criterion() > best_criterion - 1) {
        // In clutter, further rounds only exchange points near the threshold.
        if (count_points() > min_clutter_point_count && is_residual_large()) break;
        ++failed_round_count;
        continue;
      }
      best_criterion = compute_criterion();
      best_points = refiner_.get_points();
      failed_round_count = 0;
    }
    refiner_.assign_points(std::move(best_points));
    detect_peaks();
    return top_gain_ < 2 * compute_threshold() ? PointStop::noise_level : PointStop::point_limit;
  }

  /// Removes the points that may stand for one at a grating lobe of theirs, and searches again now
  /// that the others no longer interfere. Keeps the better fit, and returns why its search ended.
  PointStop redetect_lobe_chains(PointStop stop) {
    constexpr int max_attempt_count = 2;
    if (stop == PointStop::caller || !lobe_offsets_ || lobe_offsets_->empty()) return stop;
    for (int attempt = 0; attempt < max_attempt_count && !is_residual_crowded(); ++attempt) {
      std::vector<FittedPoint> previous = refiner_.get_points();
      std::vector<FittedPoint> kept = remove_lobe_chains(model_, previous, refiner_.get_clusters());
      if (kept.size() == previous.size()) break;
      const double previous_criterion = compute_criterion();
      const double previous_gain = top_gain_;
      refiner_.assign_points(std::move(kept));
      refine_points(0, 0);
      const PointStop new_stop = run_rounds({});
      if (compute_criterion() < previous_criterion - detection_level_ / 2) {
        stop = new_stop;
        continue;
      }
      refiner_.assign_points(std::move(previous));
      top_gain_ = previous_gain;
      break;
    }
    return stop;
  }

  /// Removes the points that only made up for the others' errors before those converged.
  void remove_insignificant_points() {
    constexpr int max_pass_count = 3;
    for (int pass = 0; pass < max_pass_count; ++pass) {
      std::vector<FittedPoint> points =
          refiner_.select_significant_points(retention_ratio * compute_threshold());
      if (std::ssize(points) == count_points()) return;
      refiner_.assign_points(std::move(points));
      converge_points();
    }
  }

  /// Adds points below the detection threshold, until there are `max_count_`.
  void add_insignificant_points() {
    while (count_points() < max_count_) {
      detect_peaks();
      std::vector<FittedPoint> points =
          select_new_points(min_round_gain * top_gain_, max_count_ - count_points());
      if (points.empty()) return;
      points.append_range(refiner_.get_points());
      refiner_.assign_points(std::move(points));
      refine_points(0.01 * top_gain_);
    }
  }

  PointFit make_fit(PointStop stop, bool computes_errors) {
    const auto sample_count = static_cast<double>(properties_.sample_count);
    PointFit fit{refiner_.get_points(), stop, refiner_.get_residual_energy() / sample_count,
                 compute_criterion()};
    std::vector<Matrix<double>> covariances;
    if (computes_errors) covariances = refiner_.compute_covariances();
    for (std::size_t i = 0; i < fit.points.size(); ++i) {
      FittedPoint& point = fit.points[i];
      if (computes_errors) {
        set_point_errors(point, std::move(covariances[i]), estimate_noise_variance() / 2,
                         model_.compute_centre_phase(point.position));
      }
      point.amplitude *= get_amplitude_factor(point);
      point.magnitude_error *= properties_.amplitude_scale;
    }
    std::ranges::stable_sort(fit.points, std::greater{},
                             [](const FittedPoint& point) { return std::norm(point.amplitude); });
    return fit;
  }

  PointModel& model_;
  const PointFitOptions& options_;
  PointModelProperties properties_;
  Index max_count_;
  double detection_level_;  ///< The threshold, in units of the noise variance.
  PointRefiner refiner_;
  std::vector<ResidualPeak> peaks_;
  std::optional<std::vector<PointCoordinates>> lobe_offsets_;  ///< Found on first use.
  double top_gain_ = 0;   ///< The gain of the first of `peaks_`.
  double max_gain_ = 0;   ///< The energy of the strongest point when it was detected.
  double max_power_ = 0;  ///< The largest squared magnitude of a point when it was detected.
};

}  // namespace

PointFit search_points(PointModel& model, const PointFitOptions& options, Progress& progress) {
  return PointSearch(model, options, progress).run_search();
}

double estimate_point_search_bytes(int max_point_count, Index sample_count) {
  const auto count = static_cast<double>(
      std::min<Index>(max_point_count, count_identifiable_points(sample_count)));
  // Up to three Gram matrices, a sketch, and each point's part of a cluster's matrices.
  constexpr double bytes_per_point = 24e3;
  return count * (3 * sizeof(Sample) * count + bytes_per_point);
}

}  // namespace tessar::sar
