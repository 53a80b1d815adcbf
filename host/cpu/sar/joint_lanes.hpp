// The joint solver on the CPU's vectors and threads.
#pragma once

#include <memory>

#include "compute/joint_solver.hpp"

namespace tessar::cpu {

/// Returns a solver for the active instruction set. Its results do not depend on the thread count.
std::unique_ptr<JointSolver> make_joint_solver(const JointProblem& problem);

/// Returns the solver's peak memory for `samples` on `grid`, with any number of threads.
double estimate_joint_bytes(Shape samples, const JointGrid& grid);

/// Returns the smallest length, no less than `min_length`, that has a fast transform and is a
/// multiple of `multiple`. The prime factors of `multiple` must be among 2, 3 and 5.
Index find_fast_length(Index min_length, Index multiple = 1);

}  // namespace tessar::cpu
