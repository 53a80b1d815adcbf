#include "cpu/sar/omp_pass.hpp"

#include <algorithm>
#include <atomic>

#include "core/matrix_ops.hpp"
#include "core/stopwatch.hpp"
#include "cpu/sar/linear_algebra.hpp"
#include "cpu/sar/omp_batch.hpp"
#include "cpu/simd/flush_to_zero.hpp"

namespace tessar::cpu {
namespace {

/// Returns `gram` flattened and padded, with its real parts in row 0 and imaginary parts in row 1.
Matrix<float> split_parts(const ComplexMatrix& gram) {
  Matrix<float> parts({2, (gram.get_shape().count_cells() / gram_overrun + 2) * gram_overrun});
  const Index width = gram.get_column_count();
  for_each_row(gram.get_shape(), [&](Index row) {
    for (Index cell = row * width; cell < (row + 1) * width; ++cell) {
      parts(0, cell) = gram.data()[cell].real();
      parts(1, cell) = gram.data()[cell].imag();
    }
  });
  return parts;
}

/// Solves the signals listed in `nonzero`, in groups of one signal per vector lane.
void solve_groups(const OmpBatch& batch, std::span<const int> nonzero, const MemoryLimit& memory,
                  Progress& progress, double progress_fraction) {
  const Index size = get_group_size();
  const Index groups = ceil_div(std::ssize(nonzero), size);
  const double bytes = estimate_solver_bytes(batch);
  memory.require_bytes(bytes, fmt::format("OMP with {} atoms", batch.limits.atoms));
  const auto workers =
      static_cast<Index>(std::min({static_cast<double>(get_thread_count()),
                                   static_cast<double>(groups), memory.get_free_bytes() / bytes}));

  std::atomic<Index> next = 0;
  const Index work_per_worker = Index{batch.dictionary.size} * batch.limits.atoms * groups;
  for_each_index(workers, work_per_worker, [&](Index /*worker*/) {
    [[maybe_unused]] const FlushToZero flush;
    std::unique_ptr<GroupSolver> solver;
    try {
      for (Index group = next++; group < groups; group = next++) {
        if (!solver) solver = make_group_solver(batch);
        solver->solve_group(
            nonzero.subspan(group * size, std::min(size, std::ssize(nonzero) - group * size)));
        progress.report_progress(progress_fraction / static_cast<double>(groups));
      }
    } catch (...) {
      next = groups;  // The other workers stop too.
      throw;
    }
  });
}

/// Runs one OMP pass on the rows of `signals`, and returns the amplitudes, one column per signal.
/// Writes `outcomes`, and advances `progress` by `progress_fraction`.
ComplexMatrix run_pass(const ComplexMatrix& signals, const OmpPass& pass,
                       std::span<OmpOutcome> outcomes, const MemoryLimit& memory,
                       Progress& progress, double progress_fraction) {
  const Dictionary& dictionary = *pass.dictionary;
  ComplexMatrix solution({dictionary.size, signals.get_row_count()});
  const std::vector<int> nonzero = list_nonzero_signals(signals, pass.limits.threshold > 0);
  OmpLimits limits = pass.limits;
  limits.atoms = dictionary.clamp_atom_limit(limits.atoms);
  if (nonzero.empty() || limits.atoms == 0) return solution;

  const bool dense = !dictionary.is_circulant();
  const Matrix<float> gram = dictionary.gram.empty()
                                 ? split_parts(correlate_rows(dictionary.atoms, dictionary.atoms))
                                 : split_parts(dictionary.gram);
  const ComplexMatrix correlations =
      dense ? correlate_rows(signals, dictionary.atoms) : ComplexMatrix{};
  std::vector<float> tie_weights(dictionary.size + gram_overrun);
  for (int atom = 0; atom < dictionary.size; ++atom) {
    tie_weights[atom] = limits.compute_tie_weight(atom, 1 / static_cast<float>(dictionary.size));
  }
  solve_groups({.dictionary = dictionary.get_view(),
                .gram_re = gram.get_row(0).data(),
                .gram_im = gram.get_row(1).data(),
                .tie_weights = tie_weights.data(),
                .rows = dense ? &correlations : &signals,
                .limits = limits,
                .layout = pass.make_layout(signals.get_row_count()),
                .solution = solution.data(),
                .outcomes = outcomes.data()},
               nonzero, memory, progress, progress_fraction);
  return solution;
}

}  // namespace

std::vector<int> list_nonzero_signals(const ComplexMatrix& signals, bool strongest_first) {
  std::vector<double> strengths(signals.get_row_count());
  for_each_row(signals.get_shape(), [&](Index row) {
    const auto cells = signals.get_row(row);
    strengths[row] = strongest_first ? compute_energy(cells) : (is_zero(cells) ? 0 : 1);
  });
  std::vector<int> nonzero;
  for (int row = 0; row < signals.get_row_count(); ++row) {
    if (strengths[row] > 0) nonzero.push_back(row);
  }
  std::ranges::stable_sort(nonzero, std::greater{}, [&](int row) { return strengths[row]; });
  return nonzero;
}

double estimate_thread_bytes(const OmpPass& pass) {
  const Dictionary& dictionary = *pass.dictionary;
  const double gram =
      dictionary.is_circulant() ? 0 : 1.0 * sizeof(Sample) * dictionary.size * dictionary.size;
  return gram + estimate_solver_bytes({.dictionary = dictionary.get_view(),
                                       .limits = {dictionary.clamp_atom_limit(pass.limits.atoms)}});
}

OmpResult run_omp_passes(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                         const MemoryLimit& memory, Progress& progress) {
  const Stopwatch watch;
  OmpResult result;
  for (const OmpPass& pass : passes) {
    const ComplexMatrix& input = result.outcomes.empty() ? signals : result.solution;
    result.solution = run_pass(input, pass, result.outcomes.emplace_back(input.get_row_count()),
                               memory, progress, 1.0 / static_cast<double>(passes.size()));
  }
  result.device_seconds = watch.get_seconds();
  return result;
}

}  // namespace tessar::cpu
