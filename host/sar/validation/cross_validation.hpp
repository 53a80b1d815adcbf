// Cross-validation for all imaging methods: a candidate predicts held-out samples from the others,
// its predictions get a ValidationScore, and a CandidateSelector keeps the best candidate.
//
// EchoValidator serves methods that model the echo as a whole. SignalValidator serves those that
// solve each line along one axis separately.
#pragma once

#include <algorithm>
#include <span>
#include <utility>
#include <vector>

#include "sar/model/measurement.hpp"
#include "sar/validation/fold.hpp"

namespace tessar::sar {

/// The quality of one candidate's predictions. An error is the energy of the prediction error
/// divided by that of the held-out samples, so predicting zeros gives 1.
struct ValidationScore {
  double error = 1;  ///< The error of the unscaled predictions.
  /// Factors for the predictions in each kind of gap; 0 unless they clearly beat zeros.
  PerGapKind<float> safe_gains{};
  double safe_error = 1;  ///< The error of the predictions multiplied by `safe_gains`.
  /// The error that ranks candidates. It allows for a gain, since otherwise an empty model would
  /// win wherever the scene is hard to predict.
  double loss = 1;
  double first_fold_loss = 1;  ///< `loss` on the first fold only. Set by EchoValidator.
  double residual_power = 0;   ///< Per sample, at the least-squares gains. Set by EchoValidator.
  /// `error` and `safe_error` extrapolated to the depth of the real gaps. Set by EchoValidator.
  double gap_error = 1;
  double safe_gap_error = 1;

  /// Returns whether the predictions clearly beat zeros in some kind of gap.
  [[nodiscard]] bool beats_zeros() const { return std::ranges::max(safe_gains) > 0; }
};

/// Keeps the candidate with the lowest loss in a sequence, such as one of decreasing thresholds.
template <class Candidate>
class CandidateSelector {
 public:
  /// A candidate wins only if its loss is below `required_ratio` times the best loss so far.
  explicit CandidateSelector(double required_ratio = 1) : required_ratio_(required_ratio) {}

  /// Keeps `candidate` if its `loss` wins, if it is the first, or if `force` is set.
  void add_candidate(Candidate candidate, double loss, bool force = false) {
    ++count_since_best_;
    if (!std::exchange(is_empty_, false) && !force && !(loss < required_ratio_ * best_loss_)) {
      return;
    }
    best_ = std::move(candidate);
    best_loss_ = loss;
    count_since_best_ = 0;
  }

  [[nodiscard]] const Candidate& get_best() const { return best_; }
  [[nodiscard]] double get_best_loss() const { return best_loss_; }

  /// Returns whether the last two candidates both failed to improve on the best one.
  [[nodiscard]] bool has_stalled() const { return count_since_best_ >= 2; }

 private:
  double required_ratio_;
  Candidate best_{};
  double best_loss_ = 1;
  int count_since_best_ = 0;
  bool is_empty_ = true;
};

/// Scores predictions of a whole echo on folds (splits into training and held-out samples), with
/// each GapKind weighted by its number of missing samples. The folds depend only on the mask.
class EchoValidator {
 public:
  /// Makes up to `fold_limit` distinct folds. `echo` must outlive the validator.
  explicit EchoValidator(const DeviceEcho& echo, int fold_limit = max_fold_count,
                         RegularGaps regular_gaps = RegularGaps::ambiguous);

  /// Returns the maximum number of folds for an echo of `shape`: several if it is small,
  /// otherwise 1.
  static int count_folds(Shape shape);

  [[nodiscard]] const GapMap& get_gap_map() const { return gap_map_; }
  [[nodiscard]] std::span<const Fold> get_folds() const { return folds_; }

  /// Scores a candidate on all folds. `predictions` has a row for each fold, with the values at its
  /// validation indices, in the echo's units multiplied by `scale`.
  [[nodiscard]] ValidationScore score_predictions(const DeviceSamples& predictions,
                                                  double scale = 1) const;

  /// Returns the echo without the held-out samples of `fold`. It must not outlive this object.
  [[nodiscard]] DeviceEcho make_training_echo(const Fold& fold) const;

  /// Returns the `predictions` of `score_predictions` from an estimate of all samples for each of
  /// the first folds.
  [[nodiscard]] DeviceSamples gather_predictions(std::span<const DeviceSamples> estimates) const;

  /// Returns the loss on the first fold of `estimate`, which has a value for each sample.
  [[nodiscard]] double compute_first_fold_loss(const DeviceSamples& estimate) const;

 private:
  /// Fits the first `fold_count` rows of `predictions` to their held-out samples times `scale`.
  [[nodiscard]] PerGapKind<radar::IndependentFit> fit_folds(const DeviceSamples& predictions,
                                                            double scale, int fold_count) const;

  const DeviceEcho& echo_;
  GapMap gap_map_;
  DeviceMask measured_;
  std::vector<Fold> folds_;
};

/// What a method's solution is used for, which determines the samples to hold out.
enum class Purpose : std::uint8_t {
  sparse_image,  ///< The solution is the image.
  fill_gaps,     ///< The solution only predicts the missing samples.
};

/// Validates on a weighted subset of one-dimensional signals, each with its own held-out samples.
class SignalValidator {
 public:
  /// Splits a subset of the rows of `signals` into training and held-out samples. `energies` are
  /// the rows' energies, not all zero. `sample_count` is a typical row's number of measured
  /// samples.
  SignalValidator(const Measurement& measurement, const GapPattern& pattern,
                  const DeviceSamples& signals, std::span<const double> energies,
                  Index sample_count, Purpose purpose);

  /// Returns how many signals are drawn from `signal_count` signals of `sample_count` samples.
  static Index count_draws(Index signal_count, Index sample_count);

  /// Returns false if the training samples or the held-out samples are all zero.
  [[nodiscard]] bool can_validate() const;

  [[nodiscard]] const Measurement& get_training_measurement() const { return training_; }
  [[nodiscard]] const DeviceSamples& get_training_signals() const { return training_signals_; }

  /// Scores `scenes`, which has the solution of each training signal in a row.
  [[nodiscard]] ValidationScore score_scenes(DeviceSamples scenes) const;

 private:
  /// Returns the drawn rows of `signals`, with zeros outside the masks of `measurement`.
  [[nodiscard]] DeviceSamples gather_signals(const DeviceSamples& signals,
                                             const Measurement& measurement) const;

  /// Returns the operation that fits `predictions` to `targets_`.
  [[nodiscard]] radar::FitSignals plan_fit(const DeviceSamples& predictions) const;

  std::vector<SignalDraw> draws_;
  DeviceMatrix<int>
      drawn_rows_;  ///< The members of `draws_` on the signals' device, as is `weights_`.
  DeviceMatrix<double> weights_;
  Measurement held_out_;
  Measurement training_;
  DeviceSamples training_signals_;
  DeviceSamples targets_;
  double held_out_energy_;
  /// Whether the score excludes the part of the held-out samples that the training samples already
  /// determine. A dense matrix needs this: its held-out rows are not orthogonal to the others.
  bool excludes_known_part_;
};

}  // namespace tessar::sar
