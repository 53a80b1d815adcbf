// The operations that hold samples out of an echo, score their predictions, and fill the gaps.
#pragma once

#include <array>
#include <cmath>

#include "kernels/joint/shrinkage.hpp"
#include "kernels/radar/views.hpp"

namespace tessar::radar {

/// The category of a missing sample. Each is scored separately, so that an ambiguous axis does not
/// affect the other. Hard gaps are long or regular runs of missing lines, or contiguous holes.
enum class GapKind : std::uint8_t {
  bursts,
  hard_bursts,
  frequencies,
  hard_frequencies,
  scattered,
  hard_scattered,
  none
};

/// An array with one value for each GapKind other than `none`.
template <class T>
using PerGapKind = std::array<T, static_cast<std::size_t>(GapKind::none)>;

/// One split of the measured samples into training and held-out samples.
struct FoldView {
  MaskView measured;
  /// The kind of gap that each held-out row represents, else `none`. Null if no sample is held out.
  const GapKind* row_kinds = nullptr;
  const GapKind* column_kinds = nullptr;
  MaskView scattered;  ///< The samples that are held out singly.
  GapKind scattered_kind = GapKind::none;

  /// Returns the kind of gap that a held-out sample represents, or `none` for any other sample.
  [[nodiscard]] TESSAR_INLINE GapKind get_kind(Index row, Index column) const {
    if (row_kinds == nullptr) return GapKind::none;
    GapKind kind = row_kinds[row];
    // The samples in both a held-out row and a held-out column alternate between the two.
    if (kind == GapKind::none ||
        (column_kinds[column] != GapKind::none && (row + column) % 2 == 1)) {
      kind = column_kinds[column];
    }
    if (kind == GapKind::none && scattered.is_set(row, column)) kind = scattered_kind;
    return kind != GapKind::none && measured.is_set(row, column) ? kind : GapKind::none;
  }

  [[nodiscard]] TESSAR_INLINE bool is_training(Index row, Index column) const {
    return measured.is_set(row, column) && get_kind(row, column) == GapKind::none;
  }
};

/// Counts a fold's held-out samples.
struct CountHeldOut {
  using Result = Index;
  FoldView fold;

  TESSAR_INLINE void accumulate(Result& count, Index row, Index column) const {
    count += fold.get_kind(row, column) != GapKind::none ? 1 : 0;
  }
};

/// Replaces each of `size` counts by the sum of those before it. It runs on one cell.
struct AccumulateCounts {
  Index* counts = nullptr;
  Index size = 0;
  Index* total = nullptr;

  TESSAR_INLINE void apply(Index /*row*/, Index /*column*/) const {
    Index sum = 0;
    for (Index i = 0; i < size; ++i) {
      const Index count = counts[i];
      counts[i] = sum;
      sum += count;
    }
    *total = sum;
  }
};

/// Lists one pseudorandom held-out sample of every `interval`, in order. It runs on one cell per
/// row.
struct ListHeldOut {
  FoldView fold;
  Index columns = 0;
  const Index* row_starts = nullptr;  ///< The number of held-out samples before each row.
  Index interval = 1;
  Index count = 0;  ///< The length of `indices` and `kinds`.
  Index* indices = nullptr;
  GapKind* kinds = nullptr;

  TESSAR_INLINE void apply(Index row, Index /*column*/) const {
    Index slot = row_starts[row] / interval;
    Index offset = row_starts[row] % interval;
    for (Index column = 0; column < columns && slot < count; ++column) {
      const GapKind kind = fold.get_kind(row, column);
      if (kind == GapKind::none) continue;
      if (offset == select_offset(slot)) {
        indices[slot] = row * columns + column;
        kinds[slot] = kind;
      }
      if (++offset == interval) {
        offset = 0;
        ++slot;
      }
    }
  }

  /// Returns an offset below `interval`, from a multiply-xorshift hash of `slot`.
  [[nodiscard]] TESSAR_INLINE Index select_offset(Index slot) const {
    constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15U;
    std::uint64_t bits = static_cast<std::uint64_t>(slot + 1) * golden_ratio;
    bits = (bits ^ (bits >> 32U)) * golden_ratio;
    return static_cast<Index>(((bits >> 32U) * static_cast<std::uint64_t>(interval)) >> 32U);
  }
};

/// Copies a fold's training samples times `scale`, and writes `gap_value` to the other cells.
struct CopyTrainingSamples {
  Cells<Complex> target;
  Cells<const Complex> samples;
  FoldView fold;
  double scale = 1;
  float gap_value = 0;

  TESSAR_INLINE void apply(Index row, Index column) const {
    target(row, column) = fold.is_training(row, column)
                              ? scale_precisely(samples(row, column), scale)
                              : Complex{gap_value, 0};
  }
};

/// Copies the cells of `source` at the flat `indices`. It runs on one row.
struct GatherSamples {
  Complex* target = nullptr;
  const Complex* source = nullptr;
  const Index* indices = nullptr;

  TESSAR_INLINE void apply(Index /*row*/, Index column) const {
    target[column] = source[indices[column]];
  }
};

/// Sums over held-out samples y and their predictions p, for fitting y = gain * p.
struct PredictionFit {
  double product = 0;            ///< The sum of Re(conj(p) y).
  double prediction_energy = 0;  ///< The sum of |p|^2.
  double target_energy = 0;      ///< The sum of |y|^2.

  TESSAR_INLINE PredictionFit operator+(const PredictionFit& other) const {
    return {product + other.product, prediction_energy + other.prediction_energy,
            target_energy + other.target_energy};
  }

  /// Returns the sums for one sample that counts `weight` times.
  TESSAR_INLINE static PredictionFit from_sample(Complex prediction, Complex target,
                                                 double weight = 1) {
    return {weight * compute_dot_product(prediction, target),
            weight * compute_dot_product(prediction, prediction),
            weight * compute_dot_product(target, target)};
  }

  /// Returns the energy of y - gain * p.
  [[nodiscard]] double compute_error(double gain) const {
    return std::fmax(0.0, target_energy - 2 * gain * product + gain * gain * prediction_energy);
  }

  /// Returns the least-squares gain, or 0 if that is not positive.
  [[nodiscard]] double compute_gain() const {
    return product > 0 ? product / prediction_energy : 0;
  }

  /// Returns the error energy at the best gain between 0 and 1.
  [[nodiscard]] double compute_min_error() const {
    return compute_error(std::fmin(compute_gain(), 1.0));
  }
};

/// A fit to independent samples, with the second moments that give the gain's standard error.
struct IndependentFit {
  PredictionFit sums;
  double count = 0;
  double product_squares = 0;
  double cross_terms = 0;
  double power_squares = 0;

  TESSAR_INLINE IndependentFit operator+(const IndependentFit& other) const {
    return {sums + other.sums, count + other.count, product_squares + other.product_squares,
            cross_terms + other.cross_terms, power_squares + other.power_squares};
  }
};

/// The held-out samples of one fold that are scored.
struct ValidationList {
  const Index* indices = nullptr;
  const GapKind* kinds = nullptr;
  Index count = 0;
};

/// Fits the predictions of the folds' held-out samples, separately for each of `kinds`. A row of
/// the launch is one chunk of one fold for one kind; the chunk varies fastest, then the fold.
struct FitPredictions {
  using Result = IndependentFit;
  Cells<const Complex> predictions;  ///< One row per fold.
  const Complex* samples = nullptr;
  double scale = 1;  ///< The factor from the units of `samples` to those of `predictions`.
  int fold_count = 0;
  int chunk_count = 0;  ///< Per fold.
  Index chunk_size = 0;
  std::array<ValidationList, max_fold_count> folds{};
  PerGapKind<GapKind> kinds{};

  TESSAR_INLINE void accumulate(Result& fit, Index row, Index column) const {
    const auto chunk = static_cast<int>(row);
    const int fold = chunk / chunk_count % fold_count;
    const ValidationList& list = folds[fold];
    const Index i = chunk % chunk_count * chunk_size + column;
    if (i >= list.count || list.kinds[i] != kinds[chunk / chunk_count / fold_count]) return;
    const PredictionFit terms = PredictionFit::from_sample(
        predictions(fold, i), scale_precisely(samples[list.indices[i]], scale));
    fit = fit + IndependentFit{terms, 1, terms.product * terms.product,
                               terms.product * terms.prediction_energy,
                               terms.prediction_energy * terms.prediction_energy};
  }
};

/// Fits predicted signals to their targets. Each row counts as often as its entry in `weights`.
struct FitSignals {
  using Result = PredictionFit;
  Cells<const Complex> predictions;
  Cells<const Complex> targets;
  const double* weights = nullptr;

  TESSAR_INLINE void accumulate(Result& fit, Index row, Index column) const {
    fit = fit +
          PredictionFit::from_sample(predictions(row, column), targets(row, column), weights[row]);
  }
};

/// Sums the variance of the gain of a `FitSignals`. Consecutive rows that are draws of one signal
/// count as one observation.
struct SumGainVariance {
  using Result = double;
  FitSignals signals;
  const int* drawn_rows = nullptr;  ///< The index of the signal that each row is a draw of.
  Index row_count = 0;
  double gain = 0;
  double inverse_energy = 0;  ///< The reciprocal of the fit's `prediction_energy`.

  TESSAR_INLINE void accumulate(Result& variance, Index row, Index column) const {
    if (row > 0 && drawn_rows[row - 1] == drawn_rows[row]) return;
    PredictionFit fit;
    for (Index i = row; i < row_count && drawn_rows[i] == drawn_rows[row]; ++i) {
      signals.accumulate(fit, i, column);
    }
    const double term = (fit.product - gain * fit.prediction_energy) * inverse_energy;
    variance += term * term;
  }
};

/// Converts an estimate of all samples to the echo's units, and restores the measured samples.
struct CompleteSamples {
  Cells<Complex> estimate;
  Cells<const Complex> samples;
  MaskView measured;
  double scale = 1;
  /// The kind of gap of each missing row, else `none`. If null, the predictions have a gain of 1.
  const GapKind* row_kinds = nullptr;
  const GapKind* column_kinds = nullptr;
  GapKind scattered_kind = GapKind::none;
  PerGapKind<float> gains{};

  TESSAR_INLINE void apply(Index row, Index column) const {
    Complex& cell = estimate(row, column);
    cell = measured.is_set(row, column) ? samples(row, column)
                                        : scale_precisely(cell, scale) * find_gain(row, column);
  }

  /// Returns a missing sample's gain: the lower one if both its row and its column are missing.
  [[nodiscard]] TESSAR_INLINE float find_gain(Index row, Index column) const {
    if (row_kinds == nullptr) return 1;
    const GapKind row_kind = row_kinds[row];
    const GapKind column_kind = column_kinds[column];
    if (row_kind == GapKind::none && column_kind == GapKind::none) return get_gain(scattered_kind);
    return std::fmin(get_gain(row_kind), get_gain(column_kind));
  }

  [[nodiscard]] TESSAR_INLINE float get_gain(GapKind kind) const {
    return kind == GapKind::none ? 1 : gains[static_cast<std::size_t>(kind)];
  }
};

}  // namespace tessar::radar
