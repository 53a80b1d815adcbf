// Scores predictions of held-out samples.
#include "sar/validation/cross_validation.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "core/matrix_ops.hpp"

namespace tessar::sar {
namespace {

/// A least-squares gain is reduced by this many standard errors before it is used. Any gain up to
/// twice the true one beats zeros, so an underestimate is safe.
constexpr double gain_standard_errors = 3;

using radar::IndependentFit, radar::PredictionFit;

/// Returns a conservative factor for the predictions: the least-squares gain, limited to twice its
/// lower confidence bound, or 0 unless they clearly beat zeros. `is_hard_gap`: see GapKind.
/// `depth_ratio`: see GapMap.
float compute_safe_gain(const IndependentFit& fit, bool is_hard_gap, double depth_ratio) {
  constexpr double min_count = 8;
  const PredictionFit& sums = fit.sums;
  if (sums.product <= 0 || fit.count < min_count) return 0;
  const double gain = sums.compute_gain();
  const double standard_error =
      std::sqrt(std::max(0.0, fit.product_squares - 2 * gain * fit.cross_terms +
                                  gain * gain * fit.power_squares)) /
      sums.prediction_energy;
  // The best of many candidates overfits a small sample. The errors within a strip beside a hard
  // gap are also correlated, so that it counts as a smaller sample.
  const double max_error = 1 - std::clamp(200 / fit.count, is_hard_gap ? 0.03 : 0.005, 0.15);
  if (sums.compute_min_error() > max_error * sums.target_energy) return 0;
  // A fold has fewer samples than the final solve, so its gain is slightly lower.
  constexpr double round_up_threshold = 0.92;
  const double bounded = std::min(gain, 2 * (gain - gain_standard_errors * standard_error));
  const double safe = std::pow(std::clamp(bounded, 0.0, 1.0), depth_ratio);
  return static_cast<float>(safe > round_up_threshold ? 1 : safe);
}

/// Returns the error energy of the predictions of `fit` times `gain`, for samples that are
/// `depth_ratio` times as deep in a gap. The predicted fraction of the energy falls exponentially
/// with the depth.
double extrapolate_error(const PredictionFit& fit, double gain, double depth_ratio) {
  const double error = fit.compute_error(gain);
  if (error >= fit.target_energy) return error;
  return -fit.target_energy * std::expm1(depth_ratio * std::log1p(-error / fit.target_energy));
}

/// Returns the mean per held-out sample of the energy `get_energy(fit.sums)`.
template <class GetEnergy>
double compute_mean_power(const PerGapKind<IndependentFit>& fits, const GetEnergy& get_energy) {
  double energy = 0;
  double count = 0;
  for (const IndependentFit& fit : fits) {
    energy += std::invoke(get_energy, fit.sums);
    count += fit.count;
  }
  return energy / std::max(count, 1.0);
}

/// Combines the error energies `get_error(kind)` into one relative error, weighting each kind by
/// its number of missing samples. A kind without held-out samples counts as predicted by zeros.
template <class GetError>
double combine_errors(const PerGapKind<IndependentFit>& fits, const GapMap& gap_map,
                      const GetError& get_error) {
  const double mean_power = compute_mean_power(fits, &PredictionFit::target_energy);
  double errors = 0;
  double targets = 0;
  for (std::size_t kind = 0; kind < fits.size(); ++kind) {
    const IndependentFit& fit = fits[kind];
    const double missing_count = gap_map.get_missing_counts()[kind];
    errors += missing_count * (fit.count > 0 ? get_error(kind) / fit.count : mean_power);
    targets += missing_count * (fit.count > 0 ? fit.sums.target_energy / fit.count : mean_power);
  }
  return targets > 0 ? errors / targets : 1;
}

/// Returns the error that ranks candidates; see `ValidationScore::loss`.
double compute_loss(const PerGapKind<IndependentFit>& fits, const GapMap& gap_map) {
  return combine_errors(fits, gap_map,
                        [&](std::size_t kind) { return fits[kind].sums.compute_min_error(); });
}

/// Returns one row on the device `gpu` with `member` of each of `draws`, converted to `T`.
template <class T, class Member>
DeviceMatrix<T> collect_draws(SarAccelerator* gpu, std::span<const SignalDraw> draws,
                              Member SignalDraw::* member) {
  std::vector<T> values;
  for (const SignalDraw& draw : draws) values.push_back(static_cast<T>(draw.*member));
  return DeviceMatrix<T>::from_values(gpu, values);
}

/// Returns the masks of the drawn signals without the `held_out` samples.
Mask make_training_masks(const Measurement& measurement, std::span<const SignalDraw> draws,
                         const Measurement& held_out) {
  Mask masks(held_out.get_masks().get_shape());
  for (Index i = 0; i < masks.get_row_count(); ++i) {
    std::ranges::transform(measurement.get_signal_mask(draws[i].row), held_out.get_signal_mask(i),
                           masks.get_row(i).begin(), std::minus{});
  }
  return masks;
}

}  // namespace

EchoValidator::EchoValidator(const DeviceEcho& echo, int fold_limit, RegularGaps regular_gaps)
    : echo_(echo),
      gap_map_(echo.measured, regular_gaps),
      measured_(echo.measured.share_with(echo.get_gpu())) {
  const int fold_count = std::min(fold_limit, count_folds(echo.samples.get_shape()));
  for (int index = 0; index < fold_count; ++index) {
    HeldOutSamples held_out = gap_map_.select_held_out(index);
    const auto is_same = [&](const Fold& fold) { return fold.get_held_out() == held_out; };
    if (std::ranges::any_of(folds_, is_same)) continue;
    folds_.emplace_back(gap_map_, std::move(held_out), echo.get_gpu(), measured_.get_view());
  }
}

int EchoValidator::count_folds(Shape shape) {
  return static_cast<int>(
      std::clamp<Index>((Index{1} << 17) / shape.count_cells(), 1, max_fold_count));
}

PerGapKind<IndependentFit> EchoValidator::fit_folds(const DeviceSamples& predictions, double scale,
                                                    int fold_count) const {
  PerGapKind<IndependentFit> fits{};
  if (predictions.empty()) return fits;
  // A GPU runs one block for each chunk.
  const Index chunk_size = std::min<Index>(1024, predictions.get_column_count());
  radar::FitPredictions fitting{
      predictions.get_view(),
      echo_.samples.get_view().data,
      scale,
      fold_count,
      static_cast<int>(ceil_div(predictions.get_column_count(), chunk_size)),
      chunk_size};
  for (int i = 0; i < fold_count; ++i) {
    const DeviceMatrix<Index>& indices = folds_[i].get_validation_indices();
    fitting.folds.at(i) = {indices.get_view().data,
                           folds_[i].get_validation_kinds().get_view().data,
                           indices.get_column_count()};
  }
  Index kind_count = 0;
  for (std::size_t kind = 0; kind < fits.size(); ++kind) {
    if (gap_map_.get_missing_counts().at(kind) == 0) continue;
    fitting.kinds.at(kind_count++) = static_cast<GapKind>(kind);
  }
  const Index chunks_per_kind = Index{fold_count} * fitting.chunk_count;
  const std::vector<IndependentFit> sums =
      reduce_rows(echo_.get_gpu(), {kind_count * chunks_per_kind, chunk_size}, fitting,
                  chunks_per_kind)
          .to_vector();
  for (Index i = 0; i < kind_count; ++i) fits.at(to_index(fitting.kinds.at(i))) = sums[i];
  return fits;
}

ValidationScore EchoValidator::score_predictions(const DeviceSamples& predictions,
                                                 double scale) const {
  const auto fits = fit_folds(predictions, scale, static_cast<int>(folds_.size()));
  ValidationScore score;
  score.loss = compute_loss(fits, gap_map_);
  score.first_fold_loss =
      folds_.size() > 1 ? compute_loss(fit_folds(predictions, scale, 1), gap_map_) : score.loss;
  const PerGapKind<double>& depth_ratios = gap_map_.get_depth_ratios();
  for (std::size_t kind = 0; kind < fits.size(); ++kind) {
    score.safe_gains[kind] = compute_safe_gain(fits[kind], is_hard(kind), depth_ratios[kind]);
  }
  score.error = combine_errors(fits, gap_map_,
                               [&](std::size_t kind) { return fits[kind].sums.compute_error(1); });
  score.safe_error = combine_errors(fits, gap_map_, [&](std::size_t kind) {
    return fits[kind].sums.compute_error(score.safe_gains[kind]);
  });
  score.gap_error = combine_errors(fits, gap_map_, [&](std::size_t kind) {
    return extrapolate_error(fits[kind].sums, 1, depth_ratios[kind]);
  });
  score.safe_gap_error = combine_errors(fits, gap_map_, [&](std::size_t kind) {
    return extrapolate_error(fits[kind].sums, score.safe_gains[kind], depth_ratios[kind]);
  });
  score.residual_power = compute_mean_power(fits, &PredictionFit::compute_min_error);
  return score;
}

DeviceEcho EchoValidator::make_training_echo(const Fold& fold) const {
  SarAccelerator* const gpu = echo_.get_gpu();
  DeviceEcho training = echo_.share_with(gpu);
  training.samples = DeviceSamples(gpu, echo_.samples.get_shape());
  training.measured = fold.make_training_mask();
  training.known_energy.reset();
  map_cells(gpu, echo_.samples.get_shape(),
            radar::CopyTrainingSamples{training.samples.get_mutable_view(),
                                       echo_.samples.get_view(), fold.get_view()});
  return training;
}

DeviceSamples EchoValidator::gather_predictions(std::span<const DeviceSamples> estimates) const {
  Shape shape{std::ssize(estimates), 0};
  for (const Fold& fold : std::span(folds_).first(estimates.size())) {
    shape.columns = std::max(shape.columns, fold.get_validation_indices().get_column_count());
  }
  DeviceSamples predictions(echo_.get_gpu(), shape);
  for (Index i = 0; i < shape.rows; ++i) {
    const DeviceMatrix<Index>& indices = folds_[i].get_validation_indices();
    map_cells(echo_.get_gpu(), indices.get_shape(),
              radar::GatherSamples{predictions.get_mutable_view().data + i * shape.columns,
                                   estimates[i].get_view().data, indices.get_view().data});
  }
  return predictions;
}

double EchoValidator::compute_first_fold_loss(const DeviceSamples& estimate) const {
  return compute_loss(fit_folds(gather_predictions({&estimate, 1}), 1, 1), gap_map_);
}

SignalValidator::SignalValidator(const Measurement& measurement, const GapPattern& pattern,
                                 const DeviceSamples& signals, std::span<const double> energies,
                                 Index sample_count, Purpose purpose)
    : draws_(draw_signals(
          energies,
          count_draws(std::ssize(energies) - std::ranges::count(energies, 0.0), sample_count))),
      drawn_rows_(collect_draws<int>(signals.get_gpu(), draws_, &SignalDraw::row)),
      weights_(collect_draws<double>(signals.get_gpu(), draws_, &SignalDraw::weight)),
      held_out_(measurement.copy_with_masks(
          select_signal_samples(measurement, draws_, pattern, purpose == Purpose::fill_gaps))),
      training_(measurement.copy_with_masks(make_training_masks(measurement, draws_, held_out_))),
      training_signals_(gather_signals(signals, training_)),
      targets_(gather_signals(signals, held_out_)),
      held_out_energy_(
          reduce_cells(signals.get_gpu(), targets_.get_shape(), plan_fit(targets_)).target_energy),
      excludes_known_part_(purpose == Purpose::fill_gaps && training_.is_dense()) {
  if (excludes_known_part_) {
    subtract_matrix(targets_, held_out_.compute_samples(
                                  training_.apply_pseudoinverse(clone_matrix(training_signals_))));
  }
}

Index SignalValidator::count_draws(Index signal_count, Index sample_count) {
  // This gives a few thousand held-out samples, and covers the variation among the signals.
  constexpr Index total_sample_count = 1 << 15;
  return std::clamp<Index>(total_sample_count / sample_count, std::min<Index>(signal_count, 64),
                           256);
}

bool SignalValidator::can_validate() const {
  return held_out_energy_ > 0 && compute_energy(training_signals_) > 0;
}

DeviceSamples SignalValidator::gather_signals(const DeviceSamples& signals,
                                              const Measurement& measurement) const {
  DeviceSamples rows = gather_rows(signals, drawn_rows_);
  measurement.drop_gaps(rows);
  return rows;
}

radar::FitSignals SignalValidator::plan_fit(const DeviceSamples& predictions) const {
  return {predictions.get_view(), targets_.get_view(), weights_.get_view().data};
}

ValidationScore SignalValidator::score_scenes(DeviceSamples scenes) const {
  if (excludes_known_part_) {
    scenes = training_.project_onto_samples(ComplexMatrix(training_signals_.get_shape()),
                                            std::move(scenes));
  }
  const DeviceSamples predictions = held_out_.compute_samples(std::move(scenes));
  const Shape shape = predictions.get_shape();
  const PredictionFit fit = reduce_cells(predictions.get_gpu(), shape, plan_fit(predictions));
  double gain = fit.compute_gain();
  if (gain > 0) {
    // The safe gain is the lower confidence bound of the least-squares one.
    const double variance =
        reduce_cells(predictions.get_gpu(), shape,
                     radar::SumGainVariance{plan_fit(predictions), drawn_rows_.get_view().data,
                                            shape.rows, gain, 1 / fit.prediction_energy});
    gain = std::clamp(gain - gain_standard_errors * std::sqrt(variance), 0.0, 1.0);
  }
  ValidationScore score{fit.compute_error(1) / held_out_energy_};
  score.safe_gains.fill(static_cast<float>(gain));
  score.loss = score.safe_error = fit.compute_error(gain) / held_out_energy_;
  return score;
}

}  // namespace tessar::sar
