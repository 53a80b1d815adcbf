// Chooses between the CPU and this process's GPUs, and falls back to the CPU when a GPU fails.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "compute/cuda_backend.hpp"
#include "core/error.hpp"
#include "core/progress.hpp"

namespace tessar::runtime {

/// The value of the `device` option, and this process's position among those that share the GPUs.
struct DeviceRequest {
  enum class Kind : std::uint8_t { automatic, cpu, cuda };
  Kind kind = Kind::automatic;
  std::optional<int> ordinal;  ///< The one GPU to use. By default, all of this process's.
  int local_rank = 0;          ///< This process's index among those that see the same GPUs.
  int local_rank_count = 1;
};

/// The functions that count and open GPUs. Tests substitute an emulator.
struct GpuDriver {
  std::function<std::unique_ptr<Device>(int ordinal)> open_device = cuda::open_device;
  std::function<int()> count_devices = cuda::count_devices;
};

/// The estimated wall time of one step of a job on this process's CPU threads.
struct CpuSeconds {
  double current = 0;    ///< For this step.
  double remaining = 0;  ///< A lower bound for the steps that must follow it.
};

/// The back ends' estimates for one piece of work, in seconds of wall time.
struct CostEstimate {
  double cpu_seconds = 0;        ///< On this process's threads.
  double gpu_seconds = 0;        ///< On one GPU, including transfers.
  double gpu_setup_seconds = 0;  ///< For compiling and allocating, once the GPU is open.
};

/// The result of `choose_device`. The default means the CPU, unless CUDA was requested.
struct DeviceChoice {
  bool use_gpu = false;
  double gpu_seconds = 0;  ///< The estimated time on one GPU, which sets how many GPUs are opened.
};

/// Owns a process's devices. It compares the back ends' estimates and never reads a clock, so runs
/// are repeatable, and it loads the GPU driver (0.1 s or more) only once a GPU has been chosen.
class DeviceSelector {
 public:
  /// Throws DeviceError if `request` requires a GPU and none can be opened.
  DeviceSelector(DeviceRequest request, std::unique_ptr<Device> cpu, GpuDriver driver = {});

  /// Chooses the device for one step of a compute-bound job: a GPU if one is open, or if the past,
  /// current and remaining steps together take the CPU longer than the GPU's start-up.
  [[nodiscard]] DeviceChoice choose_device(CpuSeconds work) const;

  /// Chooses the device that finishes first, start-up included. Only `auto` calls `estimate_cost`.
  [[nodiscard]] DeviceChoice choose_faster_device(
      const std::function<CostEstimate()>& estimate_cost) const;

  /// Adds `work.current` to the CPU time that `choose_device` compares with a GPU's start-up.
  void record_work(CpuSeconds work) { recorded_cpu_seconds_ += work.current; }

  /// Returns the CPU, or this process's GPUs: under `auto`, as many as save more time than their
  /// start-up takes, and the CPU if none can be opened.
  std::vector<Device*> open_devices(DeviceChoice choice, Progress& progress);

  /// Returns `function()`. If it throws DeviceError under `auto` while GPUs are open, they are
  /// retired, `progress` gets a note, and `function` runs again; every choice is then the CPU.
  template <class Function>
  auto run_with_fallback(Progress& progress, const Function& function) {
    const bool had_retired_gpus = !retired_gpus_.empty();
    try {
      return function();
    } catch (const DeviceError& error) {
      // A stage within `function` may have retired the GPU that its other steps still use.
      const bool was_retired = !had_retired_gpus && !retired_gpus_.empty();
      if (!was_retired && (gpus_.empty() || !try_fall_back(error, progress))) throw;
    }
    return function();
  }

  /// Returns `function(device)` for the first device of `choice`, with fallback to the CPU.
  template <class Function>
  auto run_on_device(DeviceChoice choice, Progress& progress, const Function& function) {
    return run_with_fallback(progress,
                             [&] { return function(*open_devices(choice, progress).front()); });
  }

  /// Chooses a device for `work`, records `work`, and returns `run_on_device`'s result.
  template <class Function>
  auto run_step(CpuSeconds work, Progress& progress, const Function& function) {
    const DeviceChoice choice = choose_device(work);
    record_work(work);
    return run_on_device(choice, progress, function);
  }

  [[nodiscard]] Device& get_cpu() const { return *cpu_; }

  /// Returns the GPU if CUDA was requested, else the CPU. Use it for a transform or a sort, which
  /// save less time on a GPU than their copies take.
  [[nodiscard]] Device& get_default_device() const {
    return request_.kind == DeviceRequest::Kind::cuda ? *gpus_[0] : *cpu_;
  }

  /// Returns the first GPU if one is open, else the CPU.
  [[nodiscard]] Device& get_active_device() const { return gpus_.empty() ? *cpu_ : *gpus_[0]; }

 private:
  /// Opens this process's GPUs until `max_count` are open. Throws if the machine has none.
  void open_gpus(double max_count);

  /// Switches to the CPU for the rest of the job. Returns false unless the device option is `auto`.
  bool try_fall_back(const Error& error, Progress& progress);

  DeviceRequest request_;
  std::unique_ptr<Device> cpu_;
  std::vector<std::unique_ptr<Device>> gpus_;
  /// The GPUs from before a fallback. They stay open, since a caller may still hold their memory.
  std::vector<std::unique_ptr<Device>> retired_gpus_;
  GpuDriver driver_;
  double recorded_cpu_seconds_ = 0;
};

}  // namespace tessar::runtime
