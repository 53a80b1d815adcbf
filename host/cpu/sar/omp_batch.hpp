// The interface between an OMP pass and the CPU's vectorized solver.
#pragma once

#include <memory>
#include <span>

#include "compute/dictionary.hpp"

namespace tessar::cpu {

/// Vector loads may run this many floats past the end of a Gram column.
inline constexpr Index gram_overrun = 64;

/// The inputs and outputs of one OMP pass, in the layout that `GroupSolver` reads.
struct OmpBatch {
  DictionaryView dictionary;
  const float* gram_re = nullptr;  ///< Real parts of the atoms' pairwise inner products.
  const float* gram_im = nullptr;
  const float* tie_weights = nullptr;  ///< One per atom, then `gram_overrun` zeros.
  /// A Fourier dictionary's signals, or the signals' correlations with a dense one.
  const ComplexMatrix* rows = nullptr;
  OmpLimits limits;  ///< `atoms` is at most the highest rank of any problem.
  SolutionLayout layout;
  Sample* solution = nullptr;  ///< Must be zeroed.
  OmpOutcome* outcomes = nullptr;
};

/// Solves as many problems at once as a vector has lanes. Lanes never affect each other, so a
/// problem's result does not depend on its group. Holds one thread's scratch memory.
class GroupSolver {
 public:
  virtual ~GroupSolver() = default;

  /// Runs OMP on the batch rows with indices `signals`, at most one per lane, and stores results.
  virtual void solve_group(std::span<const int> signals) = 0;
};

/// Returns the number of problems that are solved at once: the active instruction set's lane count.
int get_group_size();
/// Returns the scratch memory of one `GroupSolver` for `batch`.
double estimate_solver_bytes(const OmpBatch& batch);
std::unique_ptr<GroupSolver> make_group_solver(const OmpBatch& batch);

}  // namespace tessar::cpu
