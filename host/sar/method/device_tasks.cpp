// Runs complete solves as tasks, several at a time on each device.
#include "sar/method/device_tasks.hpp"

#include <algorithm>
#include <string>

#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"

namespace tessar::sar {

runtime::DeviceRequest make_device_request(const Device& device) {
  using Kind = runtime::DeviceRequest::Kind;
  const std::string name = device.get_name();
  if (name == "cpu") return {Kind::cpu};
  return {Kind::cuda, std::stoi(name.substr(name.find(':') + 1))};
}

int count_gpu_streams(double task_count, double task_bytes) {
  // A GPU has 8 hardware queues by default, and tasks beyond this total size fill it anyway.
  constexpr int max_stream_count = 8;
  constexpr double max_total_bytes = 1 << 30;
  return static_cast<int>(std::clamp<double>(std::min(task_count, max_total_bytes / task_bytes), 1,
                                             std::min(max_stream_count, get_thread_count())));
}

runtime::OpenedStage open_workers(const runtime::WorkerContext& context, const StageLoad& load,
                                  const TaskFactory& make_task) {
  const runtime::CpuSeconds seconds{load.core_seconds * context.thread_fraction /
                                    get_thread_count()};
  const runtime::DeviceChoice choice = context.devices.choose_device(seconds);
  context.devices.record_work(seconds);
  const double free_bytes = context.memory.get_free_bytes();
  const double max_count =
      std::min(free_bytes / load.task_bytes, load.max_concurrent_tasks * context.thread_fraction);
  const auto count = static_cast<int>(std::clamp<double>(max_count, 1, get_thread_count()));
  runtime::OpenedStage opened;
  for (const Device* device : context.devices.open_devices(choice, context.progress)) {
    const runtime::DeviceRequest request = make_device_request(*device);
    const int concurrency = request.ordinal ? count_gpu_streams(count, load.task_bytes) : count;
    opened.executors.push_back(
        {device, concurrency, make_task(request, MemoryLimit(free_bytes / concurrency))});
  }
  return opened;
}

runtime::OpenedStage open_solve_workers(const runtime::WorkerContext& context,
                                        const StageLoad& load, const SolveTask& task) {
  return open_workers(context, load,
                      [&](runtime::DeviceRequest request, const MemoryLimit& memory) {
                        return [=, &context](Index /*task*/, const Payload& input) {
                          // Opening a GPU reuses the stream and the cuFFT plans of an earlier task.
                          runtime::StageExecutor executor(
                              runtime::DeviceSelector(request, cpu::make_device(memory)), memory);
                          return task(input, executor, context.progress);
                        };
                      });
}

}  // namespace tessar::sar
