// The radar operations of a device: OMP and sorting on host matrices.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compute/dictionary.hpp"
#include "core/matrix_ops.hpp"
#include "core/progress.hpp"

namespace tessar {

/// The maximum number of atoms in one OMP problem. Its Cholesky factor then takes 64 MiB.
inline constexpr int atom_count_limit = 4096;

/// The parameters for running OMP on each row of a matrix.
/// The result has a row per atom and a column per signal.
struct OmpPass {
  const Dictionary* dictionary = nullptr;
  OmpLimits limits;
  bool shift_atoms = false;    ///< Applies fftshift to the order of the result's rows.
  bool shift_signals = false;  ///< Applies fftshift to the order of the result's columns.

  /// Returns the dimensions and the order of this pass's result for `signals` signals.
  [[nodiscard]] SolutionLayout make_layout(Index signals) const {
    return {dictionary->size, static_cast<int>(signals), shift_atoms, shift_signals};
  }
};

/// The solution of the last OMP pass, and the outcomes of all passes.
struct OmpResult {
  ComplexMatrix solution;
  std::vector<std::vector<OmpOutcome>> outcomes;  ///< Indexed by pass, then by signal.
  double device_seconds = 0;                      ///< Excludes transfers to and from the device.
};

/// Throws an Error unless `passes` fit each other and a matrix of `shape`, and a UsageError if a
/// pass's atom limit is not from 1 to `atom_count_limit`.
void check_omp_passes(Shape shape, std::span<const OmpPass> passes);

struct DenseProblem;
class SarAccelerator;

/// The radar algorithms on one device. Each function throws a DeviceError if a GPU fails.
class SarKernels {
 public:
  virtual ~SarKernels() = default;

  /// Runs the passes in order, each on the result of the previous one, without leaving the device.
  /// Throws what `check_omp_passes` throws.
  OmpResult solve_omp(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                      Progress& progress);

  /// Writes `problem.solution`, and returns the outcome of each signal. Arrays on a GPU must be
  /// ready on the legacy default stream. The solution is complete on return.
  virtual std::vector<OmpOutcome> solve_dense_omp(const DenseProblem& problem,
                                                  Progress& progress) = 0;

  /// Returns a GPU's operations on matrices that stay in its memory, or null for the CPU.
  virtual SarAccelerator* get_accelerator() { return nullptr; }

  /// Returns the indices of `values` from the largest to the smallest. The sort is stable.
  virtual std::vector<int> argsort_descending(std::span<const float> values) = 0;

 private:
  /// Implements `solve_omp`, which has validated the arguments.
  virtual OmpResult run_omp_passes(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                                   Progress& progress) = 0;
};

}  // namespace tessar
