#include "runtime/device_selector.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/parallel.hpp"

namespace tessar::runtime {

using Kind = DeviceRequest::Kind;

DeviceSelector::DeviceSelector(DeviceRequest request, std::unique_ptr<Device> cpu, GpuDriver driver)
    : request_(request), cpu_(std::move(cpu)), driver_(std::move(driver)) {
  if (request.kind == Kind::cuda) open_gpus(1);
}

DeviceChoice DeviceSelector::choose_device(CpuSeconds work) const {
  const double seconds = work.current + work.remaining;
  const bool is_faster = !gpus_.empty() || recorded_cpu_seconds_ + seconds > cuda::startup_seconds;
  return {request_.kind != Kind::cpu && is_faster,
          cuda::estimate_compute_seconds(seconds * get_thread_count())};
}

DeviceChoice DeviceSelector::choose_faster_device(
    const std::function<CostEstimate()>& estimate_cost) const {
  if (request_.kind != Kind::automatic) return {request_.kind == Kind::cuda};
  const CostEstimate cost = estimate_cost();
  const double setup_seconds = (gpus_.empty() ? cuda::startup_seconds : 0) + cost.gpu_setup_seconds;
  return {setup_seconds + cost.gpu_seconds < cost.cpu_seconds, cost.gpu_seconds};
}

void DeviceSelector::open_gpus(double max_count) {
  if (request_.ordinal) {
    if (gpus_.empty()) gpus_.push_back(driver_.open_device(*request_.ordinal));
    return;
  }
  // The ranks of one machine take its GPUs in round-robin order.
  for (auto index = static_cast<int>(gpus_.size()); index + 1 <= max_count; ++index) {
    const int count = driver_.count_devices();
    const int ordinal = request_.local_rank % count + index * request_.local_rank_count;
    if (ordinal >= count) return;
    gpus_.push_back(driver_.open_device(ordinal));
  }
}

std::vector<Device*> DeviceSelector::open_devices(DeviceChoice choice, Progress& progress) {
  const bool is_required = request_.kind == Kind::cuda;
  if (request_.kind == Kind::cpu || !(is_required || choice.use_gpu)) return {cpu_.get()};
  try {
    // n GPUs take n start-ups and 1/n of the work, and this square root minimizes the sum.
    open_gpus(is_required ? HUGE_VAL
                          : std::max(1.0, std::sqrt(choice.gpu_seconds / cuda::startup_seconds)));
  } catch (const Error& error) {
    if (!try_fall_back(error, progress)) throw;
    return {cpu_.get()};
  }
  return {std::from_range, std::views::transform(gpus_, [](auto& gpu) { return gpu.get(); })};
}

bool DeviceSelector::try_fall_back(const Error& error, Progress& progress) {
  if (request_.kind != Kind::automatic) return false;
  if (!gpus_.empty()) {
    progress.report_note(fmt::format("falling back to the CPU: {}", error.what()));
  }
  retired_gpus_ = std::exchange(gpus_, {});
  request_.kind = Kind::cpu;
  return true;
}

}  // namespace tessar::runtime
