// Evaluates expressions on the caller's GPU arrays, with nothing but a status going to the host.
#pragma once

#include "compute/resident_kernels.hpp"
#include "cuda/runtime/runtime.hpp"

namespace tessar::cuda {

/// Compiles resident jobs for the main stream of a runtime.
class GpuResidentKernels final : public ResidentKernels {
 public:
  explicit GpuResidentKernels(Runtime& runtime) : runtime_(runtime) {}

  std::unique_ptr<ResidentKernel> compile_job(const ResidentJob& job) override;

 private:
  Runtime& runtime_;
};

}  // namespace tessar::cuda
