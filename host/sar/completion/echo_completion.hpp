// Fills the gaps of an echo through its geometry, with the model that best predicts held-out
// samples.
#pragma once

#include <string>

#include "runtime/job.hpp"
#include "sar/completion/solver_grid.hpp"
#include "sar/method/imaging_options.hpp"
#include "sar/model/echo.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

struct EchoCompletion {
  /// The measured samples with predictions in the gaps. Empty if the gaps are best left as zeros.
  ComplexMatrix samples;
  runtime::Json report = runtime::Json::object();
  std::string note;  ///< The chosen model and its errors, for the user.
};

/// Completes `echo`, which has gaps and a sample that is not zero. With the method "auto", gaps are
/// filled only where predictions clearly beat zeros. It runs on one device, and advances the
/// current stage of `progress`. Throws a UsageError for too many segments, and a MemoryError if the
/// solver exceeds `problem.memory`.
EchoCompletion complete_echo(const Echo& echo, const ProjectionProblem& problem,
                             const SceneDomain& domain, const ImagingOptions& options,
                             Progress& progress);

}  // namespace tessar::sar
