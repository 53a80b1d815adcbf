// Tests the GPU's algorithms for large windows and for tiles without NoData against the CPU, whose
// results `window_conformance_test.cpp` compares with a brute-force loop.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <memory>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "cpu/cpu_backend.hpp"
#include "support/cells.hpp"
#include "support/each_backend.hpp"

namespace tessar::large_window_test {
namespace {

using GpuWindows = EachBackend;
INSTANTIATE_TEST_SUITE_P(, GpuWindows, testing::Values("emulated_small", "gpu"),
                         [](const auto& test) { return test.param; });

/// Returns a harness with the inputs `a` (float32 noise), `d` (float64 noise on a ramp) and `k`
/// (nine classes). Only the first 20 rows have NoData, so that some tiles have none.
ExpressionHarness make_harness(Shape shape) {
  std::mt19937 rng(shape.count_cells());
  std::uniform_real_distribution<float> noise(1, 2);
  Cells floats;
  Cells doubles;
  Cells classes;
  for (Index cell = 0; cell < shape.count_cells(); ++cell) {
    const Index row = cell / shape.columns;
    const bool is_valid = row >= 20 || (rng() % 4 != 0 && cell % shape.columns > 12);
    floats.push_back(is_valid ? Cell(noise(rng)) : Cell{});
    doubles.push_back(is_valid ? Cell(noise(rng) / 3.0 + static_cast<double>(row)) : Cell{});
    classes.push_back(is_valid ? Cell(rng() % 9) : Cell{});
  }
  ExpressionHarness harness(shape);
  harness.add_layer("a", {CellType::f32}, floats);
  harness.add_layer("d", {CellType::f64}, doubles);
  harness.add_layer("k", {CellType::u8}, classes, 255);
  return harness;
}

/// Expects the CPU's NoData and values, within the relative `tolerance`.
void expect_cpu_results(std::unique_ptr<Device> gpu, Shape shape,
                        const std::vector<std::string>& expressions, double tolerance) {
  ExpressionHarness harness = make_harness(shape);
  const auto actual = harness.evaluate_expressions(std::move(gpu), expressions);
  const auto expected = harness.evaluate_expressions(cpu::make_device(), expressions);
  const auto is_near = [&](const Cell& a, const Cell& b) {
    return a && b ? std::abs(*a - *b) <= tolerance * std::abs(*b) : a == b;
  };
  for (std::size_t i = 0; i < expressions.size(); ++i) {
    const auto mismatch = std::ranges::mismatch(actual[i].cells, expected[i].cells, is_near);
    EXPECT_EQ(mismatch.in1 - actual[i].cells.begin(), shape.count_cells()) << expressions[i];
  }
}

TEST_P(GpuWindows, Float32MeansAndMediansEqualTheCpuExactlyInTilesWithoutNodata) {
  expect_cpu_results(release_device(), {140, 135},
                     {"focal_mean(a)", "focal_mean(a, square(5))", "focal_mean(a, circle(5.5))",
                      "focal_median(a)", "focal_median(a, square(2))", "convolve(a, 'sobel_y')"},
                     0);
}

TEST_P(GpuWindows, SumsMatchTheCpuAtAnyRadius) {
  expect_cpu_results(release_device(), {150, 75},
                     {"gaussian(d, 1)", "gaussian(d, 9)", "focal_mean(d, square(33), 'all')",
                      "focal_mean(d, square(200))", "focal_std(d, square(40))",
                      "focal_max(d, annulus(30, 34))", "focal_max(d, nesw(200))"},
                     1e-12);
}

TEST_P(GpuWindows, OrderStatisticsOfManyDistinctValuesEqualTheCpuExactly) {
  expect_cpu_results(release_device(), {70, 75},
                     {"focal_median(a, square(5))", "focal_percentile(a, circle(7), 90, 'all')",
                      "focal_percentile(d, annulus(33, 34), 3)", "focal_mode(k, circle(6))",
                      "focal_mode(floor(a * 700), square(3))", "focal_variety(a, square(3))"},
                     0);
}

TEST_P(GpuWindows, PyramidsAreBitIdenticalForAnyTiling) {
  ExpressionHarness harness = make_harness({150, 530});
  runtime::StageExecutor executor({{runtime::DeviceRequest::Kind::cpu}, release_device()});
  const std::vector<std::string> expressions{"focal_mean(d, square(33), 'all')"};
  const auto untiled = harness.evaluate_expressions(executor, expressions);
  harness.memory = MemoryLimit(1.5e6);
  const auto tiled = harness.evaluate_expressions(executor, expressions);
  EXPECT_GE(harness.tiling.get_shard_count(), 4);
  EXPECT_TRUE(tiled[0].cells == untiled[0].cells);
}

}  // namespace
}  // namespace tessar::large_window_test
