#include "runtime/task_function.hpp"

#include "core/parallel.hpp"
#include "core/serialization.hpp"

namespace tessar::runtime {
namespace {

/// Returns a factory that runs `function` on as many CPU threads as the memory limit allows.
StageFactory make_stage_factory(TaskFunction function) {
  return [function](const Payload& config, const WorkerContext& context) {
    const double max_tasks =
        context.memory.get_free_bytes() / 4 / std::max(1.0, deserialize_as<double>(config.at(1)));
    const auto concurrency = static_cast<int>(std::clamp<double>(max_tasks, 1, get_thread_count()));
    const auto run = [function, bytes = config[0]](Index /*task*/, const Payload& input) {
      return function.run(bytes, input);
    };
    return OpenedStage{{{&context.devices.get_cpu(), concurrency, run}}};
  };
}

}  // namespace

StageFactories make_stage_factories(std::span<const TaskFunction> functions) {
  StageFactories factories;
  for (const auto& function : functions) factories[function.kind] = make_stage_factory(function);
  return factories;
}

void run_function_stage(StageExecutor& executor, FunctionStage description, Progress& progress) {
  Stage stage{description.function.kind,
              {std::move(description.serialized_config), serialize_values(description.task_bytes)},
              make_stage_factory(description.function)};
  stage.key =
      compute_hash(stage.serialized_config, compute_hash(stage.kind, executor.get_stage_count()));
  stage.tasks.reserve(description.task_sizes.size());
  for (const double size : description.task_sizes) stage.tasks.push_back({size});
  stage.in_order = description.in_order;
  stage.result_bytes = description.task_bytes / 4;
  stage.progress_fraction = description.progress_fraction;
  stage.make_input = std::move(description.make_input);
  stage.merge = std::move(description.merge);
  executor.run_stage(stage, progress);
}

}  // namespace tessar::runtime
