#include "compute/cuda_backend.hpp"

#include <algorithm>

#include "compute/plan.hpp"
#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace tessar::cuda {
namespace {

/// Returns the CUDA module, which stays loaded once a call has succeeded.
const SharedLibrary& load_cuda_module() {
  try {
    static const SharedLibrary library = SharedLibrary::load_module("cuda");
    return library;
  } catch (const Error& error) {
    throw DeviceError("this build has no working CUDA module; building it requires nvcc ({})",
                      error.what());
  }
}

}  // namespace

std::unique_ptr<Device> open_device(int ordinal) {
  return std::unique_ptr<Device>(
      TESSAR_FUNCTION(load_cuda_module(), tessar_cuda_open_device_7)(ordinal));
}

int count_devices() { return TESSAR_FUNCTION(load_cuda_module(), tessar_cuda_count_devices)(); }

double estimate_compute_seconds(double core_seconds) {
  constexpr double cores_per_gpu = 70;  // Measured for OMP on an H200.
  return core_seconds / cores_per_gpu;
}

// The constants of the two estimates below were measured on an H100 and an H200.

double estimate_setup_seconds(const Plan& plan) {
  constexpr double fixed_seconds = 0.3;
  constexpr double compile_seconds_per_step = 0.1e-3;
  const double unrolled_steps = std::min(static_cast<double>(plan.count_instructions()), 3000.0);
  return fixed_seconds + unrolled_steps * compile_seconds_per_step;
}

// Counts the transfers, which hide most kernels, plus the filters that scan an entire window.
double estimate_seconds_per_cell(const Plan& plan) {
  constexpr double bytes_per_second = 40e9;
  constexpr double seconds_per_read = 0.3e-12;
  double reads = 0;
  for (const PlanStage& stage : plan.stages) {
    if (!stage.filter) continue;
    reads += stage.filter->count_gpu_cell_visits() *
             static_cast<double>(plan.get_geometry(stage).scale.count_cells());
  }
  return plan.get_bytes_per_cell() / bytes_per_second + reads * seconds_per_read;
}

}  // namespace tessar::cuda
