// Stages whose tasks are plain functions from bytes to bytes, and run on the CPU.
#pragma once

#include "runtime/stage_executor.hpp"

namespace tessar::runtime {

/// A stateless task: its result depends only on the stage's configuration and the task's input.
struct TaskFunction {
  const char* kind;
  Payload (*run)(std::string_view serialized_config, const Payload& input);
};

/// Returns the factories with which worker ranks run `functions`.
StageFactories make_stage_factories(std::span<const TaskFunction> functions);

/// Describes a stage of `function`. The members that are not documented here are as in Stage.
struct FunctionStage {
  TaskFunction function;
  std::string serialized_config;
  std::vector<double> task_sizes;
  double task_bytes = 0;  ///< The memory that one running task needs.
  bool in_order = false;
  decltype(Stage::make_input) make_input;
  decltype(Stage::merge) merge;
  double progress_fraction = 1;
};

/// Runs the stage. The journal identifies it by its position in the job, so the task inputs must
/// depend only on the job's options and files.
void run_function_stage(StageExecutor& executor, FunctionStage description, Progress& progress);

}  // namespace tessar::runtime
