// Autofocus for back-projection, through any antenna geometry.
#pragma once

#include "runtime/job.hpp"
#include "sar/focus/focusing.hpp"
#include "sar/projection/projection_problem.hpp"

namespace tessar::sar {

/// If `options` request autofocus, corrects the phase of each pulse of `echo` in place, unless that
/// does not lower the entropy of the image on `problem.pixels`. Returns the report's entry "focus".
/// It begins a stage of `progress`. Throws a UsageError for a single frequency, and a MemoryError
/// if the image and a copy of the echo exceed `problem.memory`.
runtime::Json focus_through_geometry(Echo& echo, const ProjectionProblem& problem,
                                     const FocusOptions& options, Progress& progress);

}  // namespace tessar::sar
