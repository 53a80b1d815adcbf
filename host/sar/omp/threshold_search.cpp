// Lowers OMP's threshold in steps, and keeps the one that best predicts held-out samples.
#include "sar/omp/threshold_search.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "core/nested_progress.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/linear_algebra.hpp"
#include "sar/omp/omp_stage.hpp"

namespace tessar::sar {

ThresholdChoice choose_threshold(const EchoAxis& axis, const DeviceSamples& signals,
                                 Purpose purpose, runtime::StageExecutor& executor,
                                 Progress& progress) {
  const std::vector<double> energies = compute_row_energies(signals);
  const auto strongest = std::ranges::max_element(energies);
  const auto sample_count =
      std::ranges::count(axis.measurement.get_signal_mask(strongest - energies.begin()), 1);
  OmpLimits limits{compute_atom_limit(sample_count)};
  if (*strongest == 0) return {limits};
  const SignalValidator validator(axis.measurement, axis.pattern, signals, energies, sample_count,
                                  purpose);
  if (!validator.can_validate()) return {limits};
  Dictionary dictionary = validator.get_training_measurement().make_dictionary(signals.get_gpu());
  if (!dictionary.is_circulant()) {
    dictionary.gram = cpu::correlate_rows(dictionary.atoms, dictionary.atoms);
  }
  const DeviceSamples& training = validator.get_training_signals();
  const auto training_count = static_cast<double>(training.get_row_count());
  const bool fills_gaps = purpose == Purpose::fill_gaps;

  // If no threshold predicts anything, cross-validation would leave a sparse image empty. It then
  // gets this many atoms per signal, about as many as the samples can distinguish.
  const double fallback_atoms = limits.atoms / 6.0;
  CandidateSelector<ThresholdChoice> selector;
  const auto needs_fallback = [&] { return !fills_gaps && selector.get_best_loss() > 0.98; };
  ThresholdChoice fallback;
  ThresholdChoice last;

  // The threshold falls in steps of 2 dB from the largest possible correlation, until more atoms
  // have clearly stopped reducing the loss.
  constexpr int max_step_count = 70;
  constexpr float step_ratio = 0.794F;
  limits.threshold = static_cast<float>(std::sqrt(*strongest));
  for (int step = 0; step < max_step_count; ++step) {
    limits.threshold *= step_ratio;
    // Estimate the CPU time of this step, and of the remaining work as twice the final pass's.
    const runtime::CpuSeconds cpu_seconds{
        cpu::estimate_omp_seconds(dictionary, training_count, last.mean_atoms),
        2 * cpu::estimate_omp_seconds(dictionary, static_cast<double>(signals.get_row_count()),
                                      last.mean_atoms)};
    NestedProgress nested(progress);
    const DeviceOmpResult solved = solve_omp(training, std::array{OmpPass{&dictionary, limits}},
                                             cpu_seconds, executor, nested);
    const ValidationScore score = validator.score_scenes(transpose_matrix(solved.solution));

    const radar::OmpSummary outcomes = summarize_outcomes(solved.outcomes.front());
    last = {limits, static_cast<double>(outcomes.atom_count) / training_count,
            fills_gaps ? score.safe_gains.front() : 1,
            2 * outcomes.count_stops(StopReason::exact_fit) > outcomes.count_signals(),
            fills_gaps ? score.safe_error : score.error};
    progress.report_progress((last.mean_atoms / limits.atoms) / 4);
    selector.add_candidate(last, score.loss, selector.get_best().mean_atoms == 0);
    if (fallback.mean_atoms < fallback_atoms) fallback = last;
    const double min_atoms = std::max(1.25 * selector.get_best().mean_atoms,
                                      needs_fallback() ? fallback_atoms : fallback_atoms / 2);
    if (outcomes.count_stops(StopReason::threshold) == 0) break;
    if (selector.has_stalled() && last.mean_atoms > min_atoms) break;
  }

  ThresholdChoice best = selector.get_best();
  if (last.is_exactly_sparse) {
    best = last;
    best.limits.threshold = 0;
  } else if (needs_fallback()) {
    best = fallback;
    best.is_fallback = true;
  }
  constexpr double max_coherence = 0.75;
  best.is_exactly_sparse = best.is_exactly_sparse && axis.pattern.coherence < max_coherence;
  // Inside a long gap the target may differ from its surroundings, which validation cannot detect.
  constexpr double max_error = 0.25;
  if (fills_gaps && axis.pattern.kind != GapPattern::Kind::random && best.error > max_error) {
    best.gain = 0;
    best.error = 1;
  }
  return best;
}

}  // namespace tessar::sar
