// Tests that the CPU's fused ops apply to casts and masks, and that they are exact at the limits.
#include "cpu/raster/fused_ops.hpp"

#include <fmt/format.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "cpu/cpu_backend.hpp"
#include "cpu/simd/instruction_sets.hpp"
#include "support/cells.hpp"
#include "support/each_backend.hpp"

namespace tessar::fused_ops_test {
namespace {

using FusedOps = EachBackend;
INSTANTIATE_TEST_SUITE_P(, FusedOps, testing::ValuesIn(cpu::list_instruction_sets()),
                         [](const auto& test) { return test.param; });

/// Returns two chunks of ordinary cells, NoData, and the values of `T` around each limit of `type`.
template <class T>
Cells list_boundary_cells(CellType type) {
  constexpr T infinity = std::numeric_limits<T>::infinity();
  Cells cells(128, 7.75);
  cells.insert(cells.end(), {Cell{}, infinity, -infinity});
  for (const ScalarValue limit : {get_type_min(type), ScalarValue{0}, get_type_max(type)}) {
    for (const ScalarValue offset : {-1.0L, -0.5L, 0.0L, 0.5L, 1.0L}) {
      const auto value = static_cast<T>(limit + offset);
      cells.insert(cells.end(),
                   {std::nextafter(value, -infinity), value, std::nextafter(value, infinity)});
    }
  }
  return cells;
}

/// Returns the number of instructions with the fused `op` in the only stage of `plan`.
std::ptrdiff_t count_fused(const Plan& plan, cpu::FusedOp op) {
  return std::ranges::count(cpu::fuse_ops(plan.stages.at(0).program).instructions, op,
                            cpu::get_fused_op);
}

template <class T>
void check_cast(const std::string& name, CellType type) {
  SCOPED_TRACE(fmt::format("{} of {}-byte cells", name, sizeof(T)));
  const Cells cells = list_boundary_cells<T>(type);
  ExpressionHarness harness({1, std::ssize(cells)});
  harness.add_layer("a", {get_cell_type<T>()}, cells);
  const Cells actual = harness.evaluate_expressions(cpu::make_device(), {name + "(a)"})[0].cells;
  Cells expected = cells;
  unsigned long long saturated_count = 0;
  for (Cell& cell : expected) {
    if (!cell) continue;
    const ScalarValue truncated = std::trunc(*cell);
    cell = std::clamp(truncated, get_type_min(type), get_type_max(type));
    saturated_count += cell != truncated ? 1 : 0;
  }
  EXPECT_EQ(actual, expected);
  EXPECT_EQ(harness.exception_counts.get(CellException::saturation), saturated_count);
  EXPECT_EQ(count_fused(harness.plan, cpu::FusedOp::saturate), 1);
  EXPECT_EQ(count_fused(harness.plan, cpu::FusedOp::is_outside), 1);
}

TEST_P(FusedOps, CastsTruncateSaturateAndCountAtTheLimits) {
  using enum CellType;
  for (const auto& [name, type] : {std::pair{"uint8", u8},
                                   {"int8", i8},
                                   {"uint16", u16},
                                   {"int16", i16},
                                   {"uint32", u32},
                                   {"int32", i32},
                                   {"uint64", u64},
                                   {"int64", i64}}) {
    check_cast<float>(name, type);
    check_cast<double>(name, type);
  }
}

TEST_P(FusedOps, ClipAndMasksKeepNodata) {
  ExpressionHarness harness({1, 4});
  harness.add_layer("a", {CellType::f32}, {-1, 0.5, Cell{}, 3});
  harness.add_layer("b", {CellType::f32}, {Cell{}, 1, 1, 1});
  const auto results = harness.evaluate_expressions(
      cpu::make_device(), {"clip(a, 0.25, 2)", "real(complex(a, b))", "undefined(a)"});
  EXPECT_EQ(results[0].cells, (Cells{0.25, 0.5, Cell{}, 2}));
  EXPECT_EQ(results[1].cells, (Cells{Cell{}, 0.5, Cell{}, 3}));
  EXPECT_EQ(results[2].cells, (Cells{0, 0, 1, 0}));
  for (const auto op : {cpu::FusedOp::clip, cpu::FusedOp::mask_unordered, cpu::FusedOp::is_nan}) {
    EXPECT_EQ(count_fused(harness.plan, op), 1) << std::to_underlying(op);
  }
}

}  // namespace
}  // namespace tessar::fused_ops_test
