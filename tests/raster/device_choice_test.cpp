// Tests which device evaluates an expression, and the fallback from a failed GPU.
#include <gtest/gtest.h>

#include "core/parallel.hpp"
#include "cpu/cpu_backend.hpp"
#include "cuda/gpu_device.hpp"
#include "emulator/emulated_runtime.hpp"
#include "support/cells.hpp"

namespace tessar {
namespace {

using runtime::DeviceRequest;

/// Returns the execution plan of the expression `text`, whose input `a` is float64.
Plan build_plan(const std::string& text) {
  ExpressionHarness sheet({1, 1});
  sheet.add_layer("a", {CellType::f64}, {1});
  sheet.evaluate_expressions(cpu::make_device(), {text});
  return sheet.plan;
}

/// Returns a driver with one small emulated GPU.
runtime::GpuDriver make_emulated_driver() {
  return {[](int /*ordinal*/) {
            return cuda::make_device(
                emulator::make_runtime(emulator::get_small_gpu(), emulator::Order::ascending));
          },
          [] { return 1; }};
}

TEST(DeviceChoice, AutoChoosesTheGpuOnlyForHighArithmeticIntensity) {
  const tbb::global_control thread_limit(tbb::global_control::max_allowed_parallelism, 2);
  const runtime::DeviceSelector devices({DeviceRequest::Kind::automatic}, cpu::make_device());
  const auto is_gpu_chosen = [&](const std::string& text, double cell_count) {
    return raster::choose_device(devices, build_plan(text), cell_count).use_gpu;
  };
  EXPECT_FALSE(is_gpu_chosen("a + 1", 1e12));
  EXPECT_FALSE(is_gpu_chosen("sin(a) ** cos(a) + tan(log(a))", 1e6));
  EXPECT_TRUE(is_gpu_chosen("sin(a) ** cos(a) + tan(log(a))", 1e9));
  EXPECT_TRUE(is_gpu_chosen("focal_mode(a, square(15))", 1e9));
  // Each thread gets the cells that one of 16 gets in a Sentinel-2 tile. The expected devices were
  // the faster ones on an H200 and its host.
  constexpr double cell_count = 10980.0 * 10980 / 8;
  EXPECT_FALSE(is_gpu_chosen("hillshade(float32(a))", cell_count));
  EXPECT_TRUE(is_gpu_chosen("focal_median(float32(a), square(5))", cell_count));
  EXPECT_TRUE(is_gpu_chosen("refined_lee(float32(abs(a)))", cell_count));
}

/// Simulates a GPU failure after the first shard of each pass, until the fallback is reported.
class FailingProgress final : public Progress {
 public:
  void report_progress(double /*fraction*/) override {
    if (note_count == 0) throw DeviceError("simulated GPU failure");
  }
  void report_note(std::string_view /*text*/) override { ++note_count; }

  int note_count = 0;
};

TEST(DeviceChoice, AFailedPassRestartsOnTheCpuUnlessCudaWasRequested) {
  constexpr Shape shape{300, 600};
  ExpressionHarness sheet(shape);
  sheet.add_layer("a", {CellType::u8}, Cells(shape.count_cells(), 3));
  FailingProgress progress;
  sheet.progress = &progress;
  runtime::StageExecutor forced(
      {{DeviceRequest::Kind::cuda}, cpu::make_device(), make_emulated_driver()});
  EXPECT_THROW(sheet.evaluate_expressions(forced, {"a + 1"}), DeviceError);

  runtime::StageExecutor executor(
      {{DeviceRequest::Kind::automatic}, cpu::make_device(), make_emulated_driver()});
  runtime::DeviceSelector& devices = executor.get_devices();
  ASSERT_NE(devices.open_devices({.use_gpu = true}, progress)[0], &devices.get_cpu());
  EXPECT_EQ(sheet.evaluate_expressions(executor, {"a + global_sum(a)"})[0].cells.back(),
            3 + 3 * shape.count_cells());
  EXPECT_EQ(progress.note_count, 1);
  EXPECT_EQ(&devices.get_active_device(), &devices.get_cpu());
}

}  // namespace
}  // namespace tessar
