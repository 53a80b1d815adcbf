// The joint solver for an echo with measurement matrices.
#pragma once

#include <memory>

#include "compute/joint_solver.hpp"
#include "sar/joint/sample_basis.hpp"

namespace tessar::sar {

/// Returns a solver on the device of the folds of `problem`, which must outlive it.
std::unique_ptr<JointSolver> make_joint_solver(const JointProblem& problem);

/// Returns a solver for the orthonormalized `echo`, whose basis is `basis`. The folds' known and
/// validation samples are coefficients, whereas the estimate consists of samples. All arguments
/// must outlive the solver, and `problem` must not use `refocus`.
std::unique_ptr<JointSolver> make_basis_solver(const DeviceEcho& echo, const SampleBasis& basis,
                                               const JointProblem& problem);

}  // namespace tessar::sar
