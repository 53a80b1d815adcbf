// OMP with a caller's dense dictionary on the CPU.
#include <algorithm>
#include <atomic>

#include "compute/dense_problem.hpp"
#include "core/error.hpp"
#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/sar/dense_lanes.hpp"
#include "cpu/sar/linear_algebra.hpp"
#include "cpu/sar/omp_pass.hpp"
#include "cpu/simd/flush_to_zero.hpp"
#include "kernels/omp/dense_omp.hpp"

namespace tessar::cpu {
namespace {

/// The side of the square of a matrix product that one task computes. It is fixed, so that rounding
/// does not depend on the thread count.
constexpr Index tile = 256;

/// A matrix's columns, normalized into padded rows. Throws if one is not finite.
template <class Cell>
struct UnitRows {
  UnitRows(const dense::Columns& source, int length, std::string_view name, Progress& progress)
      : rows({source.count, dense::compute_pitch(length)}), norms(source.count), samples(length) {
    for_each_range(source.count, length, [&](Index first, Index end) {
      SerialTeam team(progress);
      for (Index i = first; i < end; ++i) {
        dense::normalize_column<Cell>(team, source, i, length, get_view());
      }
      progress.report_progress(0);
    });
    require_finite(norms, name);
  }

  dense::UnitColumns get_view() { return {rows.data(), norms.data()}; }

  Matrix<Cell> rows;
  std::vector<double> norms;
  int samples;
};

/// Fills the tile at (`top`, `left`) of a Hermitian `matrix` from the tile across the diagonal.
template <class Cell>
void fill_mirrored_tile(Cell* matrix, Index pitch, Index top, Index left, Shape shape) {
  for (Index row = top; row < top + shape.rows; ++row) {
    for (Index column = left; column < left + shape.columns; ++column) {
      matrix[row * pitch + column] =
          dense::add_conjugate_product(Cell{}, matrix[column * pitch + row], Cell{1});
    }
  }
}

/// Writes each vector's correlations with all atoms to a row of `result`. If `vectors` is `atoms`,
/// only half are computed.
template <class Cell>
void correlate_all(dense::NumberType number, const UnitRows<Cell>& vectors,
                   const UnitRows<Cell>& atoms, Cell* result, Index pitch, Progress& progress) {
  const bool symmetric = &vectors == &atoms;
  const Shape all{vectors.rows.get_row_count(), atoms.rows.get_row_count()};
  const Index tile_columns = ceil_div(all.columns, tile);
  for_each_index(ceil_div(all.rows, tile) * tile_columns, tile * atoms.samples, [&](Index index) {
    const Index top = index / tile_columns * tile;
    const Index left = index % tile_columns * tile;
    if (symmetric && left > top) return;
    const Shape shape{std::min(tile, all.rows - top), std::min(tile, all.columns - left)};
    correlate_rows({number, vectors.rows.get_row(top).data(), atoms.rows.get_row(left).data(),
                    result + top * pitch + left, static_cast<int>(shape.rows),
                    static_cast<int>(shape.columns), atoms.samples,
                    static_cast<int>(atoms.rows.get_column_count()), static_cast<int>(pitch)});
    if (symmetric && left < top) fill_mirrored_tile(result, pitch, left, top, shape.swap_axes());
    progress.report_progress(0);
  });
}

/// Runs OMP on each signal of the prepared `job`, on as many threads as `memory` allows.
void solve_all_signals(const DenseProblem& problem, const dense::Job& job,
                       const MemoryLimit& memory, Progress& progress) {
  const std::size_t bytes = compute_workspace_bytes(problem.number, job.sizes);
  const Index signals = problem.signals.count;
  const auto workers = static_cast<Index>(
      std::clamp(memory.get_free_bytes() / static_cast<double>(bytes), 1.0,
                 static_cast<double>(std::min<Index>(get_thread_count(), signals))));
  const Index work = Index{job.sizes.atoms} * job.sizes.max_atoms;
  const Index batch_size =
      std::clamp<Index>(std::min((1 << 16) / work, signals / workers / 4), 1, 256);

  std::atomic<Index> next = 0;
  for_each_index(workers, work * signals, [&](Index /*worker*/) {
    [[maybe_unused]] const FlushToZero flush;
    try {
      const AlignedBuffer workspace(bytes);
      for (Index first = next.fetch_add(batch_size); first < signals;
           first = next.fetch_add(batch_size)) {
        const Index end = std::min(first + batch_size, signals);
        for (Index signal = first; signal < end; ++signal) {
          solve_dense_signal(problem.number, job, signal, workspace.get_pointer<std::byte>(),
                             signals == 1, progress);
        }
        progress.report_progress(static_cast<double>(end - first) / static_cast<double>(signals));
      }
    } catch (...) {
      next = signals;  // The other workers stop too.
      throw;
    }
  });
}

/// Implements `solve_dense_omp` for elements of type `Cell`.
template <class Cell>
std::vector<OmpOutcome> solve_with_cell_type(const DenseProblem& problem, const MemoryLimit& memory,
                                             Progress& progress) {
  const Index size = problem.dictionary.count;
  const double copies = problem.count_padded_bytes(size + problem.signals.count, problem.samples);
  const double gram_bytes = problem.count_padded_bytes(size, size);
  const bool with_gram =
      problem.should_precompute_gram() && gram_bytes < (memory.get_free_bytes() - copies) / 2;
  dense::Job job = problem.make_job(with_gram);
  const double shared = copies + (with_gram ? gram_bytes : 0);
  memory.require_bytes(
      shared + static_cast<double>(compute_workspace_bytes(problem.number, job.sizes)),
      fmt::format("OMP with up to {} atoms", job.sizes.max_atoms));

  UnitRows<Cell> atoms(problem.dictionary, job.sizes.samples, "dictionary", progress);
  UnitRows<Cell> signals(problem.signals, job.sizes.samples, "signals", progress);
  Matrix<Cell> gram;
  if (with_gram) {
    gram = Matrix<Cell>({size, dense::compute_pitch(size)});
    correlate_all(problem.number, atoms, atoms, gram.data(), gram.get_column_count(), progress);
    job.gram = gram.data();
  }
  correlate_all(problem.number, signals, atoms, static_cast<Cell*>(problem.solution), size,
                progress);

  std::vector<OmpOutcome> outcomes(problem.signals.count);
  job.atoms = atoms.get_view();
  job.signals = signals.get_view();
  job.solution = problem.solution;
  job.outcomes = outcomes.data();
  solve_all_signals(problem, job, memory.subtract_bytes(shared), progress);
  return outcomes;
}

}  // namespace

std::vector<OmpOutcome> solve_dense_omp(const DenseProblem& problem, const MemoryLimit& memory,
                                        Progress& progress) {
  problem.validate_arguments();
  if (problem.on_device) throw UsageError("the CPU cannot solve arrays that are in GPU memory");
  if (problem.signals.count == 0) return {};
  return dense::dispatch_number(problem.number, [&](auto zero) {
    return solve_with_cell_type<decltype(zero)>(problem, memory, progress);
  });
}

double estimate_dense_seconds(const DenseProblem& problem) {
  // A Zen 5 core reads Gram columns at this rate. A tolerance is assumed to stop at 16 atoms.
  constexpr double bytes_per_second = 150e9;
  const double atoms =
      problem.tolerance ? std::min(problem.get_max_atoms(), 16) : problem.get_max_atoms();
  const double columns = atoms * atoms / 2 + static_cast<double>(problem.samples) / 2;
  return columns * problem.count_padded_bytes(problem.signals.count, problem.dictionary.count) /
         bytes_per_second / get_thread_count();
}

}  // namespace tessar::cpu
