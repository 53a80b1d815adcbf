// The operations before and after an OMP pass: its Gram table, its statistics and its predictions.
#pragma once

#include <algorithm>
#include <array>

#include "kernels/omp/omp_rules.hpp"
#include "kernels/radar/views.hpp"

namespace tessar::radar {

/// Writes each row's mask divided by its sample count. The unscaled inverse DFT of that row is the
/// first Gram column of the mask's Fourier dictionary.
struct WeighMasks {
  Cells<Complex> target;
  MaskView masks;
  const int* sample_counts = nullptr;

  TESSAR_INLINE void apply(Index row, Index column) const {
    target(row, column) = {
        masks.is_set(row, column) ? 1 / static_cast<float>(sample_counts[row]) : 0, 0};
  }
};

/// Stores each first Gram column twice in a row of `gram`; see `DictionaryView`.
struct RepeatGramColumns {
  Cells<Complex> gram;
  Cells<const Complex> first_columns;

  TESSAR_INLINE void apply(Index row, Index lag) const {
    const Complex value = lag == 0 ? Complex{1, 0} : first_columns(row, lag);
    gram(row, lag) = value;
    gram(row, lag + first_columns.columns) = value;
  }
};

/// The statistics of the outcomes of one OMP pass.
struct OmpSummary {
  Index atom_count = 0;
  int max_atom_count = 0;
  std::array<int, static_cast<std::size_t>(StopReason::dependent) + 1> stop_counts{};

  TESSAR_INLINE OmpSummary operator+(const OmpSummary& other) const {
    OmpSummary sum{atom_count + other.atom_count, std::max(max_atom_count, other.max_atom_count)};
    for (std::size_t i = 0; i < stop_counts.size(); ++i) {
      sum.stop_counts[i] = stop_counts[i] + other.stop_counts[i];
    }
    return sum;
  }

  /// Returns the number of signals that stopped for `reason`.
  [[nodiscard]] int count_stops(StopReason reason) const {
    return stop_counts[static_cast<std::size_t>(reason)];
  }

  [[nodiscard]] int count_signals() const {
    int count = 0;
    for (const int stop_count : stop_counts) count += stop_count;
    return count;
  }
};

/// Computes the `OmpSummary` of one row of outcomes.
struct SummarizeOutcomes {
  using Result = OmpSummary;
  const OmpOutcome* outcomes = nullptr;

  TESSAR_INLINE void accumulate(Result& summary, Index /*row*/, Index column) const {
    const OmpOutcome outcome = outcomes[column];
    OmpSummary term{outcome.atoms, outcome.atoms};
    for (std::size_t i = 0; i < term.stop_counts.size(); ++i) {
      term.stop_counts[i] = i == static_cast<std::size_t>(outcome.stop) ? 1 : 0;
    }
    summary = summary + term;
  }
};

/// Identifies the signals that are exact sums of their atoms. Without `outcomes` there are none.
struct ExactSignals {
  const OmpOutcome* outcomes = nullptr;

  [[nodiscard]] TESSAR_INLINE bool contains(Index row) const {
    return outcomes != nullptr && outcomes[row].stop == StopReason::exact_fit;
  }
};

/// Multiplies the scenes of the signals that are not exact by `gain`.
struct ScaleInexactScenes {
  Cells<Complex> scenes;
  ExactSignals exact;
  float gain = 1;

  TESSAR_INLINE void apply(Index row, Index column) const {
    if (!exact.contains(row)) scenes(row, column) = scenes(row, column) * gain;
  }
};

/// Replaces `predictions` by their excess over `signals` in the samples that must keep their
/// values, and by zero in the others.
struct ComputeMisfit {
  Cells<Complex> predictions;
  Cells<const Complex> signals;
  ExactSignals exact;
  MaskView exact_mask;    ///< The samples that an exact signal keeps.
  MaskView inexact_mask;  ///< The samples that any other signal keeps.

  TESSAR_INLINE void apply(Index row, Index column) const {
    const bool is_kept =
        exact.contains(row) ? exact_mask.is_set(row, column) : inexact_mask.is_set(row, column);
    Complex& cell = predictions(row, column);
    cell = is_kept ? cell - signals(row, column) : Complex{};
  }
};

}  // namespace tessar::radar
