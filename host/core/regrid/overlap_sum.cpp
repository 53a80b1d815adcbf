// Integrates each source row over the quadrangle that a target cell's corners form on the source.
#include "core/regrid/overlap_sum.hpp"

#include <array>
#include <cmath>
#include <vector>

#include "core/aligned_buffer.hpp"
#include "core/regrid/polygon.hpp"

namespace tessar::regrid {
namespace {

using Quadrangle = std::array<Point, 4>;

/// Returns the cells of `limit` that `bounds` overlaps.
Window find_overlapped_cells(const Bounds& bounds, const Window& limit) {
  const auto [low, high] = Bounds::from_window(limit);
  const auto top = static_cast<Index>(std::floor(std::clamp(bounds.low.y, low.y, high.y)));
  const auto left = static_cast<Index>(std::floor(std::clamp(bounds.low.x, low.x, high.x)));
  return {top,
          left,
          {static_cast<Index>(std::ceil(std::clamp(bounds.high.y, low.y, high.y))) - top,
           static_cast<Index>(std::ceil(std::clamp(bounds.high.x, low.x, high.x))) - left}};
}

/// Sets `weights` to the signed area of `corners` in each cell of `row`, from `first_column` on.
void compute_row_weights(const Quadrangle& corners, Index row, Index first_column,
                         std::span<double> weights) {
  std::ranges::fill(weights, 0);
  const auto top = static_cast<double>(row);
  for (std::size_t edge = 0; edge < corners.size(); ++edge) {
    const Point from = corners[edge];
    const Point to = corners[(edge + 1) % corners.size()];
    const double first_y = std::clamp(from.y, top, top + 1);
    const double last_y = std::clamp(to.y, top, top + 1);
    if (first_y == last_y) continue;
    const auto get_x = [&](double y) {
      return from.x - static_cast<double>(first_column) +
             (to.x - from.x) * (y - from.y) / (to.y - from.y);
    };
    const double first_x = get_x(first_y);
    const double last_x = get_x(last_y);
    double previous = integrate_ramp(first_x, last_x);
    for (std::size_t i = 0; i < weights.size() && previous > 0; ++i) {
      const auto right = static_cast<double>(i + 1);
      const double next = integrate_ramp(first_x - right, last_x - right);
      weights[i] += (last_y - first_y) * (previous - next);
      previous = next;
    }
  }
}

/// Adds the `cells` of the source window `strip` to `sum`, which has one value for each part of a
/// cell, weighted by their overlap with `corners`. `weights` is scratch space.
template <class Float>
void add_quadrangle(const Quadrangle& corners, const Float* cells, const Window& strip,
                    std::span<double> sum, std::vector<double>& weights) {
  const Window box = find_overlapped_cells(Bounds::from_points(corners), strip);
  if (box.empty()) return;
  weights.resize(box.shape.columns);
  for (Index row = box.row; row < box.get_end_row(); ++row) {
    compute_row_weights(corners, row, box.column, weights);
    const Index first = (row - strip.row) * strip.shape.columns + box.column - strip.column;
    for (Index i = 0; i < box.shape.columns; ++i) {
      const double weight = std::abs(weights[i]);
      const Float* cell = cells + (first + i) * std::ssize(sum);
      // A smaller weight is the rounding error of a cell that only touches the quadrangle.
      if (weight < 1e-7 || std::isnan(*cell)) continue;
      for (double& total : sum) total = (std::isnan(total) ? 0 : total) + weight * *cell++;
    }
  }
}

}  // namespace

void add_overlap_sums(Source& source, int band, const CoordinateMapper& to_source,
                      const Window& part, const Window& whole, std::span<double> sums) {
  const Index stride = part.shape.columns + 1;
  std::vector<double> x;
  std::vector<double> y;
  for (Index row = part.row; row <= part.get_end_row(); ++row) {
    for (Index column = part.column; column <= part.get_end_column(); ++column) {
      x.push_back(static_cast<double>(column));
      y.push_back(static_cast<double>(row));
    }
  }
  to_source(x, y);
  Bounds bounds;
  for (std::size_t i = 0; i < x.size(); ++i) {
    bounds = bounds.extend_to_cover({{x[i], y[i]}, {x[i], y[i]}});
  }
  const Window input = find_overlapped_cells(bounds, source.grid.get_full_extent());
  if (input.empty()) return;

  const CellFormat format = source.bands[band].format;
  const Index part_count = format.complex ? 2 : 1;
  constexpr Index max_strip_bytes = 16 << 20;
  const Index row_bytes = input.shape.columns * format.get_cell_bytes();
  const Index strip_rows = std::clamp<Index>(max_strip_bytes / row_bytes, 1, input.shape.rows);
  const AlignedBuffer cells(strip_rows * row_bytes);
  std::vector<double> weights;
  for (Index top = input.row; top < input.get_end_row(); top += strip_rows) {
    const Window strip =
        input.intersect_with({top, input.column, {strip_rows, input.shape.columns}});
    source.read_window(strip, std::array{BandCells{band, cells.get_pointer<std::byte>()}});
    for (Index i = 0; i < part.shape.count_cells(); ++i) {
      const Index row = i / part.shape.columns;
      const Index column = i % part.shape.columns;
      const Index a = row * stride + column;
      const Index b = a + stride;
      if (std::isnan(x[a] + x[a + 1] + x[b] + x[b + 1])) continue;
      const Quadrangle corners{
          {{x[a], y[a]}, {x[a + 1], y[a + 1]}, {x[b + 1], y[b + 1]}, {x[b], y[b]}}};
      const Window target = part.make_relative_to(whole).translate_by(row, column);
      const std::span sum =
          sums.subspan((target.row * whole.shape.columns + target.column) * part_count, part_count);
      format.type == CellType::f32
          ? add_quadrangle(corners, cells.get_pointer<float>(), strip, sum, weights)
          : add_quadrangle(corners, cells.get_pointer<double>(), strip, sum, weights);
    }
  }
}

}  // namespace tessar::regrid
