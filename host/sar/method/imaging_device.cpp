// Compares the times of imaging on the CPU and on a GPU.
#include "sar/method/imaging_device.hpp"

#include "cpu/cpu_backend.hpp"

namespace tessar::sar {

runtime::DeviceChoice choose_imaging_device(const DeviceEcho& echo, const ImagingOptions& options,
                                            double cpu_seconds,
                                            const runtime::DeviceSelector& devices) {
  // Measured on an H200: loading cuFFT and planning, and the rate of copies from pageable memory.
  constexpr double fft_setup_seconds = 0.1;
  constexpr double bytes_per_second = 7e9;
  const double bytes = 2.0 * sizeof(Sample) * static_cast<double>(echo.count_cells());
  return devices.choose_faster_device([&] {
    return runtime::CostEstimate{
        cpu_seconds,
        bytes / bytes_per_second +
            cuda::estimate_compute_seconds(cpu_seconds * cpu::estimate_radar_speedup()),
        options.atoms ? 0 : fft_setup_seconds};
  });
}

}  // namespace tessar::sar
