// Projects the estimate onto the measurements before each step of a device's joint solver.
#include "sar/joint/basis_solver.hpp"

#include <algorithm>
#include <list>
#include <utility>

#include "cpu/sar/joint_lanes.hpp"

namespace tessar::sar {
namespace {

/// Runs a device's solver with every sample known. Before each step it sets those samples to the
/// extrapolated estimate plus the smallest correction that restores the measured coefficients.
class BasisSolver final : public JointSolver {
 public:
  BasisSolver(const DeviceEcho& echo, const SampleBasis& basis, const JointProblem& problem)
      : echo_(echo),
        basis_(basis),
        measured_basis_(echo.get_gpu(),
                        gather_flagged_rows(echo.azimuth_matrix, echo.measured.get_rows()),
                        gather_flagged_rows(echo.range_matrix, echo.measured.get_columns())),
        validation_shape_(problem.get_validation_shape()) {
    for (const JointFold& fold : problem.folds) {
      Iteration& iteration = iterations_.emplace_back(&fold, gather_measured_lines(fold.known),
                                                      JointFold{make_zeros()}, make_zeros());
      iteration.solver = make_joint_solver({{&iteration.projection, 1}, problem.grid});
    }
  }

  void run_steps(std::span<const JointStep> steps, Progress& progress) override {
    for (Iteration& iteration : iterations_) {
      for (const JointStep& step : steps) {
        project_estimate(iteration);
        iteration.solver->reload_known_samples();
        iteration.solver->run_steps({&step, 1}, progress);
        iteration.momentum = step.momentum;
      }
    }
  }

  void reload_known_samples() override {
    for (Iteration& iteration : iterations_) {
      iteration.known = gather_measured_lines(iteration.fold->known);
    }
  }

  DeviceSamples get_validation_samples() override {
    SarAccelerator* const gpu = echo_.get_gpu();
    DeviceSamples samples(gpu, validation_shape_);
    map_cells(gpu, validation_shape_, radar::FillCells{samples.get_mutable_view()});
    for (Index row = 0; const Iteration& iteration : iterations_) {
      const DeviceSamples coefficients =
          basis_.compute_coefficients(iteration.solver->get_estimate(echo_.samples.get_shape()));
      const DeviceMatrix<Index>& indices = iteration.fold->validation_indices;
      map_cells(
          gpu, indices.get_shape(),
          radar::GatherSamples{samples.get_mutable_view().data + row++ * validation_shape_.columns,
                               coefficients.get_view().data, indices.get_view().data});
    }
    return samples;
  }

  DeviceSamples get_estimate(Shape corner) override {
    return iterations_.front().solver->get_estimate(corner);
  }

  DeviceSamples get_phase_corrections() override {
    return iterations_.front().solver->get_phase_corrections();
  }

 private:
  /// The state of one fold.
  struct Iteration {
    const JointFold* fold;
    DeviceSamples known;   ///< The fold's known coefficients in `measured_basis_`.
    JointFold projection;  ///< The input of `solver`.
    DeviceSamples previous_estimate;
    float momentum = 0;
    std::unique_ptr<JointSolver> solver;
  };

  [[nodiscard]] DeviceSamples make_zeros() const {
    DeviceSamples zeros(echo_.get_gpu(), echo_.samples.get_shape());
    map_cells(zeros.get_gpu(), zeros.get_shape(), radar::FillCells{zeros.get_mutable_view()});
    return zeros;
  }

  /// Returns `coefficients` without the unmeasured lines of the axes that have a matrix.
  [[nodiscard]] DeviceSamples gather_measured_lines(const DeviceSamples& coefficients) const {
    DeviceSamples lines = echo_.azimuth_matrix.empty()
                              ? clone_matrix(coefficients)
                              : gather_flagged_rows(coefficients, echo_.measured.get_rows());
    if (echo_.range_matrix.empty()) return lines;
    return transpose_matrix(
        gather_flagged_rows(transpose_matrix(lines), echo_.measured.get_columns()));
  }

  /// Sets the known samples of the iteration's solver, in place.
  void project_estimate(Iteration& iteration) const {
    SarAccelerator* const gpu = echo_.get_gpu();
    DeviceSamples& samples = iteration.projection.known;
    DeviceSamples estimate = iteration.solver->get_estimate(samples.get_shape());
    map_cells(
        gpu, samples.get_shape(),
        radar::ExtrapolateEstimate{samples.get_mutable_view(), estimate.get_view(),
                                   iteration.previous_estimate.get_view(), iteration.momentum});
    iteration.previous_estimate = std::move(estimate);
    DeviceSamples misfit = measured_basis_.compute_coefficients(samples.share_with(gpu));
    map_cells(gpu, misfit.get_shape(),
              radar::SubtractFromKnown{misfit.get_mutable_view(), iteration.known.get_view()});
    add_scaled_matrix(samples, measured_basis_.compute_samples(std::move(misfit)));
  }

  const DeviceEcho& echo_;
  const SampleBasis& basis_;
  SampleBasis measured_basis_;  ///< The rows of `basis_` that have measurements.
  Shape validation_shape_;
  std::list<Iteration> iterations_;  ///< A list, since each solver refers to its `projection`.
};

}  // namespace

std::unique_ptr<JointSolver> make_joint_solver(const JointProblem& problem) {
  SarAccelerator* const gpu = problem.folds.front().known.get_gpu();
  return gpu != nullptr ? gpu->make_joint_solver(problem) : cpu::make_joint_solver(problem);
}

std::unique_ptr<JointSolver> make_basis_solver(const DeviceEcho& echo, const SampleBasis& basis,
                                               const JointProblem& problem) {
  return std::make_unique<BasisSolver>(echo, basis, problem);
}

}  // namespace tessar::sar
