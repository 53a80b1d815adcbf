// Tests window ops on every back end against a brute-force loop over each window.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numeric>
#include <random>
#include <set>

#include "cpu/cpu_backend.hpp"
#include "cuda/raster/cell_source.hpp"
#include "cuda/raster/filter_source.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "emulator/emulated_runtime.hpp"
#include "support/cells.hpp"
#include "support/each_backend.hpp"

// NOLINTBEGIN(bugprone-unchecked-optional-access)
namespace tessar {
namespace {

TESSAR_ON_EACH_BACKEND(Windows);

/// A single-layer test raster in row-major order. Cells outside it read as NoData.
struct Raster {
  Shape shape;
  Cells cells;

  [[nodiscard]] Cell get_cell(Index row, Index column) const {
    const bool inside = row >= 0 && row < shape.rows && column >= 0 && column < shape.columns;
    return inside ? cells[row * shape.columns + column] : Cell{};
  }
};

/// Returns a raster with few distinct values, and with NoData cells and one NoData region on the
/// left.
Raster make_raster_with_nodata(Shape shape, CellType type, double centre) {
  std::mt19937 rng(shape.count_cells());
  Raster raster{shape};
  for (Index i = 0; i < shape.count_cells(); ++i) {
    const auto [row, column] = std::div(i, shape.columns);
    const bool is_nodata = column < 60 && shape.count_cells() > 1 &&
                           (rng() % 6 == 0 || (row > 8 && column > 25 && column < 38));
    raster.cells.push_back(
        is_nodata ? Cell{}
                  : decode_cell(
                        type, encode_cell(
                                  type, centre + rng() % 7 * (is_floating_point(type) ? 1.3 : 1))));
  }
  return raster;
}

/// A focal window: its expression, its radius in cells, and a predicate that tells whether it
/// contains the cell at an offset from its centre.
struct WindowShape {
  std::string text;
  int radius;
  bool (*contains)(int up, int right);
};

const std::vector<WindowShape>& get_window_shapes() {
  static const std::vector<WindowShape> all{
      {"square(1)", 1, [](int, int) { return true; }},
      {"square(2)", 2, [](int, int) { return true; }},
      {"square(5)", 5, [](int, int) { return true; }},
      {"square(0)", 0, [](int, int) { return true; }},
      {"square(17)", 17, [](int, int) { return true; }},
      {"circle(5.5)", 5, [](int up, int right) { return up * up + right * right <= 30; }},
      {"nesw(2)", 2, [](int up, int right) { return up == 0 || right == 0; }},
      {"annulus(5, 8)", 8,
       [](int up, int right) {
         return up * up + right * right >= 25 && up * up + right * right <= 64;
       }},
      {"wedge(12, 300, 90)", 12, [](int up, int right) {
         return up * up + right * right <= 144 && right >= 0 &&
                (up >= 0 || up * up <= 3 * right * right);
       }}};
  return all;
}

constexpr std::array forms{"focal_sum({}, {}, '{}')",        "focal_mean({}, {}, '{}')",
                           "focal_min({}, {}, '{}')",        "focal_max({}, {}, '{}')",
                           "focal_std({}, {}, target='{}')", "focal_variance({}, {}, 1, '{}')",
                           "focal_median({}, {}, '{}')",     "focal_percentile({}, {}, 85, '{}')",
                           "focal_mode({}, {}, '{}')",       "focal_variety({}, {}, '{}')",
                           "focal_count({}, {}, '{}')"};

/// One cell's result for each focal function in `forms`.
using Statistics = std::array<Cell, forms.size()>;

/// Returns the expected result of each of `forms` at `cell`, by brute force.
Statistics compute_statistics(const Raster& raster, const WindowShape& window, Index cell) {
  std::vector<ScalarValue> sorted;
  for (int up = -window.radius; up <= window.radius; ++up) {
    for (int right = -window.radius; right <= window.radius; ++right) {
      const Cell value =
          raster.get_cell(cell / raster.shape.columns - up, cell % raster.shape.columns + right);
      if (value && window.contains(up, right)) sorted.push_back(*value);
    }
  }
  if (sorted.empty()) return {{{}, {}, {}, {}, {}, {}, {}, {}, {}, {}, 0}};
  std::ranges::sort(sorted);
  const auto count = static_cast<ScalarValue>(sorted.size());
  ScalarValue above = 0;
  ScalarValue squares = 0;
  std::map<ScalarValue, int> counts;
  for (const ScalarValue value : sorted) above += value - sorted[0];
  for (const ScalarValue value : sorted) squares += std::pow(value - sorted[0] - above / count, 2);
  for (const ScalarValue value : sorted) ++counts[value];
  const auto percentile = [&](ScalarValue percent) {
    const ScalarValue position = (count - 1) * percent / 100;
    return std::lerp(sorted[static_cast<std::size_t>(position)],
                     sorted[static_cast<std::size_t>(std::ceil(position))],
                     position - std::floor(position));
  };
  return {
      count * sorted[0] + above,
      sorted[0] + above / count,
      sorted.front(),
      sorted.back(),
      std::sqrt(squares / count),
      count > 1 ? Cell(squares / (count - 1)) : Cell{},
      percentile(50),
      percentile(85),
      std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first,
      counts.size(),
      count};
}

/// Asserts equal NoData, and values equal within the type's rounding, relative to a magnitude of at
/// least `floor`. `text` labels a failure.
void expect_near(const ComputedBand& actual, const Cells& expected, const std::string& text,
                 ScalarValue floor = 0) {
  const CellType type = actual.format.type;
  const double tolerance = type == CellType::f32 ? 2e-7 : type == CellType::f64 ? 1e-12 : 0;
  ASSERT_EQ(actual.cells.size(), expected.size()) << text;
  for (std::size_t cell = 0; cell < expected.size(); ++cell) {
    ASSERT_EQ(actual.cells[cell].has_value(), expected[cell].has_value())
        << text << " in cell " << cell;
    if (actual.cells[cell] == expected[cell]) continue;
    ASSERT_LE(std::abs(*actual.cells[cell] - *expected[cell]),
              tolerance * std::max(std::abs(*expected[cell]), floor))
        << text << " in cell " << cell;
  }
}

/// Compares each focal function and target with the reference, for each of the `chosen` shapes.
void check_statistics(runtime::StageExecutor& executor, Shape shape, CellType type, double centre,
                      std::span<const WindowShape> chosen) {
  const Raster raster = make_raster_with_nodata(shape, type, centre);
  ExpressionHarness sheet(shape);
  sheet.add_layer("a", {type}, raster.cells, is_floating_point(type) ? Cell{} : 1);
  std::vector<std::string> texts;
  std::vector<Cells> expected;
  for (const WindowShape& window : chosen) {
    std::vector<Statistics> all;
    all.reserve(shape.count_cells());
    for (Index cell = 0; cell < shape.count_cells(); ++cell) {
      all.push_back(compute_statistics(raster, window, cell));
    }
    for (std::size_t index = 0; index < 3 * forms.size(); ++index) {
      const std::string target = std::array{"data", "all", "nodata"}.at(index % 3);
      texts.push_back(fmt::format(fmt::runtime(forms.at(index / 3)), "a", window.text, target));
      Cells& cells = expected.emplace_back(raster.cells);
      for (Index cell = 0; cell < shape.count_cells(); ++cell) {
        if (target == "all" || cells[cell].has_value() == (target == "data")) {
          cells[cell] = all[cell].at(index / 3);
        }
      }
    }
  }
  const std::vector<ComputedBand> results = sheet.evaluate_expressions(executor, texts);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    expect_near(results[i], expected[i], texts[i] + " on " + shape.to_string());
  }
}

/// Returns a selector that always chooses `device`.
runtime::DeviceSelector make_selector(std::unique_ptr<Device> device) {
  return {{runtime::DeviceRequest::Kind::cpu}, std::move(device)};
}

TEST_P(Windows, EveryOpShapeAndTargetMatchesBruteForce) {
  runtime::StageExecutor executor(make_selector(release_device()));
  // Compiling kernels dominates an emulator's time, so the two emulated GPUs divide the shapes.
  // Each still runs every tiled algorithm in its own thread order.
  const std::set<std::string> large_gpu_shapes{"square(1)", "square(5)", "nesw(2)",
                                               "wedge(12, 300, 90)"};
  std::vector<WindowShape> windows = get_window_shapes();
  std::erase_if(windows, [&](const WindowShape& window) {
    return GetParam() ==
           (large_gpu_shapes.contains(window.text) ? "emulated_small" : "emulated_large");
  });
  for (const Shape shape : {Shape{1, 1}, Shape{3, 2}, Shape{15, 40}}) {
    check_statistics(executor, shape, CellType::f32, 1e7, windows);
  }
}

// The two emulated GPUs divide the types.
TEST_P(Windows, OtherTypesAndWideRastersMatchBruteForce) {
  runtime::StageExecutor executor(make_selector(release_device()));
  const std::span all = get_window_shapes();
  if (GetParam() != "emulated_small") {
    check_statistics(executor, {5, 1700}, CellType::f64, -1e7, all.subspan(1, 1));
    check_statistics(executor, {9, 11}, CellType::u8, 249, all.first(1));
    check_statistics(executor, {4, 5}, CellType::i64, 0x1p58, all.first(1));
  }
  if (GetParam() != "emulated_large") {
    check_statistics(executor, {7, 9}, CellType::u16, 60000, all.subspan(1, 3));
  }
}

TEST_P(Windows, AnExtremeCellChangesOnlyTheWindowsThatContainIt) {
  constexpr Shape shape{40, 50};
  runtime::StageExecutor executor(make_selector(release_device()));
  std::vector<std::string> rows(23, fmt::format("[{}]", fmt::join(std::vector(23, 0.25), ", ")));
  rows[3].replace(1, 4, "0.75");
  const std::vector<std::string> texts{"focal_mean(a, square(11))", "focal_sum(a, circle(11))",
                                       "focal_std(a, square(11))", "gaussian(a, 2.75)",
                                       fmt::format("convolve(a, [{}])", fmt::join(rows, ", "))};
  const auto run = [&](ScalarValue corner) {
    Raster raster = make_raster_with_nodata(shape, CellType::f32, 3);
    raster.cells[0] = corner;
    ExpressionHarness sheet(shape);
    sheet.add_layer("a", {CellType::f32}, raster.cells);
    return sheet.evaluate_expressions(executor, texts);
  };
  const std::vector<ComputedBand> baseline = run(5);
  for (const ScalarValue corner : {1e30L, expr::infinity}) {
    std::vector<ComputedBand> changed = run(corner);
    for (std::size_t i = 0; i < texts.size(); ++i) {
      EXPECT_GT(changed[i].cells[0].value_or(corner), 1e25) << texts[i];
      for (Index cell = 0; cell < shape.count_cells(); ++cell) {
        if (cell / shape.columns <= 11 && cell % shape.columns <= 11) {
          changed[i].cells[cell] = baseline[i].cells[cell];
        }
      }
      expect_near(changed[i], baseline[i].cells, texts[i]);
    }
  }
}

/// The reference convolution, which treats missing cells as the manual specifies.
Cells compute_convolution(const Raster& raster, const std::vector<std::vector<double>>& kernel) {
  const Index rows = std::ssize(kernel) / 2;
  const Index columns = std::ssize(kernel[0]) / 2;
  Cells cells = raster.cells;
  for (Index cell = 0; cell < raster.shape.count_cells(); ++cell) {
    ScalarValue sum = 0;
    ScalarValue present = 0;
    ScalarValue all = 0;
    bool negative = false;
    for (Index i = 0; cells[cell] && i < (2 * rows + 1) * (2 * columns + 1); ++i) {
      const auto [down, right] = std::div(i, 2 * columns + 1);
      const Cell value = raster.get_cell(cell / raster.shape.columns + rows - down,
                                         cell % raster.shape.columns + columns - right);
      const double weight = kernel[down][right];
      sum += weight * value.value_or(0);
      present += value ? weight : 0;
      all += weight;
      negative = negative || weight < 0;
    }
    if (cells[cell]) {
      cells[cell] = negative                   ? sum + (all - present) * *cells[cell]
                    : std::abs(all - 1) < 1e-3 ? sum / present * all
                                               : sum;
    }
  }
  return cells;
}

TEST_P(Windows, ConvolutionsAgreeWithSumsOfProducts) {
  const Raster raster = make_raster_with_nodata({45, 90}, CellType::f64, 2);
  ExpressionHarness sheet(raster.shape);
  sheet.add_layer("a", {CellType::f64}, raster.cells);
  std::mt19937 rng(9);
  std::vector<std::vector<std::vector<double>>> kernels{{{1, 2, 3}, {4, 5, 6}, {7, 8, 9}},
                                                        {{1, -2, 0, 4, 1}},
                                                        {{0.25}, {0.5}, {0.25}},
                                                        {},
                                                        {},
                                                        {},
                                                        {},
                                                        {}};
  for (int row = 0; row < 23; ++row) {
    for (auto& kernel : std::span(kernels).subspan(3)) kernel.emplace_back();
    for (int column = 0; column < 25; ++column) {
      kernels[3].back().push_back((row + 1) * (30 - column) / 8.0);
      kernels[4].back().push_back(static_cast<int>(rng() % 64) / 16.0 - 1.03125);
      // Kernels 5 (with a row of zeros) and 6 (an average) are separable. The average 7 is not.
      kernels[5].back().push_back((row - 4) * (9.5 - column));
      kernels[6].back().push_back((row + 1) * (column + 1) / (276.0 * 325));
      kernels[7].back().push_back((row + column + 1) / (24.0 * 23 * 25));
    }
  }
  std::vector<std::string> texts;
  texts.reserve(kernels.size());
  for (const auto& kernel : kernels) texts.push_back(fmt::format("convolve(a, {})", kernel));
  const std::vector<ComputedBand> results = sheet.evaluate_expressions(release_device(), texts);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    expect_near(results[i], compute_convolution(raster, kernels[i]), texts[i].substr(0, 40), 1000);
  }
  EXPECT_TRUE(std::ranges::any_of(sheet.plan.stages, [](const PlanStage& stage) {
    return stage.filter && stage.filter->get_fft_size() > 0;
  }));
}

/// Returns expressions on the input `a` that chain window functions, to cover each algorithm.
const std::vector<std::string>& get_chained_expressions() {
  static const std::vector<std::string> all{
      "s = slope(a * 3); where(s > 30, focal_mean(s, circle(3)), focal_max(shift(a, 2, -3)))",
      "focal_median(focal_std(a, square(6)) - gaussian(a, 1), square(2))",
      "focal_mean(a, square(20))", "focal_percentile(hillshade(a), square(4), 20)",
      "lee(abs(a), square(1))"};
  return all;
}

TEST_P(Windows, ResultsAreBitIdenticalForAnyTiling) {
  const Raster raster = make_raster_with_nodata({70, 530}, CellType::f32, 2);
  ExpressionHarness sheet(raster.shape);
  sheet.add_layer("a", {CellType::f32}, raster.cells);
  runtime::StageExecutor executor(make_selector(release_device()));
  std::vector<std::string> texts = get_chained_expressions();
  if (GetParam().starts_with("emulated")) texts.resize(3);
  const std::vector<ComputedBand> untiled = sheet.evaluate_expressions(executor, texts);
  sheet.memory = MemoryLimit(5e6);
  const std::vector<ComputedBand> tiled = sheet.evaluate_expressions(executor, texts);
  EXPECT_GE(sheet.tiling.get_shard_count(), 6);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    EXPECT_TRUE(tiled[i].cells == untiled[i].cells) << texts[i];
  }
}

TEST_P(Windows, FocalOfMultilookUsesBlockMeans) {
  const Raster raster = make_raster_with_nodata({23, 41}, CellType::u16, 7);
  ExpressionHarness sheet(raster.shape);
  sheet.add_layer("a", {CellType::u16}, raster.cells, 0);
  Raster coarse{{7, 10}};
  for (Index cell = 0; cell < coarse.shape.count_cells(); ++cell) {
    ScalarValue sum = 0;
    int count = 0;
    for (Index i = 0; i < 12; ++i) {
      const Cell value = raster.get_cell(cell / 10 * 3 + i / 4 - 1, cell % 10 * 4 + i % 4);
      sum += value.value_or(0);
      count += value ? 1 : 0;
    }
    coarse.cells.push_back(count > 0 ? Cell(sum / count) : Cell{});
  }
  Cells expected;
  for (Index cell = 0; cell < coarse.shape.count_cells(); ++cell) {
    expected.push_back(compute_statistics(coarse, get_window_shapes()[0], cell)[3]);
  }
  const std::string text = "focal_max(multilook(shift(a, 1, 0), 3, 4), square(1), 'all')";
  expect_near(sheet.evaluate_expressions(release_device(), {text})[0], expected, text);
}

TEST(WindowSource, CompilesUnderNvrtc) {
#ifdef TESSAR_HAS_NVRTC
  ExpressionHarness sheet({8, 8});
  sheet.add_layer("a", {CellType::f32}, Cells(64, 1));
  sheet.add_layer("d", {CellType::f64}, Cells(64, 1));
  std::vector<std::string> texts{"multilook(focal_mean(a), 2, 2)"};
  sheet.evaluate_expressions(cpu::make_device(), texts);
  const Plan multilook_plan = sheet.plan;
  texts = get_chained_expressions();
  // Consecutive forms are similar, so each takes half of the windows, with both cell types.
  constexpr auto windows = std::to_array<std::pair<const char*, const char*>>(
      {{"a", "square(1)"}, {"d", "circle(6)"}, {"d", "square(2)"}, {"a", "square(7)"}});
  for (std::size_t index = 0; index < 2 * forms.size(); ++index) {
    const auto [name, shape] = windows.at(index % windows.size());
    texts.push_back(fmt::format(fmt::runtime(forms.at(index / 2)), name, shape, "data"));
  }
  sheet.evaluate_expressions(cpu::make_device(), texts);
  std::set<std::string> sources;
  for (const Plan& plan : {multilook_plan, sheet.plan}) {
    for (const cuda::KernelSource& kernel :
         cuda::generate_kernels(plan, emulator::get_large_gpu())) {
      sources.insert(kernel.text);
    }
  }
  for (const std::string& source : sources) {
    EXPECT_TRUE(cuda::compile_cubin(source, 90).starts_with("\177ELF"));
  }
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

}  // namespace
}  // namespace tessar
// NOLINTEND(bugprone-unchecked-optional-access)
