// Reductions over stacks and over whole rasters, against sorting and plain sums.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <random>

#include "cpu/cpu_backend.hpp"
#include "support/cells.hpp"
#include "support/each_backend.hpp"

// NOLINTBEGIN(bugprone-unchecked-optional-access)
namespace tessar {
namespace {

TESSAR_ON_EACH_BACKEND(Reducers);

/// Maps a reducer expression to its expected result for one cell.
using ExpectedValues = std::map<std::string, Cell>;

ScalarValue compute_percentile(const std::vector<ScalarValue>& sorted, double percent) {
  const ScalarValue position = static_cast<ScalarValue>(sorted.size() - 1) * percent / 100;
  return std::lerp(sorted[static_cast<std::size_t>(position)],
                   sorted[static_cast<std::size_t>(std::ceil(position))],
                   position - std::floor(position));
}

std::vector<ScalarValue> sort_valid_cells(const Cells& cells) {
  std::vector<ScalarValue> sorted;
  for (const Cell& cell : cells) {
    if (cell) sorted.push_back(*cell);
  }
  std::ranges::sort(sorted);
  return sorted;
}

/// Returns each reducer's expected result for one cell, whose value in each layer is in `layers`.
/// The keys are expressions in which @ stands for the stack.
ExpectedValues compute_expected_values(const Cells& layers) {
  const std::vector<ScalarValue> sorted = sort_valid_cells(layers);
  const auto count = static_cast<ScalarValue>(sorted.size());
  if (sorted.empty()) return {{"count(@)", 0}};
  const ScalarValue sum = std::accumulate(sorted.begin(), sorted.end(), 0.0L);
  ScalarValue squares = 0;
  for (const ScalarValue value : sorted) squares += (value - sum / count) * (value - sum / count);
  std::vector<ScalarValue> values = sorted;
  values.erase(std::ranges::unique(values).begin(), values.end());
  const auto by_count = [&](auto order, std::size_t rank) {
    std::vector<ScalarValue> ranked = values;
    std::ranges::stable_sort(ranked, order,
                             [&](ScalarValue value) { return std::ranges::count(sorted, value); });
    return rank <= ranked.size() ? Cell(ranked[rank - 1]) : Cell{};
  };
  const auto position = [&](ScalarValue value) {
    return std::ranges::find(layers, value) - layers.begin();
  };
  ExpectedValues expected_values{
      {"count(@)", count},
      {"sum(@)", sum},
      {"mean(@)", sum / count},
      {"variance(@)", squares / count},
      {"std(@, ddof=1)", count > 1 ? Cell(std::sqrt(squares / (count - 1))) : Cell{}},
      {"min(@)", sorted.front()},
      {"max(@)", sorted.back()},
      {"argmin(@)", position(sorted.front())},
      {"argmax(@)", position(sorted.back())},
      {"pick(@, argmax(-@))", sorted.front()},
      {"median(@)", compute_percentile(sorted, 50)},
      {"percentile(@, 30)", compute_percentile(sorted, 30)},
      {"percentile(@, 100)", sorted.back()},
      {"variety(@)", values.size()},
      {"majority(@)", by_count(std::greater{}, 1)},
      {"minority(@)", by_count(std::less{}, 1)}};
  if (layers.size() < 2) return expected_values;
  expected_values.insert({{"majority(@, 2)", by_count(std::greater{}, 2)},
                          {"minority(@, rank=2)", by_count(std::less{}, 2)},
                          {"max_n(@, 2)", count > 1 ? Cell(sorted.end()[-2]) : Cell{}},
                          {"min_n(@, 2)", count > 1 ? Cell(sorted[1]) : Cell{}}});
  return expected_values;
}

/// Describes a random test stack, whose values lie slightly above `centre`.
struct Stack {
  CellType type;
  int layers;
  ScalarValue centre;
  bool has_nodata;
};

/// Asserts equal NoData, and values equal within the type's rounding. `text` labels a failure.
void expect_reduction_near(const ComputedBand& actual, const Cells& expected,
                           const std::string& text) {
  const CellType type = actual.format.type;
  const double tolerance = type == CellType::f32 ? 1.2e-7 : type == CellType::f64 ? 1e-11 : 0;
  for (std::size_t cell = 0; cell < expected.size(); ++cell) {
    const ScalarValue expected_cell = expected[cell].value_or(0);
    ASSERT_EQ(actual.cells[cell].has_value(), expected[cell].has_value())
        << text << " in cell " << cell;
    // The reference's own variance of equal values is not quite 0.
    ASSERT_LE(std::abs(actual.cells[cell].value_or(0) - expected_cell),
              expected_cell < 1e-11 && expected_cell > 0 ? expected_cell
                                                         : tolerance * std::abs(expected_cell))
        << text << " in cell " << cell;
  }
}

/// Returns one layer of `stack`. The probability of NoData grows with the cell index.
Cells make_random_layer(const Stack& stack, Shape shape, std::mt19937& rng) {
  Cells cells(shape.count_cells());
  for (Index i = 0; i < shape.count_cells(); ++i) {
    const ScalarValue value =
        stack.centre + rng() % (i % 9 + 1) * (is_floating_point(stack.type) ? 1.1 : 1);
    if (!stack.has_nodata || rng() % 100 >= static_cast<unsigned>(i)) {
      cells[i] = try_convert_value(stack.type, value);
    }
  }
  return cells;
}

/// Compares every reducer on each of `stacks` with the reference.
void check_stacks(std::unique_ptr<Device> device, const std::vector<Stack>& stacks) {
  constexpr Shape shape{3, 50};
  std::mt19937 rng(5);
  ExpressionHarness sheet(shape);
  std::vector<std::string> texts;
  std::vector<Cells> expected;
  for (const Stack& stack : stacks) {
    const auto& [type, layers, centre, has_nodata] = stack;
    const std::string name = fmt::format("s{}", texts.size());
    std::vector<Cells> columns(shape.count_cells());
    for (int layer = 0; layer < layers; ++layer) {
      const Cells cells = make_random_layer(stack, shape, rng);
      for (Index i = 0; i < shape.count_cells(); ++i) columns[i].push_back(cells[i]);
      sheet.add_layer(name, {type}, cells,
                      has_nodata && !is_floating_point(type) ? Cell(1) : Cell{});
    }
    std::vector<ExpectedValues> expected_values(columns.size());
    std::ranges::transform(columns, expected_values.begin(), compute_expected_values);
    for (const auto& [form, first] : ExpectedValues(expected_values[0])) {
      std::string& text = texts.emplace_back(form);
      while (text.contains('@')) text.replace(text.find('@'), 1, name);
      expected.emplace_back();
      for (ExpectedValues& cell : expected_values) expected.back().push_back(cell[form]);
    }
  }
  const std::vector<ComputedBand> results = sheet.evaluate_expressions(std::move(device), texts);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    expect_reduction_near(results[i], expected[i], texts[i]);
  }
}

TEST_P(Reducers, SmallStacksAgreeWithSorting) {
  check_stacks(
      release_device(),
      {{CellType::u8, 4, 247, true}, {CellType::f32, 5, 1e7, true}, {CellType::f64, 3, 1e7, true}});
}

TEST_P(Reducers, StacksOfAnyDepthAndTypeAgreeWithSorting) {
  std::vector<Stack> stacks;
  for (const int layers : {1, 2, 3, 6, 7, 24, 37}) {
    stacks.insert(stacks.end(), {{CellType::i16, layers, -32768, true},
                                 {CellType::u16, layers, 14, false},
                                 {CellType::u32, layers, 4e9, true},
                                 {CellType::f32, layers, -3, true},
                                 {CellType::f64, layers, 0.1, true}});
  }
  check_stacks(release_device(), stacks);
}

constexpr Shape area{150, 700};

/// Returns random cells for `area`: a bimodal distribution near `centre`, with a fifth NoData.
Cells make_noise(CellType type, double centre, double spread) {
  std::mt19937 rng(3);
  Cells cells;
  for (Index i = 0; i < area.count_cells(); ++i) {
    const double value =
        centre + std::normal_distribution(i % 3 == 0 ? 4 * spread : 0, spread)(rng);
    cells.push_back(rng() % 5 == 0 ? Cell{} : decode_cell(type, encode_cell(type, value)));
  }
  return cells;
}

TEST_P(Reducers, WholeRasterStatisticsAreExact) {
  ExpressionHarness sheet(area);
  const std::map<std::string, Cells> inputs{{"d", make_noise(CellType::f64, 1e7, 0.01)},
                                            {"f", make_noise(CellType::f32, 0, 3)},
                                            {"n", make_noise(CellType::i32, -50, 1e5)}};
  sheet.add_layer("d", {CellType::f64}, inputs.at("d"));
  sheet.add_layer("f", {CellType::f32}, inputs.at("f"));
  sheet.add_layer("n", {CellType::i32}, inputs.at("n"), -2e9);
  std::vector<std::string> texts;
  std::vector<ScalarValue> expected;
  for (const auto& [name, cells] : inputs) {
    const std::vector<ScalarValue> sorted = sort_valid_cells(cells);
    const ScalarValue mean = std::accumulate(sorted.begin(), sorted.end(), 0.0L) / sorted.size();
    ScalarValue squares = 0;
    for (const ScalarValue value : sorted) squares += (value - mean) * (value - mean);
    const std::map<std::string, ScalarValue> expected_values{
        {"count({})", sorted.size()},
        {"mean({})", mean},
        {"variance({})", squares / sorted.size()},
        {"min({})", sorted.front()},
        {"max({})", sorted.back()},
        {"percentile({}, 0)", sorted.front()},
        {"percentile({}, 37.3)", compute_percentile(sorted, 37.3)}};
    for (const auto& [form, expected_value] : expected_values) {
      texts.push_back("float64(global_" + fmt::format(fmt::runtime(form), name) + ")");
      expected.push_back(expected_value);
    }
  }
  const std::vector<ComputedBand> results = sheet.evaluate_expressions(release_device(), texts);
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const double tolerance = texts[i].contains("variance(d") ? 1e-8 : 1e-13;
    EXPECT_LE(std::abs(results[i].cells.back().value() - expected[i]),
              tolerance * std::abs(expected[i]))
        << texts[i];
  }
}

TEST(WholeRaster, ResultsAreBitIdenticalForAnyTiling) {
  ExpressionHarness sheet(area);
  sheet.add_layer("d", {CellType::f64}, make_noise(CellType::f64, 1e7, 1e3));
  const auto run = [&] {
    return sheet
        .evaluate_expressions(cpu::make_device(),
                              {"(d - global_mean(d)) / global_std(d - global_otsu(d))"})[0]
        .cells;
  };
  const Cells untiled = run();
  for (const double bytes : {3e4, 2e5, 1e6}) {
    sheet.memory = MemoryLimit(bytes);
    sheet.blocks = {.shape = {bytes < 1e6 ? 16 : 1, bytes < 1e6 ? 16 : area.columns},
                    .is_striped = bytes == 1e6};
    EXPECT_EQ(run(), untiled) << bytes;
  }
}

}  // namespace
}  // namespace tessar
// NOLINTEND(bugprone-unchecked-optional-access)
