// OMP with a dense dictionary of real or complex numbers in either precision, for a CPU thread and
// for a GPU block alike. A `Team` implements the loops, and all its threads make the same calls:
//
//   for_each(count, body)         calls body(i) for each i, each on one thread
//   sync_threads()                makes each thread's writes visible to the others
//   reduce_sum(x), reduce_max(x)  reduce over the threads; they and find_strongest also synchronize
//   find_strongest(cells, count)  returns the index of the first cell of the greatest power
//   compute_inner_products(rows, pitch, count, vector, length, visit)
//                                 calls visit(i, conj(row_i) . vector) for each i, on one thread
//   add_rows(row, weights, count, length, sums)
//                                 adds weights[i] times row(i) to sums
//
// The last three may access a row's padding.
#pragma once

#include <cmath>
#include <cstdint>

#include "kernels/omp/dense_job.hpp"

namespace tessar::dense {

/// A correlation below this fraction of the signal's norm is rounding error in precision `Real`.
template <class Real>
inline constexpr Real rounding_correlation = sizeof(Real) == 4 ? exact_fit_ratio : 1e-13;
/// An atom within this squared distance of the span of the selected atoms is linearly dependent.
template <class Real>
inline constexpr Real min_squared_distance_for = sizeof(Real) == 4 ? min_squared_distance : 1e-13;

/// Scales one column of `source` to unit length, and stores it with its norm in `units`.
template <class Cell, class Team>
TESSAR_DEVICE void normalize_column(Team& team, const Columns& source, std::int64_t column,
                                    int samples, const UnitColumns& units) {
  // Components are read separately, since a caller's complex numbers may be less aligned than ours.
  using Real = RealType<Cell>;
  constexpr int parts = component_count<Cell>;
  const Real* from = static_cast<const Real*>(source.cells) + column * source.column_stride * parts;
  Real* row = static_cast<Real*>(units.rows) + column * compute_pitch(samples) * parts;
  const int length = samples * parts;

  Real local_max = 0;
  team.for_each(static_cast<int>(compute_pitch(samples)) * parts, [&](int i) {
    row[i] = i < length ? from[i / parts * source.sample_stride * parts + i % parts] : 0;
    if (std::abs(row[i]) > local_max) local_max = std::abs(row[i]);
  });
  // Squares are taken at a scale near 1. The limits keep that scale itself a normal number.
  const double largest = team.reduce_max(local_max);
  const double scale = 1 / fmin(fmax(largest, 1e-300), 1e300);
  double local_energy = 0;
  team.for_each(length, [&](int i) { local_energy += compute_power(row[i] * scale); });
  const double norm = sqrt(team.reduce_sum(local_energy));
  const double gain = norm > 0 ? 1 / norm : 0;
  team.for_each(length, [&](int i) { row[i] = static_cast<Real>(row[i] * scale * gain); });
  team.for_each(1, [&](int /*only*/) { units.norms[column] = norm / scale; });
}

/// An OMP solver for a dense dictionary of `Cell` elements. `Team` implements its parallel loops.
template <class Cell, class Team>
class Omp {
  using Real = RealType<Cell>;

 public:
  /// Creates a solver whose workspace is `memory`, of `compute_workspace_bytes` bytes.
  TESSAR_DEVICE Omp(Team& team, const Job& job, std::byte* memory)
      : team_(team),
        job_(job),
        workspace_(memory, job.sizes),
        pitch_(static_cast<int>(compute_pitch(job.sizes.atoms))),
        factor_pitch_(static_cast<int>(compute_pitch(job.sizes.max_atoms))) {}

  TESSAR_DEVICE void solve_signal(std::int64_t signal) {
    const int size = job_.sizes.atoms;
    Cell* solution = static_cast<Cell*>(job_.solution) + signal * size;
    team_.for_each(pitch_,
                   [&](int i) { workspace_.correlations[i] = i < size ? solution[i] : Cell{}; });
    team_.for_each(size, [&](int i) { solution[i] = {}; });
    team_.for_each(factor_pitch_, [&](int i) { workspace_.overlaps[i] = {}; });
    team_.sync_threads();

    const double norm = job_.signals.norms[signal];
    const OmpOutcome outcome = norm > 0 ? run_pursuit(job_.tolerance / norm / norm) : OmpOutcome{};
    team_.for_each(outcome.atoms, [&](int i) {
      const int atom = workspace_.atoms[i];
      solution[atom] = workspace_.amplitudes[i] * static_cast<Real>(norm / job_.atoms.norms[atom]);
    });
    team_.for_each(1, [&](int /*only*/) { job_.outcomes[signal] = outcome; });
    team_.sync_threads();
  }

 private:
  /// Selects atoms until a limit is met. As in scikit-learn, the tolerance is first tested after
  /// one atom.
  TESSAR_DEVICE OmpOutcome run_pursuit(double tolerance) {
    double residual = 1;
    for (int chosen = 0;; ++chosen) {
      const int atom = team_.find_strongest(workspace_.correlations, job_.sizes.atoms);
      const Cell correlation = workspace_.correlations[atom];
      const bool is_significant =
          compute_power(correlation) > compute_power(Real{rounding_correlation<Real>});
      if (!is_significant) return {chosen, StopReason::exact_fit};
      const Cell* column = load_gram_column(atom, chosen);
      const Real squared_length = project_atom(atom, column, chosen);
      const bool is_independent = squared_length > min_squared_distance_for<Real>;
      if (!is_independent) return {chosen, StopReason::dependent};

      const Real inverse = 1 / squared_length;
      append_atom(atom, column, chosen, inverse, correlation * inverse);
      residual -= compute_power(correlation) * inverse;
      if (job_.tolerance >= 0 && residual <= tolerance) return {chosen + 1, StopReason::threshold};
      if (chosen + 1 == job_.sizes.max_atoms) return {chosen + 1, StopReason::atom_limit};
      team_.add_rows([&](int i) { return workspace_.columns[i]; }, workspace_.weights, chosen + 1,
                     job_.sizes.atoms, workspace_.correlations);
      team_.sync_threads();
    }
  }

  /// Returns the Gram column of `atom`, cached in slot `chosen` if the workspace has that slot.
  TESSAR_DEVICE const Cell* load_gram_column(int atom, int chosen) {
    const std::int64_t offset = std::int64_t{atom} * pitch_;
    const auto* gram = static_cast<const Cell*>(job_.gram);
    if (chosen >= job_.sizes.cached_column_count) return gram + offset;
    Cell* cached_columns = workspace_.cached_columns + std::int64_t{chosen} * pitch_;
    if (gram != nullptr) {
      team_.for_each(pitch_, [&](int i) { cached_columns[i] = gram[offset + i]; });
    } else {
      const auto* atoms = static_cast<const Cell*>(job_.atoms.rows);
      const int size = job_.sizes.atoms;
      const std::int64_t pitch = compute_pitch(job_.sizes.samples);
      team_.compute_inner_products(atoms, pitch, size, atoms + atom * pitch, job_.sizes.samples,
                                   [&](int i, Cell product) { cached_columns[i] = product; });
      team_.for_each(pitch_ - size, [&](int i) { cached_columns[size + i] = {}; });
    }
    team_.sync_threads();
    return cached_columns;
  }

  /// Returns the squared distance of `atom`, with Gram column `column`, from the span of the
  /// `chosen` earlier atoms. Writes to `weights` the coefficients that combine the factor's rows
  /// into the next.
  TESSAR_DEVICE Real project_atom(int atom, const Cell* column, int chosen) {
    Real change = 0;
    team_.for_each(chosen, [&](int i) {
      workspace_.overlaps[i] = column[workspace_.atoms[i]];
      if (workspace_.atoms[i] == atom) change = -1;  // Rejects a repeated atom.
    });
    team_.for_each(factor_pitch_,
                   [&](int i) { get_factor_row(chosen)[i] = i == chosen ? Cell{1} : Cell{}; });
    team_.sync_threads();
    team_.compute_inner_products(workspace_.factor, factor_pitch_, chosen, workspace_.overlaps,
                                 chosen, [&](int i, Cell product) {
                                   workspace_.weights[i] = project_out(
                                       product, workspace_.inverse_squared_lengths[i], change);
                                 });
    return 1 + team_.reduce_sum(change);
  }

  /// Adds `atom` to the solution: completes factor row `chosen`, and adds `step` times it to the
  /// amplitudes. Writes the negated amplitude changes to `weights`, to update the correlations.
  TESSAR_DEVICE void append_atom(int atom, const Cell* column, int chosen, Real inverse,
                                 Cell step) {
    team_.add_rows([&](int i) { return get_factor_row(i); }, workspace_.weights, chosen, chosen,
                   get_factor_row(chosen));
    team_.sync_threads();
    team_.for_each(chosen + 1, [&](int i) {
      if (i == chosen) {
        workspace_.atoms[i] = atom;
        workspace_.columns[i] = column;
        workspace_.inverse_squared_lengths[i] = inverse;
        workspace_.amplitudes[i] = {};
      }
      const Cell change = get_factor_row(chosen)[i] * step;
      workspace_.amplitudes[i] = workspace_.amplitudes[i] + change;
      workspace_.weights[i] = Cell{} - change;
    });
    team_.sync_threads();
  }

  [[nodiscard]] TESSAR_DEVICE Cell* get_factor_row(int index) const {
    return workspace_.factor + std::int64_t{index} * factor_pitch_;
  }

  Team& team_;
  const Job& job_;
  Workspace<Cell> workspace_;
  int pitch_;
  int factor_pitch_;
};

}  // namespace tessar::dense
