// Each allocation of a GPU's job fails in turn. Under `auto` the CPU then gives the result, and
// under `cuda` the error says why. The emulator checks that no memory is left behind.
#include <gtest/gtest.h>

#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"
#include "sar/imaging/imaging.hpp"
#include "support/cells.hpp"
#include "support/reference.hpp"

namespace tessar::out_of_memory_test {
namespace {

using Kind = runtime::DeviceRequest::Kind;
/// A computation that runs on the given executor and returns its result as a vector.
using Job = std::function<reference::Vector(runtime::StageExecutor&)>;

/// Returns an executor for the device request `kind`, with one emulated GPU already open.
runtime::StageExecutor make_gpu_executor(Kind kind) {
  const auto open = [](int /*ordinal*/) {
    return cuda::make_device(
        emulator::make_runtime(emulator::get_small_gpu(), emulator::Order::ascending));
  };
  runtime::DeviceSelector devices({kind}, cpu::make_device(), {open, [] { return 1; }});
  Progress progress_sink;
  devices.open_devices({.use_gpu = true}, progress_sink);
  return runtime::StageExecutor(std::move(devices));
}

/// Runs `job` once per GPU allocation, with that allocation failing, and checks the outcome.
void fail_each_allocation(const Job& job, bool auto_selects_gpu = true) {
  runtime::StageExecutor cpu_executor({{Kind::cpu}, cpu::make_device()});
  const reference::Vector expected = job(cpu_executor);
  constexpr int max_allocations = 1 << 20;
  runtime::StageExecutor counting_executor = make_gpu_executor(Kind::cuda);
  emulator::fail_allocation_after(max_allocations);
  job(counting_executor);
  const int count = max_allocations - emulator::fail_allocation_after(-1);
  ASSERT_GT(count, 1);
  testing::Test::RecordProperty("allocations", count);

  for (int index = 0; index < count; ++index) {
    runtime::StageExecutor cuda_executor = make_gpu_executor(Kind::cuda);
    emulator::fail_allocation_after(index);
    try {
      job(cuda_executor);
      ADD_FAILURE() << "allocation " << index << " failed unseen";
    } catch (const DeviceError& error) {
      EXPECT_TRUE(std::string_view(error.what()).ends_with("out of memory")) << error.what();
    }
    if (!auto_selects_gpu) continue;
    runtime::StageExecutor automatic = make_gpu_executor(Kind::automatic);
    emulator::fail_allocation_after(index);
    EXPECT_LT(reference::compute_relative_error(job(automatic), expected), 1e-3) << index;
    EXPECT_EQ(automatic.get_devices().get_active_device().get_name(),
              emulator::fail_allocation_after(-1) < 0 ? "cpu" : "cuda:0");
  }
}

/// Returns a job that images a small noise echo. If `mixed`, the echo has a random range matrix.
Job make_imaging_job(const sar::ImagingOptions& options, bool mixed = false) {
  return [=](runtime::StageExecutor& executor) {
    reference::Random rng(1);
    const auto noise = [&](Shape shape) {
      std::vector<reference::Vector> rows(shape.rows);
      for (auto& row : rows) row = reference::make_gaussian_vector(shape.columns, rng);
      return reference::make_matrix(rows);
    };
    sar::Echo echo = sar::find_gaps(noise({8, 12}), false);
    if (mixed) echo.range_matrix = noise({12, 16});
    sar::subsample_echo(echo, {7, mixed ? 12 : 10}, 1);
    Progress progress_sink;
    return reference::convert_to_double(
        sar::form_image(echo, options, executor, progress_sink).image.get_host().get_cells());
  };
}

TEST(GpuOutOfMemory, InOmp) { fail_each_allocation(make_imaging_job({.atoms = {{2, 2}}})); }

TEST(GpuOutOfMemory, InOmpWithAMatrix) {
  fail_each_allocation(make_imaging_job({.atoms = {{2, 2}}}, true));
}

TEST(GpuOutOfMemory, InTheJointSolver) {
  fail_each_allocation(make_imaging_job(
      {.joint = {.strength = 10, .segments = 1, .texture = sar::Texture::points}}));
}

TEST(GpuOutOfMemory, InAnExpression) {
  // One thread allocates the same in each run.
  const tbb::global_control one(tbb::global_control::max_allowed_parallelism, 1);
  const auto job = [](runtime::StageExecutor& executor) {
    ExpressionHarness sheet({9, 9});
    sheet.add_layer("a", {CellType::u8}, Cells(81, 3));
    const auto results = sheet.evaluate_expressions(executor, {"gaussian(a, 1) + global_sum(a)"});
    return reference::Vector{static_cast<double>(results[0].cells[0].value_or(0))};
  };
  fail_each_allocation(job, false);
}

}  // namespace
}  // namespace tessar::out_of_memory_test
