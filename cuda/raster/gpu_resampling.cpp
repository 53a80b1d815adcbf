// Uploads a job's arrays, launches its kernel and downloads the results.
#include "cuda/raster/gpu_resampling.hpp"

#include <cstddef>
#include <vector>

#include "cuda/raster/resampling_entry.hpp"
#include "cuda/runtime/device_array.hpp"

namespace tessar::cuda {

void GpuResamplingKernels::interpolate_planes(const resampling::Job& job) {
  const auto stream_handle = streams_.acquire_object([&] { return runtime_.open_stream(); });
  Stream& stream = **stream_handle;
  std::vector<DeviceArray<std::byte>> inputs;
  const auto upload_array = [&]<class T>(const T* host, std::size_t bytes) {
    void* device = inputs.emplace_back(runtime_, stream, bytes).data();
    stream.upload_pageable(device, host, bytes);
    return static_cast<const T*>(device);
  };
  const auto count = static_cast<std::size_t>(job.cell_count);
  const std::size_t cell_bytes = job.plane_count * (job.is_double ? sizeof(double) : sizeof(float));
  const DeviceArray<std::byte> results(runtime_, stream, count * cell_bytes);
  resampling::Job on_device = job;
  on_device.columns = upload_array(job.columns, count * sizeof(int));
  on_device.rows = upload_array(job.rows, count * sizeof(int));
  on_device.column_offsets = upload_array(job.column_offsets, count * sizeof(float));
  on_device.row_offsets = upload_array(job.row_offsets, count * sizeof(float));
  on_device.planes = upload_array(job.planes, cell_bytes * job.row_count * job.column_count);
  on_device.results = results.data();
  const auto block_count = static_cast<int>(ceil_div(job.cell_count, resampling::block_threads));
  stream.launch(get_interpolation_kernel(job.is_double), {block_count, resampling::block_threads},
                on_device);
  stream.copy_bytes(job.results, results.data(), results.size());
  stream.wait_until_idle();
}

}  // namespace tessar::cuda
