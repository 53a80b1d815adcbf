// Multiplies complex matrices as real ones: a panel holds each row of the right operand, and then
// that row times j.
#include "cpu/sar/panel_product.hpp"

#include <algorithm>
#include <array>

#include "core/parallel.hpp"
#include "core/simd_dispatch.hpp"
#include "kernels/portable.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sar/panel_product.cpp"
#include <hwy/foreach_target.h>
// This header must follow foreach_target.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

using PanelTag = hn::CappedTag<float, 16>;
/// A panel's row is two vectors of floats, which hold this many complex numbers.
constexpr Index panel_width = hn::MaxLanes(PanelTag{});
constexpr Index panel_depth = 128;
constexpr Index tile_height = 6;

using Panel = std::array<float, 4 * panel_width * panel_depth>;
using Tile = std::array<float, 2 * panel_width * tile_height>;

/// The columns and the terms of the product that one panel covers.
struct PanelRange {
  Index first_column;
  Index width;
  Index first_term;
  Index depth;
};

void pack_panel(const ComplexMatrix& right, RightOperand form, const PanelRange& range,
                Panel& panel) {
  const bool is_adjoint = form == RightOperand::adjoint;
  const Sample* const first = is_adjoint ? &right(range.first_column, range.first_term)
                                         : &right(range.first_term, range.first_column);
  const Index term_stride = is_adjoint ? 1 : right.get_column_count();
  const Index column_stride = is_adjoint ? right.get_column_count() : 1;
  const float sign = is_adjoint ? -1 : 1;
  if (range.width < panel_width) std::fill_n(panel.begin(), 4 * panel_width * range.depth, 0);
  for (Index term = 0; term < range.depth; ++term) {
    float* const row = panel.data() + 4 * panel_width * term;
    for (Index i = 0; i < range.width; ++i) {
      const Sample value = first[term * term_stride + i * column_stride];
      row[2 * i] = row[2 * (panel_width + i) + 1] = value.real();
      row[2 * i + 1] = sign * value.imag();
      row[2 * (panel_width + i)] = -sign * value.imag();
    }
  }
}

/// Multiplies `tile_height` rows of `left`, from `first_row` on, by `panel`.
void multiply_tile(const ComplexMatrix& left, Index first_row, const PanelRange& range,
                   const Panel& panel, Tile& tile) {
  const PanelTag tag;
  struct RowSums {
    hn::Vec<PanelTag> low;
    hn::Vec<PanelTag> high;
    const float* factors;
  };
  std::array<RowSums, tile_height> rows{};
  TESSAR_UNROLL
  for (Index i = 0; i < tile_height; ++i) {
    const Sample* cell = &left(std::min(first_row + i, left.get_row_count() - 1), range.first_term);
    rows[i] = {hn::Zero(tag), hn::Zero(tag), reinterpret_cast<const float*>(cell)};
  }
  for (Index term = 0; term < 2 * range.depth; ++term) {
    const auto low = hn::LoadU(tag, &panel[2 * panel_width * term]);
    const auto high = hn::LoadU(tag, &panel[2 * panel_width * term + panel_width]);
    TESSAR_UNROLL
    for (Index i = 0; i < tile_height; ++i) {
      const auto factor = hn::Set(tag, rows[i].factors[term]);
      rows[i].low = hn::MulAdd(factor, low, rows[i].low);
      rows[i].high = hn::MulAdd(factor, high, rows[i].high);
    }
  }
  TESSAR_UNROLL
  for (Index i = 0; i < tile_height; ++i) {
    hn::StoreU(rows[i].low, tag, &tile[2 * panel_width * i]);
    hn::StoreU(rows[i].high, tag, &tile[2 * panel_width * i + panel_width]);
  }
}

/// Computes the columns from `first_column` to `end_column` of `product`.
void multiply_column_range(const ComplexMatrix& left, const ComplexMatrix& right, RightOperand form,
                           Index first_column, Index end_column, ComplexMatrix& product) {
  alignas(64) Panel panel;  // NOLINT(*-member-init): pack_panel writes what is read
  alignas(64) Tile tile{};
  const auto [row_count, term_count] = left.get_shape();
  for (Index term = 0; term < term_count; term += panel_depth) {
    for (Index column = first_column; column < end_column; column += panel_width) {
      const PanelRange range{column, std::min(panel_width, end_column - column), term,
                             std::min(panel_depth, term_count - term)};
      pack_panel(right, form, range, panel);
      for (Index row = 0; row < row_count; row += tile_height) {
        multiply_tile(left, row, range, panel, tile);
        for (Index i = 0; i < std::min(tile_height, row_count - row); ++i) {
          auto* const target = reinterpret_cast<float*>(&product(row + i, column));
          const float* const sums = &tile[2 * panel_width * i];
          for (Index j = 0; j < 2 * range.width; ++j) {
            target[j] = term > 0 ? target[j] + sums[j] : sums[j];
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void multiply_panels(const ComplexMatrix& left, const ComplexMatrix& right, RightOperand form,
                     ComplexMatrix& product) {
  if (left.empty()) std::ranges::fill(product.get_cells(), 0);
  if (left.empty() || product.empty()) return;
  constexpr Index band = 32;
  const Index column_count = product.get_column_count();
  for_each_range(
      ceil_div(column_count, band), left.get_shape().count_cells(), [&](Index first, Index end) {
        TESSAR_DISPATCH(multiply_column_range)(left, right, form, first * band,
                                               std::min(column_count, end * band), product);
      });
}

}  // namespace tessar::cpu
#endif
