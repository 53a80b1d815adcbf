// Tests that a cancelled job stops inside a tile, for each of the CPU's filter algorithms.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <exception>
#include <string>
#include <vector>

#include "cpu/cpu_backend.hpp"
#include "support/cells.hpp"

namespace tessar::cancellation_test {
namespace {

struct Cancelled : std::exception {};

/// Cancels a job at its first poll, and ignores the progress that completed tiles report.
class CancellingProgress final : public Progress {
 public:
  void report_progress(double fraction) override {
    if (fraction == 0) throw Cancelled{};
  }
};

/// Returns a convolution with a 201 x 201 kernel that is not separable.
std::string format_large_convolution() {
  std::vector kernel(201, std::vector(201, 1));
  kernel[0][0] = 2;
  return fmt::format("convolve(a, {})", kernel);
}

TEST(Cancellation, EachFilterPollsInsideItsTile) {
  constexpr Shape shape{200, 256};
  CancellingProgress progress;
  ExpressionHarness harness(shape);
  harness.add_layer("a", {CellType::f32}, Cells(shape.count_cells(), 1));
  harness.progress = &progress;
  EXPECT_NO_THROW(harness.evaluate_expressions(cpu::make_device(), {"focal_max(a)"}));
  for (const std::string& expression : std::vector<std::string>{
           "focal_median(a, circle(300))", "focal_mode(a, square(20))", "gaussian(a, 300)",
           "focal_std(a, circle(300))", "focal_max(a, square(900))", "frost(abs(a), square(5))",
           format_large_convolution()}) {
    EXPECT_THROW(harness.evaluate_expressions(cpu::make_device(), {expression}), Cancelled)
        << expression.substr(0, 40);
  }
}

}  // namespace
}  // namespace tessar::cancellation_test
