// Operations along each cell's time series, against their definitions.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <ranges>
#include <string>
#include <vector>

#include "cpu/cpu_backend.hpp"
#include "cuda/raster/cell_source.hpp"
#include "emulator/emulated_runtime.hpp"
#include "support/cells.hpp"
#include "support/each_backend.hpp"

#ifdef TESSAR_HAS_NVRTC
#include "cuda/runtime/nvrtc.hpp"
#endif

namespace tessar {
namespace {

TESSAR_ON_EACH_BACKEND(TimeSeries);

/// A valid step of one cell's series.
struct SeriesPoint {
  int day = 0;
  double value = 0;
};
using SeriesPoints = std::vector<SeriesPoint>;

/// Maps an expression of the stack `s` to its expected result for one cell, where that is valid.
using SeriesResults = std::map<std::string, double>;

double interpolate_rank(std::vector<double> values, double percent) {
  std::ranges::sort(values);
  const double position = static_cast<double>(values.size() - 1) * percent / 100;
  return std::lerp(values[static_cast<std::size_t>(position)],
                   values[static_cast<std::size_t>(std::ceil(position))],
                   position - std::floor(position));
}

/// Returns the values of the `points` that are after `start_day`, and not after `end_day`.
std::vector<double> select_days(const SeriesPoints& points, int start_day, int end_day) {
  std::vector<double> values;
  for (const auto& [day, value] : points) {
    if (day > start_day && day <= end_day) values.push_back(value);
  }
  return values;
}

/// Adds the results for the step with the index `step`, which is on `day`.
void add_step_results(const SeriesPoints& points, int step, int day, SeriesResults& results) {
  const std::vector<double> window = select_days(points, day - 9, day);
  if (!window.empty()) {
    const double sum = std::accumulate(window.begin(), window.end(), 0.0);
    for (const auto& [name, value] : {std::pair{"sum", sum},
                                      {"mean", sum / static_cast<double>(window.size())},
                                      {"min", std::ranges::min(window)},
                                      {"max", std::ranges::max(window)},
                                      {"median", interpolate_rank(window, 50)}}) {
      results[fmt::format("rolling_{}(s, '9 days')[{}]", name, step)] = value;
    }
  }
  const std::string filled = fmt::format("interpolate(s, '8 days')[{}]", step);
  const auto after = std::ranges::lower_bound(points, day, {}, &SeriesPoint::day);
  if (after == points.end()) return;
  if (after->day == day) {
    results[filled] = after->value;
  } else if (after != points.begin() && after->day - after[-1].day <= 8) {
    results[filled] = std::lerp(after[-1].value, after->value,
                                1.0 * (day - after[-1].day) / (after->day - after[-1].day));
  }
}

/// Adds both trends. The least-squares slope is the mean of all pairs' slopes, weighted by their
/// squared durations.
void add_trend_results(const SeriesPoints& points, SeriesResults& results) {
  std::vector<double> slopes;
  double weighted_sum = 0;
  double weight_sum = 0;
  for (auto later = points.begin(); later != points.end(); ++later) {
    for (auto earlier = points.begin(); earlier != later; ++earlier) {
      const double years = (later->day - earlier->day) / 365.25;
      slopes.push_back((later->value - earlier->value) / years);
      weighted_sum += slopes.back() * years * years;
      weight_sum += years * years;
    }
  }
  if (slopes.empty()) return;
  results["trend(s)"] = weighted_sum / weight_sum;
  results["trend(s, 'theil_sen')"] = interpolate_rank(slopes, 50);
}

/// A random stack `s` on uneven days. NoData and ties become more frequent from cell to cell.
class RandomSeries {
 public:
  RandomSeries(Shape shape, CellType type, int step_count)
      : harness(shape), points_(shape.count_cells()) {
    std::mt19937 rng(7);
    for (int day = 0; std::ssize(days_) < step_count; day += 1 + static_cast<int>(rng() % 4)) {
      days_.push_back(day);
      Cells cells(points_.size());
      for (std::size_t i = 0; i < cells.size(); ++i) {
        const double value = static_cast<double>(rng() % (1U << i % 12)) / 8 - 3;
        if (rng() % (cells.size() - 1) < i) continue;
        cells[i] = value;
        points_[i].push_back({day, value});
      }
      harness.add_layer("s", {type}, cells, {},
                        Date{std::chrono::sys_days(std::chrono::days(day))});
    }
  }

  /// Returns the expected results of the rolling statistics, the interpolation and the trends.
  [[nodiscard]] std::vector<SeriesResults> compute_step_results() const {
    std::vector<SeriesResults> results(points_.size());
    for (std::size_t i = 0; i < points_.size(); ++i) {
      for (int step = 0; const int day : days_) {
        add_step_results(points_[i], step++, day, results[i]);
      }
      add_trend_results(points_[i], results[i]);
    }
    return results;
  }

  [[nodiscard]] std::vector<SeriesResults> compute_percentiles() const {
    std::vector<SeriesResults> results(points_.size());
    for (std::size_t i = 0; i < points_.size(); ++i) {
      const std::vector<double> values = select_days(points_[i], -1, days_.back());
      for (const double percent : {0.0, 12.3, 50.0, 100.0}) {
        if (values.empty()) break;
        results[i][fmt::format("percentile(s, {})", percent)] = interpolate_rank(values, percent);
      }
    }
    return results;
  }

  /// Evaluates the expressions of the first cell, which has no NoData, and compares all cells.
  void expect_results(std::unique_ptr<Device> device, const std::vector<SeriesResults>& expected) {
    const std::vector texts(std::from_range, std::views::keys(expected[0]));
    const std::vector<ComputedBand> bands = harness.evaluate_expressions(std::move(device), texts);
    for (const auto& [text, band] : std::views::zip(texts, bands)) {
      for (const auto& [cell, results] : std::views::zip(band.cells, expected)) {
        const auto found = results.find(text);
        ASSERT_EQ(cell.has_value(), found != results.end()) << text;
        const double value = found != results.end() ? found->second : 0;
        const double tolerance = 1.2e-7 * std::abs(value) + (text.contains("sen") ? 0 : 1e-10);
        ASSERT_NEAR(static_cast<double>(cell.value_or(0)), value, tolerance) << text;
      }
    }
  }

  ExpressionHarness harness;

 private:
  std::vector<int> days_;
  std::vector<SeriesPoints> points_;  ///< By cell.
};

TEST_P(TimeSeries, WindowsGapsAndTrendsAgreeWithTheirDefinitions) {
  RandomSeries stack({3, 101}, CellType::f32, 14);
  stack.expect_results(release_device(), stack.compute_step_results());
}

TEST_P(TimeSeries, PercentilesOfLongStacksAgreeWithSorting) {
  RandomSeries stack({2, 37}, CellType::f64, 260);
  stack.expect_results(release_device(), stack.compute_percentiles());
  EXPECT_LT(stack.harness.plan.count_instructions(), 20);
}

TEST(TimeSeriesPlan, TheOperandsOfAStacksWindowsShareOneStage) {
  constexpr std::size_t step_count = 100;
  RandomSeries stack({2, 2}, CellType::f32, step_count);
  stack.harness.evaluate_expressions(cpu::make_device(), {"max(focal_max(s - mean(s)))"});
  EXPECT_EQ(stack.harness.plan.stages.size(), step_count + 2);
  EXPECT_LT(stack.harness.plan.count_instructions(), 40 * step_count);
}

TEST(TimeSeriesSource, CompilesUnderNvrtc) {
#ifdef TESSAR_HAS_NVRTC
  RandomSeries stack({2, 2}, CellType::f32, 260);
  stack.harness.evaluate_expressions(
      cpu::make_device(), {"rolling_mean(s, 3)[9]", "rolling_median(s, 3)[9]", "interpolate(s)[9]",
                           "trend(s)", "trend(s, 'theil_sen')", "median(s)"});
  for (const cuda::KernelSource& kernel :
       cuda::generate_kernels(stack.harness.plan, emulator::get_large_gpu())) {
    EXPECT_TRUE(cuda::compile_cubin(kernel.text, 90).starts_with("\177ELF"));
  }
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

}  // namespace
}  // namespace tessar
