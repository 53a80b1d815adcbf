// Cell ops on every back end, against scalar evaluations that share no code with them.
#include <gtest/gtest.h>

#include <cmath>
#include <complex>
#include <ranges>

#include "cpu/cpu_backend.hpp"
#include "cuda/raster/cell_source.hpp"
#include "cuda/runtime/nvrtc.hpp"
#include "expr/random_expressions.hpp"
#include "support/each_backend.hpp"

// NOLINTBEGIN(bugprone-unchecked-optional-access)
namespace tessar {
namespace {

TESSAR_ON_EACH_BACKEND(CellOps);

constexpr Shape sheet_shape{7, 43};

/// Random expressions with their inputs and expected cells.
struct Batch {
  ExpressionHarness sheet{sheet_shape};
  std::vector<ReferenceExpression> terms;
  std::vector<std::string> texts;

  Batch(unsigned seed, int count) {
    RandomExpressions random(sheet, sheet_shape, seed);
    while (std::ssize(terms) < count) {
      ReferenceExpression term = random.generate_any(1 + static_cast<int>(terms.size()) % 4);
      if (!overflows_float32(term.text)) texts.push_back(terms.emplace_back(std::move(term)).text);
    }
  }

  /// Returns whether the CPU rejects `text` for a float32 overflow, which would fail the batch.
  bool overflows_float32(const std::string& text) {
    try {
      // The CPU checks only after some op has overflowed, as one does in a batch. The second
      // expression overflows in cells that it does not select.
      sheet.evaluate_expressions(cpu::make_device(), {text, "where(f > 99, 0, f * f)"});
      return false;
    } catch (const Error& error) {
      return std::string_view(error.what()).contains("overflows float32");
    }
  }

  /// Evaluates all expressions on `device`, and asserts that each cell equals its expected value.
  void check_results(std::unique_ptr<Device> device) {
    const std::vector<ComputedBand> results = sheet.evaluate_expressions(std::move(device), texts);
    for (std::size_t i = 0; i < terms.size(); ++i) {
      const auto [actual, expected] = std::ranges::mismatch(results[i].cells, terms[i].cells);
      ASSERT_EQ(actual, results[i].cells.end())
          << texts[i] << " gives " << testing::PrintToString(*actual) << " for "
          << testing::PrintToString(*expected) << " in cell " << actual - results[i].cells.begin();
    }
  }
};

TEST_P(CellOps, RandomExpressionsAreExact) {
  Batch batch(1, 60);
  batch.check_results(release_device());
  EXPECT_LE(batch.sheet.plan.count_instructions(), cuda::max_unrolled_instructions);
}

TEST_P(CellOps, RandomExpressionsAreExactInAProgramTooLongToUnroll) {
  Batch batch(2, 1200);
  batch.check_results(release_device());
  EXPECT_GT(batch.sheet.plan.count_instructions(), cuda::max_unrolled_instructions);
}

/// Returns the `count` cells first, first + step, first + 2 * step, and so on.
Cells make_ramp(ScalarValue first, ScalarValue step, Index count = sheet_shape.count_cells()) {
  Cells cells;
  for (Index i = 0; i < count; ++i) cells.emplace_back(first + step * i);
  return cells;
}

// A GPU thread processes several cells when the program is this short.
TEST_P(CellOps, ShortProgramsReachTheLastCellOfEachWindow) {
  constexpr Shape large{301, 517};
  ExpressionHarness sheet(large);
  sheet.blocks.shape = {16, 256};
  Cells bytes = make_ramp(0, 1, large.count_cells());
  for (Cell& cell : bytes) cell = std::fmod(*cell, 251);
  sheet.add_layer("a", {CellType::u8}, bytes);
  const Cells cells =
      sheet.evaluate_expressions(release_device(), {"uint8(a + row() - col())"})[0].cells;
  unsigned saturated = 0;
  for (Index i = 0; i < large.count_cells(); ++i) {
    const Index sum = i % 251 + i / large.columns - i % large.columns;
    saturated += sum < 0 || sum > 255 ? 1 : 0;
    ASSERT_EQ(cells[i], std::clamp<Index>(sum, 0, 255)) << i;
  }
  EXPECT_EQ(sheet.exception_counts.get(CellException::saturation), saturated);
}

/// Returns each math function's expression, with @ for the operand, and its reference function.
const std::vector<std::pair<std::string, ScalarValue (*)(ScalarValue)>>& get_library_functions() {
  static const std::vector<std::pair<std::string, ScalarValue (*)(ScalarValue)>> all{
      {"exp(@)", expl},
      {"expm1(@)", expm1l},
      {"log(@)", logl},
      {"log1p(@)", log1pl},
      {"log2(@)", log2l},
      {"log10(@)", log10l},
      {"sin(@)", sinl},
      {"cos(@)", cosl},
      {"tan(@)", tanl},
      {"asin(@)", asinl},
      {"acos(@)", acosl},
      {"atan(@)", atanl},
      {"sinh(@)", sinhl},
      {"cosh(@)", coshl},
      {"tanh(@)", tanhl},
      {"atan2(@, -1.5)", [](ScalarValue x) { return atan2l(x, -1.5); }},
      {"hypot(@, 3)", [](ScalarValue x) { return hypotl(x, 3); }},
      {"@ ** 1.5", [](ScalarValue x) { return powl(x, 1.5); }},
      {"10.0 ** @", [](ScalarValue x) { return powl(10, x); }},
      {"@ ** -3", [](ScalarValue x) { return powl(x, -3); }},
      {"@ % -0.75", [](ScalarValue x) { return x + 0.75 * floorl(x / -0.75); }},
      {"@ // 0.1875", [](ScalarValue x) { return floorl(x / 0.1875); }}};
  return all;
}

/// Adds `cells` as the inputs f and d, and returns each math library function applied to each.
std::vector<std::string> make_library_expressions(ExpressionHarness& sheet, const Cells& cells) {
  sheet.add_layer("f", {CellType::f32}, cells);
  sheet.add_layer("d", {CellType::f64}, cells);
  std::vector<std::string> texts;
  for (const auto& [form, function] : get_library_functions()) {
    for (const char name : {'f', 'd'}) std::ranges::replace(texts.emplace_back(form), '@', name);
  }
  return texts;
}

TEST_P(CellOps, LibraryFunctionsAreWithinFourUnitsInTheLastPlace) {
  ExpressionHarness sheet(sheet_shape);
  Cells cells = make_ramp(-4, 1.0 / 32);
  cells[1].reset();
  const std::vector<std::string> texts = make_library_expressions(sheet, cells);
  const std::vector<ComputedBand> results = sheet.evaluate_expressions(release_device(), texts);
  for (std::size_t i = 0; i < results.size(); ++i) {
    ASSERT_EQ(results[i].format.type, i % 2 == 0 ? CellType::f32 : CellType::f64);
    for (std::size_t cell = 0; cell < cells.size(); ++cell) {
      const ScalarValue expected =
          cells[cell] ? get_library_functions()[i / 2].second(*cells[cell]) : expr::not_a_number;
      const Cell actual = results[i].cells[cell];
      ASSERT_EQ(actual.has_value(), std::isfinite(expected)) << texts[i] << " in cell " << cell;
      if (!actual) continue;
      const ScalarValue unit =
          std::ldexp(1.0L, std::ilogb(expected == 0 ? 1e-30 : expected) - (i % 2 == 0 ? 23 : 52));
      ASSERT_LE(std::abs(*actual - expected), 4 * unit) << texts[i] << " in cell " << cell;
    }
  }
}

TEST_P(CellOps, WellKnownValuesAreExact) {
  ExpressionHarness sheet({1, 1});
  sheet.add_layer("f", {CellType::f32}, {1});
  const std::vector<std::pair<std::string, float>> known{
      {"log10(1000 * f)", 3},     {"log2(8 * f)", 3},           {"from_db(30 * f)", 1000},
      {"degrees(atan(f))", 45},   {"degrees(asin(f))", 90},     {"acos(f)", 0},
      {"degrees(acos(-f))", 180}, {"degrees(atan2(f, f))", 45}, {"degrees(atan2(0, -f))", 180},
      {"tanh(500 * f)", 1},       {"cosh(f - 1)", 1},           {"sinh(1e-20 * f)", 1e-20F}};
  const auto texts = std::views::keys(known);
  const std::vector<ComputedBand> results =
      sheet.evaluate_expressions(release_device(), {texts.begin(), texts.end()});
  for (std::size_t i = 0; i < known.size(); ++i) {
    EXPECT_EQ(results[i].cells[0], known[i].second) << known[i].first;
  }
}

TEST_P(CellOps, FloatsSaturateAtTheLimitsOfWideIntegers) {
  ExpressionHarness sheet({1, 5});
  sheet.add_layer("f", {CellType::f32}, {0x1p31 - 128, 0x1p31, -0x1p31, 0x1p64, -0.5});
  const auto results =
      sheet.evaluate_expressions(release_device(), {"int32(f)", "uint32(f)", "uint64(f)"});
  EXPECT_EQ(results[0].cells, (Cells{0x1p31 - 128, 0x1p31 - 1, -0x1p31, 0x1p31 - 1, 0}));
  EXPECT_EQ(results[1].cells, (Cells{0x1p31 - 128, 0x1p31, 0, 0x1p32 - 1, 0}));
  EXPECT_EQ(results[2].cells, (Cells{0x1p31 - 128, 0x1p31, 0, 0x1p64L - 1, 0}));
}

TEST_P(CellOps, ComplexCellsFollowTheStandardLibrary) {
  using Complex = std::complex<double>;
  ExpressionHarness sheet(sheet_shape);
  Cells parts = make_ramp(-300, 1, 2 * sheet_shape.count_cells());
  for (std::size_t i = 0; i < parts.size(); i += 2) parts[i] = static_cast<int>(i * 7 % 23) - 11;
  parts[0] = parts[1] = parts[2] = 0;
  sheet.add_layer("z", {CellType::i16, true}, parts, 0);
  const auto results = sheet.evaluate_expressions(
      release_device(), {"z * conj(z + 2j) / (z - 0.5)", "sqrt(z)", "exp(z / 100) ** 2", "log(z)"});
  for (const ComputedBand& result : results) EXPECT_FALSE(result.cells[0] || result.imaginary[0]);
  for (Index i = 1; i < sheet_shape.count_cells(); ++i) {
    const Complex z(*parts[2 * i], *parts[2 * i + 1]);
    const std::array expected{z * std::conj(z + Complex(0, 2)) / (z - 0.5), std::sqrt(z),
                              std::exp(z / 50.0), std::log(z)};
    for (std::size_t k = 0; k < expected.size(); ++k) {
      const Complex actual(results[k].cells[i].value(), results[k].imaginary[i].value());
      ASSERT_LE(std::abs(actual - expected.at(k)), 2e-6 * std::abs(expected.at(k)))
          << k << " of " << z;
    }
  }
}

TEST_P(CellOps, OverflowCountsOnlyWhereItsResultIsUsed) {
  ExpressionHarness sheet({1, 5});
  sheet.add_layer("f", {CellType::f32}, {3e38, 1, expr::infinity, {}, 200});
  sheet.add_layer("n", {CellType::i64}, {0x1p40, 3, -0x1p31, {}, 0}, 0x1p50);
  runtime::StageExecutor executor(
      runtime::DeviceSelector({runtime::DeviceRequest::Kind::cpu}, release_device()));
  const auto results =
      sheet.evaluate_expressions(executor, {"where(f > 99, 0, exp(f))", "where(n > 9, -1, n * n)"});
  EXPECT_EQ(results[1].cells, (Cells{-1, 9, 0x1p62, {}, 0}));
  EXPECT_THROW(sheet.evaluate_expressions(executor, {"1 / (f * 10)"}), Error);
  EXPECT_THROW(sheet.evaluate_expressions(executor, {"n * n"}), Error);
}

TEST_P(CellOps, NegativeConstantsAreSubtractedExactlyFromUnsignedCells) {
  ExpressionHarness sheet({1, 2});
  sheet.add_layer("u", {CellType::u64}, {0, 0x1p40});
  EXPECT_EQ(sheet.evaluate_expressions(release_device(), {"u - (-1)"})[0].cells,
            (Cells{1, 0x1p40 + 1}));
}

TEST(CellSource, CompilesUnderNvrtc) {
#ifdef TESSAR_HAS_NVRTC
  const auto compiles = [](const Plan& plan, int capability) {
    EXPECT_TRUE(cuda::compile_cubin(cuda::generate_kernels(plan, {})[0].text, capability)
                    .starts_with("\177ELF"));
  };
  for (const auto& [seed, count] :
       {std::pair{1, 60}, std::pair{2, 1200}, std::pair{3, 1}, std::pair{4, 3}}) {
    Batch batch(seed, count);
    batch.check_results(cpu::make_device());
    compiles(batch.sheet.plan, seed == 2 ? 75 : 90);
  }
  ExpressionHarness sheet(sheet_shape);
  std::vector<std::string> texts = make_library_expressions(sheet, make_ramp(0, 0.1));
  sheet.add_layer("z", {CellType::f32, true}, make_ramp(0, 1, 2 * sheet_shape.count_cells()));
  texts.insert(texts.end(),
               {"z * z", "median(f, f + 1, d)", "variance(f, d) + min(f, d) + max(f, d)"});
  sheet.evaluate_expressions(cpu::make_device(), texts);
  compiles(sheet.plan, 90);
  EXPECT_THROW(cuda::compile_cubin("not CUDA", 90), Error);
#else
  GTEST_SKIP() << "built without CUDA";
#endif
}

}  // namespace
}  // namespace tessar
// NOLINTEND(bugprone-unchecked-optional-access)
