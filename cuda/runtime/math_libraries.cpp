// Calls cuFFT and cuBLAS. Each is hundreds of megabytes, so only a job that needs it loads it.
#include <cublas_v2.h>
#include <cufft.h>

#include <algorithm>
#include <array>
#include <list>
#include <utility>

#include "cuda/runtime/toolkit.hpp"

namespace tessar::cuda {
namespace {

/// Throws a DeviceError unless `status`, a `cufftResult` or a `cublasStatus_t`, is 0 (success).
void check_status(std::string_view library, int status) {
  if (status != 0) throw_device_error(fmt::format("{} failed with status {}", library, status));
}

using FftPlan = std::shared_ptr<const cufftHandle>;

FftPlan create_fft_plan(const SharedLibrary& cufft, const FftBatch& batch, cudaStream_t stream) {
  cufftHandle handle = 0;
  std::array extents{static_cast<int>(batch.height), static_cast<int>(batch.length)};
  const int rank = batch.height > 1 ? 2 : 1;
  int* sizes = &extents.at(2 - rank);  // NOLINT(misc-const-correctness): cuFFT takes int*
  const auto stride = static_cast<int>(batch.stride);
  const auto distance = static_cast<int>(batch.distance);
  // `sizes` is also passed as inembed and onembed: if null, cuFFT ignores stride and distance.
  check_status("cuFFT", TESSAR_FUNCTION(cufft, cufftPlanMany)(
                            &handle, rank, sizes, sizes, stride, distance, sizes, stride, distance,
                            CUFFT_C2C, static_cast<int>(batch.count)));
  FftPlan plan(new cufftHandle(handle),
               [destroy = TESSAR_FUNCTION(cufft, cufftDestroy)](const cufftHandle* owned) {
                 destroy(*owned);
                 delete owned;
               });
  check_status("cuFFT", TESSAR_FUNCTION(cufft, cufftSetStream)(handle, stream));
  return plan;
}

}  // namespace

FftFunction load_cufft(cudaStream_t stream) {
  const auto library_lock = lock_graph_capture();
  const SharedLibrary cufft = load_toolkit_library("cufft", CUFFT_VER_MAJOR);
  auto* const execute = TESSAR_FUNCTION(cufft, cufftExecC2C);
  // Each plan holds GPU memory, and a runtime lasts as long as the process, so only the most
  // recently used plans are kept. They are many more than a job uses while one of its graphs
  // exists.
  constexpr std::size_t max_plan_count = 32;
  using CachedPlan = std::pair<FftBatch, FftPlan>;
  std::list<CachedPlan> plans;
  return [=](void* cells, const FftBatch& batch, FftDirection direction) mutable {
    const auto found = std::ranges::find(plans, batch, &CachedPlan::first);
    if (found != plans.end()) {
      plans.splice(plans.begin(), plans, found);
    } else {
      const auto lock = lock_graph_capture();
      if (plans.size() == max_plan_count) plans.pop_back();
      plans.emplace_front(batch, create_fft_plan(cufft, batch, stream));
    }
    const FftPlan& plan = plans.front().second;
    auto* data = static_cast<cufftComplex*>(cells);
    const int sign = direction == FftDirection::inverse ? CUFFT_INVERSE : CUFFT_FORWARD;
    check_status("cuFFT", execute(*plan, data, data, sign));
  };
}

GemmFunction load_cublas(cudaStream_t stream) {
  const auto library_lock = lock_graph_capture();
  const SharedLibrary cublas = load_toolkit_library("cublas", CUBLAS_VER_MAJOR);
  cublasHandle_t created = nullptr;
  check_status("cuBLAS", TESSAR_FUNCTION(cublas, cublasCreate_v2)(&created));
  const std::shared_ptr<cublasContext> handle(created, TESSAR_FUNCTION(cublas, cublasDestroy_v2));
  check_status("cuBLAS", TESSAR_FUNCTION(cublas, cublasSetStream_v2)(created, stream));
  return [=](const dense::GemmArguments& call) {
    // cuBLAS sees each matrix transposed, and so computes result' = conj(right) left'.
    const auto run = [&]<class Cell>(auto* gemm, const Cell one) {
      const Cell zero{};
      const auto right_form = std::is_floating_point_v<Cell> ? CUBLAS_OP_T : CUBLAS_OP_C;
      check_status("cuBLAS", gemm(handle.get(), right_form, CUBLAS_OP_N, call.columns, call.rows,
                                  call.depth, &one, static_cast<const Cell*>(call.right),
                                  call.pitch, static_cast<const Cell*>(call.left), call.pitch,
                                  &zero, static_cast<Cell*>(call.result), call.result_pitch));
    };
    switch (call.number) {
      case dense::NumberType::float32:
        return run(TESSAR_FUNCTION(cublas, cublasSgemm_v2), 1.0F);
      case dense::NumberType::float64:
        return run(TESSAR_FUNCTION(cublas, cublasDgemm_v2), 1.0);
      case dense::NumberType::complex64:
        return run(TESSAR_FUNCTION(cublas, cublasCgemm_v2), cuComplex{1, 0});
      case dense::NumberType::complex128:
        return run(TESSAR_FUNCTION(cublas, cublasZgemm_v2), cuDoubleComplex{1, 0});
    }
  };
}

}  // namespace tessar::cuda
