// Runs a pass through the scheduler, for several GPUs, several ranks, or a journal.
#pragma once

#include "raster/engine/calculation_config.hpp"
#include "raster/engine/pass.hpp"
#include "runtime/stage_executor.hpp"

namespace tessar::raster {

/// The `Stage::kind` of a pass.
inline constexpr const char* pass_kind = "raster";

/// Runs `pass` as a stage of `executor`, with the same effect on `targets` as `run_pass`. `sources`
/// contains the pass's inputs, and `factories` the mapper kinds of the targets.
PassStatistics run_scheduled_pass(const Pass& pass, std::span<const Target> targets,
                                  runtime::StageExecutor& executor, SourceList& sources,
                                  const MapperFactories& factories, Progress& progress);

/// Prepares one rank to run the tasks of `run_scheduled_pass`. The rank reads its own inputs if its
/// `sources` match the coordinator's, and otherwise receives the cells with each task.
runtime::OpenedStage serve_pass(const Payload& serialized_config,
                                const runtime::WorkerContext& context, SourceList& sources,
                                MapperFactories factories);

}  // namespace tessar::raster
