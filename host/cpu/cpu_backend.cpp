#include "cpu/cpu_backend.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

#include "compute/raster_kernels.hpp"
#include "compute/sar_kernels.hpp"
#include "core/parallel.hpp"
#include "core/stopwatch.hpp"
#include "cpu/raster/plan_runner.hpp"
#include "cpu/sar/convolution_plan.hpp"
#include "cpu/sar/omp_batch.hpp"
#include "cpu/sar/omp_pass.hpp"
#include "cpu/simd/instruction_sets.hpp"

namespace tessar::cpu {
namespace {

/// The CPU as a `Device`. It also implements both kernel interfaces, which need only `memory_`.
// NOLINTNEXTLINE(misc-multiple-inheritance): no base has state
class CpuDevice final : public Device, public RasterKernels, public SarKernels {
 public:
  explicit CpuDevice(const MemoryLimit& memory) : memory_(memory) {}

  [[nodiscard]] std::string get_name() const override { return "cpu"; }
  [[nodiscard]] std::string get_description() const override { return get_instruction_set_name(); }
  [[nodiscard]] double get_peak_flops() const override { return measure_peak_flops(); }
  RasterKernels& get_raster_kernels() override { return *this; }
  SarKernels& get_sar_kernels() override { return *this; }

  Bandwidths measure_bandwidths() override {
    constexpr Index chunk = 1 << 20;  // In bytes.
    constexpr Index chunks = 256;
    const AlignedBuffer memory(2 * chunk * chunks);
    auto* bytes = memory.get_pointer<std::byte>();
    std::memset(bytes, 1, 2 * chunk * chunks);
    Bandwidths best;
    for (int trial = 0; trial < 5; ++trial) {
      const Stopwatch watch;
      for_each_index(chunks, chunk, [&](Index i) {
        std::memcpy(bytes + (chunks + i) * chunk, bytes + i * chunk, chunk);
      });
      best.copy = std::max(best.copy, 2 * chunk * chunks / watch.get_seconds());
    }
    return best;
  }

  std::vector<OmpOutcome> solve_dense_omp(const DenseProblem& problem,
                                          Progress& progress) override {
    return cpu::solve_dense_omp(problem, memory_, progress);
  }

  std::vector<int> argsort_descending(std::span<const float> values) override {
    std::vector<int> order(values.size());
    std::ranges::iota(order, 0);
    std::ranges::stable_sort(order, std::greater{}, [&](int index) { return values[index]; });
    return order;
  }

  std::unique_ptr<CellKernel> compile_plan(const Plan& plan) override {
    return make_cell_kernel(plan);
  }

 private:
  OmpResult run_omp_passes(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                           Progress& progress) override {
    return cpu::run_omp_passes(signals, passes, memory_, progress);
  }

  MemoryLimit memory_;
};

}  // namespace

std::unique_ptr<Device> make_device(const MemoryLimit& memory) {
  return std::make_unique<CpuDevice>(memory);
}

double estimate_radar_speedup() {
  // Threads contend for caches, memory and cores: 16 on a server gave a speed-up of 5.
  const double threads = get_thread_count();
  return std::min(threads, 1.2 * std::sqrt(threads) + 0.3);
}

double estimate_omp_seconds(const Dictionary& dictionary, double problems, double atoms) {
  // Nanoseconds for one step of one problem, fitted on a Zen 5 core with 16 lanes.
  const double length = ConvolutionPlan::select_length(dictionary.size);
  const double gram_nanoseconds = 0.07 * dictionary.size * atoms / 2;
  const double fft_nanoseconds = 0.045 * length * std::log2(length);
  const double step =
      0.065 * atoms * atoms / 3 +
      (dictionary.is_circulant() ? std::min(gram_nanoseconds, fft_nanoseconds) : gram_nanoseconds);

  const double lanes = get_group_size();
  const double threads = get_thread_count();
  const double rounds = std::ceil(problems / lanes / threads);
  // The time per problem relative to 16 SIMD lanes. The exponent is below 1 because fewer lanes
  // have a smaller working set, which fits the caches better.
  const double width_factor = std::pow(16 / lanes, 0.7);
  const double contention_factor = threads / estimate_radar_speedup();
  return 1e-9 * step * atoms * rounds * lanes * width_factor * contention_factor;
}

}  // namespace tessar::cpu
