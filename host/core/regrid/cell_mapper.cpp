// Fits, subdivides and evaluates the bicubic patches of a cell mapper.
#include "core/regrid/cell_mapper.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "core/pool.hpp"
#include "core/regrid/polygon.hpp"
#include "kernels/resampling/job.hpp"

namespace tessar::regrid {
namespace {

/// The sides of the largest and the smallest patch, in target cells.
constexpr Index max_patch_side = 256;
constexpr Index min_patch_side = 16;

/// The most target cells of a piece. Its positions then fit in a core's cache.
constexpr Index max_piece_cells = 2 * max_patch_side * max_patch_side;

/// The coefficients of a polynomial on the interval from 0 to 1, the constant first.
using Cubic = std::array<double, 4>;
/// For each coefficient of a cubic along a row, its polynomial down the rows.
using Bicubic = std::array<Cubic, 4>;

/// The Chebyshev-Lobatto points at which a cubic is fitted.
constexpr Cubic fit_nodes{0, 0.25, 0.75, 1};
constexpr std::size_t fit_point_count = fit_nodes.size() * fit_nodes.size();

/// The points of the unit square at which the error of a fit is largest.
constexpr auto fit_test_points = std::to_array<Point>({{0.5, 0.5},
                                                       {0.5, 0},
                                                       {0, 0.5},
                                                       {1, 0.5},
                                                       {0.5, 1},
                                                       {0.125, 0.125},
                                                       {0.875, 0.125},
                                                       {0.125, 0.875},
                                                       {0.875, 0.875}});

/// Returns the polynomial that has `values` at `fit_nodes`, by divided differences.
Cubic fit_cubic(const Cubic& values) {
  const double first_slope = 4 * (values[1] - values[0]);
  const double middle_slope = 2 * (values[2] - values[1]);
  const double second = (middle_slope - first_slope) / 0.75;
  const double third = (4 * (values[3] - values[2]) - middle_slope) / 0.75 - second;
  return {values[0], first_slope - 0.25 * second + 0.1875 * third, second - third, third};
}

double evaluate_cubic(const Cubic& cubic, double t) {
  return ((cubic[3] * t + cubic[2]) * t + cubic[1]) * t + cubic[0];
}

/// Returns the polynomial that has the row-major `values` at the products of `fit_nodes`.
Bicubic fit_bicubic(std::span<const double> values) {
  Bicubic columns{};
  for (std::size_t row = 0; row < 4; ++row) {
    const std::span line = values.subspan(4 * row, 4);
    const Cubic cubic = fit_cubic({line[0], line[1], line[2], line[3]});
    for (std::size_t power = 0; power < 4; ++power) columns[power][row] = cubic[power];
  }
  std::ranges::transform(columns, columns.begin(), fit_cubic);
  return columns;
}

/// Returns the polynomial along the row at `t`.
Cubic slice_bicubic(const Bicubic& bicubic, double t) {
  Cubic cubic{};
  std::ranges::transform(bicubic, cubic.begin(),
                         [t](const Cubic& column) { return evaluate_cubic(column, t); });
  return cubic;
}

/// Returns the polynomials of x and y that approximate `map` on `box`, if their errors at
/// `fit_test_points` are at most `tolerance`.
std::optional<std::array<Bicubic, 2>> fit_mapping(const CoordinateMapper& map, const Bounds& box,
                                                  double tolerance) {
  std::array<std::array<double, fit_point_count + fit_test_points.size()>, 2> samples{};
  for (std::size_t i = 0; i < samples[0].size(); ++i) {
    const Point point = i < fit_point_count ? Point{fit_nodes[i % 4], fit_nodes[i / 4]}
                                            : fit_test_points[i - fit_point_count];
    samples[0][i] = box.low.x + point.x * box.get_size().x;
    samples[1][i] = box.low.y + point.y * box.get_size().y;
  }
  map(samples[0], samples[1]);
  const std::array fits{fit_bicubic(samples[0]), fit_bicubic(samples[1])};
  for (std::size_t i = 0; i < fit_test_points.size(); ++i) {
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const auto [x, y] = fit_test_points[i];
      const double estimate = evaluate_cubic(slice_bicubic(fits[axis], y), x);
      if (!(std::abs(estimate - samples[axis][fit_point_count + i]) <= tolerance)) return {};
    }
  }
  return fits;
}

/// Converts `count` coordinates along an axis of `size` cells to cell `indices`, and `offsets` from
/// their centres. The index is -1 or `size` outside the axis, and -1 for NaN.
template <class GetCoordinate>
void convert_to_cells(const GetCoordinate& get_coordinate, int count, Index size, int* indices,
                      float* offsets) {
  const auto limit =
      static_cast<double>(std::min<Index>(size, std::numeric_limits<int>::max() - 2));
  TESSAR_INDEPENDENT
  for (int i = 0; i < count; ++i) {
    const double coordinate = std::min(limit, std::max(-1.0, get_coordinate(i)));
    const int index = static_cast<int>(coordinate + (1 + 1e-9)) - 1;
    indices[i] = index;
    offsets[i] = static_cast<float>(coordinate - index - 0.5);
  }
}

/// Marks the cells of `positions` that are outside a source of `shape`, and sets its source window.
void clip_to_source(CellPositions& positions, Shape shape) {
  const auto column_count = static_cast<int>(shape.columns);
  const auto row_count = static_cast<int>(shape.rows);
  int* const columns = positions.columns.data();
  int* const rows = positions.rows.data();
  const auto count = static_cast<int>(positions.columns.size());
  int left = std::numeric_limits<int>::max();
  int top = left;
  int right = -1;
  int bottom = -1;
  TESSAR_INDEPENDENT
  for (int i = 0; i < count; ++i) {
    // All bits are set if an index is negative or beyond the last cell.
    const int outside =
        (columns[i] | rows[i] | (column_count - 1 - columns[i]) | (row_count - 1 - rows[i])) >> 31;
    const int column = columns[i] | outside;
    const int row = rows[i] | outside;
    columns[i] = column;
    rows[i] = row;
    left = std::min(left, column & std::numeric_limits<int>::max());
    top = std::min(top, row & std::numeric_limits<int>::max());
    right = std::max(right, column);
    bottom = std::max(bottom, row);
  }
  positions.source_window =
      right < 0 ? Window{} : Window{top, left, {bottom - top + 1, right - left + 1}};
}

/// Returns the centres of the cells of `window` in row-major order, transformed by `map`.
std::array<std::vector<double>, 2> map_centres(const CoordinateMapper& map, const Window& window) {
  std::array<std::vector<double>, 2> centres;
  for (Index row = window.row; row < window.get_end_row(); ++row) {
    for (Index column = window.column; column < window.get_end_column(); ++column) {
      centres[0].push_back(static_cast<double>(column) + 0.5);
      centres[1].push_back(static_cast<double>(row) + 0.5);
    }
  }
  map(centres[0], centres[1]);
  return centres;
}

}  // namespace

/// A block of target cells, with the polynomials of its source column and row if they fit.
struct CellMapper::Patch {
  Window window;
  std::optional<std::array<Bicubic, 2>> polynomials;
};

CellMapper::CellMapper(CoordinateMapper to_source, Shape target_shape, Shape source_shape,
                       double tolerance)
    : to_source_(std::move(to_source)),
      target_shape_(target_shape),
      source_shape_(source_shape),
      tolerance_(tolerance) {}

std::vector<CellMapper::Patch> CellMapper::fit_patches(const Window& window) const {
  std::vector<Window> pending;
  const auto add_blocks = [&](const Window& area, Index side) {
    for (Index row = area.row / side * side; row < area.get_end_row(); row += side) {
      for (Index column = area.column / side * side; column < area.get_end_column();
           column += side) {
        pending.push_back({row, column, {side, side}});
      }
    }
  };
  add_blocks(window, max_patch_side);
  std::vector<Patch> patches;
  while (!pending.empty()) {
    const Index side = pending.back().shape.rows;
    Patch patch{pending.back().intersect_with({0, 0, target_shape_})};
    pending.pop_back();
    if (tolerance_ > 0) {
      patch.polynomials = fit_mapping(to_source_, Bounds::from_window(patch.window), tolerance_);
    }
    if (patch.polynomials || tolerance_ == 0 || side == min_patch_side) {
      patches.push_back(patch);
    } else {
      add_blocks(patch.window.intersect_with(window), side / 2);
    }
  }
  return patches;
}

void CellMapper::locate_cells(CellPositions& positions) const {
  const Window& window = positions.window;
  const Index count = window.shape.count_cells();
  const Index padded_count =
      ceil_div(count, resampling::cell_count_multiple) * resampling::cell_count_multiple;
  const std::array indices{&positions.columns, &positions.rows};
  const std::array offsets{&positions.column_offsets, &positions.row_offsets};
  const std::array sizes{source_shape_.columns, source_shape_.rows};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    indices[axis]->resize(padded_count);
    offsets[axis]->resize(padded_count);
    std::fill(indices[axis]->begin() + count, indices[axis]->end(), -1);
  }
  for (const Patch& patch : fit_patches(window)) {
    const Window& block = patch.window;
    const auto* polynomials = patch.polynomials ? &patch.polynomials.value() : nullptr;
    const Window part = block.intersect_with(window);
    const auto width = static_cast<int>(part.shape.columns);
    const auto centres = polynomials != nullptr ? std::array<std::vector<double>, 2>{}
                                                : map_centres(to_source_, part);
    const auto first_column = static_cast<int>(part.column - block.column);
    const double step = 1 / static_cast<double>(block.shape.columns);
    for (Index line = 0; line < 2 * part.shape.rows; ++line) {
      const Index row = line / 2;
      const Index axis = line % 2;
      const Index first =
          (part.row + row - window.row) * window.shape.columns + part.column - window.column;
      const auto convert = [&](const auto& get_coordinate) {
        convert_to_cells(get_coordinate, width, sizes[axis], indices[axis]->data() + first,
                         offsets[axis]->data() + first);
      };
      if (polynomials == nullptr) {
        convert([exact = &centres[axis][row * width]](int i) { return exact[i]; });
        continue;
      }
      const double t = (static_cast<double>(part.row + row - block.row) + 0.5) /
                       static_cast<double>(block.shape.rows);
      const Cubic cubic = slice_bicubic(polynomials->at(axis), t);
      convert([cubic, first_column, step](int i) {
        return evaluate_cubic(cubic, (first_column + i + 0.5) * step);
      });
    }
  }
  clip_to_source(positions, source_shape_);
}

void CellMapper::locate_pieces(const Window& window, Shape halo, Index max_source_cells,
                               const std::function<void(const CellPositions&)>& visit) const {
  // All mappers share these buffers, because a job may have thousands of mappers.
  static Pool<CellPositions> buffers;
  const auto positions = buffers.acquire_object([] { return CellPositions{}; });
  for (std::vector pending{window}; !pending.empty();) {
    const Window piece = positions->window = pending.back();
    pending.pop_back();
    if (piece.shape.count_cells() <= max_piece_cells) {
      locate_cells(*positions);
      const auto [rows, columns] = positions->source_window.shape;
      if ((rows + 2 * halo.rows) * (columns + 2 * halo.columns) <= max_source_cells ||
          piece.shape.count_cells() == 1) {
        visit(*positions);
        continue;
      }
    }
    const auto [first, second] = split_in_half(piece, piece.shape.rows >= piece.shape.columns);
    pending.insert(pending.end(), {second, first});
  }
}

CoordinateMapper CellMapper::approximate_in_window(const Window& window) const {
  const Window area = window.expand_by(1).intersect_with({0, 0, target_shape_});
  std::vector<Patch> patches = fit_patches(area);
  std::erase_if(patches, [](const Patch& patch) { return !patch.polynomials; });
  return [this, patches = std::move(patches)](std::span<double> x, std::span<double> y) {
    std::vector<std::size_t> exact_indices;
    std::array<std::vector<double>, 2> exact;
    auto patch = patches.end();
    for (std::size_t i = 0; i < x.size(); ++i) {
      const auto contains_point = [&](const Patch& candidate) {
        const auto [low, high] = Bounds::from_window(candidate.window);
        return x[i] >= low.x && x[i] < high.x && y[i] >= low.y && y[i] < high.y;
      };
      if (patch == patches.end() || !contains_point(*patch)) {
        patch = std::ranges::find_if(patches, contains_point);
      }
      if (patch == patches.end() || !patch->polynomials) {
        exact_indices.push_back(i);
        exact[0].push_back(x[i]);
        exact[1].push_back(y[i]);
        continue;
      }
      const Bounds box = Bounds::from_window(patch->window);
      const Point t{(x[i] - box.low.x) / box.get_size().x, (y[i] - box.low.y) / box.get_size().y};
      x[i] = evaluate_cubic(slice_bicubic((*patch->polynomials)[0], t.y), t.x);
      y[i] = evaluate_cubic(slice_bicubic((*patch->polynomials)[1], t.y), t.x);
    }
    if (!exact_indices.empty()) to_source_(exact[0], exact[1]);
    for (std::size_t i = 0; i < exact_indices.size(); ++i) {
      x[exact_indices[i]] = exact[0][i];
      y[exact_indices[i]] = exact[1][i];
    }
  };
}

std::array<Window, 2> split_in_half(const Window& window, bool by_rows) {
  const auto [rows, columns] = window.shape;
  const Shape first = by_rows ? Shape{rows / 2, columns} : Shape{rows, columns / 2};
  const Window second =
      by_rows ? window.translate_by(first.rows, 0) : window.translate_by(0, first.columns);
  return {Window{window.row, window.column, first}, second.intersect_with(window)};
}

}  // namespace tessar::regrid
