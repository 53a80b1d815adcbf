#include "sar/projection/pixel_layout.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "compute/projection_kernels.hpp"
#include "core/error.hpp"
#include "kernels/projection/bounds.hpp"
#include "kernels/projection/steps.hpp"

namespace tessar::sar {
namespace {

using projection::Point;
using projection::SurfacePixel;

Point to_point(const Position& position) { return {position[0], position[1], position[2]}; }

bool is_finite_point(Point point) { return std::isfinite(point.x + point.y + point.z); }

/// Returns the direction of the first of `candidates` that has a part orthogonal to unit `axis`.
Point find_orthogonal_direction(Point axis, std::span<const Point> candidates) {
  Point direction;
  for (const Point candidate : candidates) {
    direction = candidate - axis * compute_dot(candidate, axis);
    if (compute_length(direction) > 1e-3 * compute_length(candidate)) break;
  }
  return direction * (1 / compute_length(direction));
}

/// Returns orthonormal axes, the first along `column_step` and the second towards `row_step`.
std::array<Point, 3> make_grid_axes(Point column_step, Point row_step) {
  const Point x = find_orthogonal_direction({}, std::array{column_step, Point{1, 0, 0}});
  const Point y =
      find_orthogonal_direction(x, std::array{row_step, Point{0, 1, 0}, Point{1, 0, 0}});
  return {x, y, Point{x.y * y.z - x.z * y.y, x.z * y.x - x.x * y.z, x.x * y.y - x.y * y.x}};
}

/// Calls `visit(window)` for each square of `side` in `area`, clipped to it.
template <class Visit>
void for_each_square(const Window& area, Index side, const Visit& visit) {
  for (Index row = area.row; row < area.get_end_row(); row += side) {
    for (Index column = area.column; column < area.get_end_column(); column += side) {
      visit(Window{row,
                   column,
                   {std::min(side, area.get_end_row() - row),
                    std::min(side, area.get_end_column() - column)}});
    }
  }
}

/// Gives the pixels of `square` that have no position that of the first one that has.
void fill_missing_positions(const projection::WindowView<SurfacePixel>& surface,
                            const Window& square) {
  const auto get_position = [&](Index index) -> Point& {
    return surface(static_cast<int>(square.row + index / square.shape.columns),
                   static_cast<int>(square.column + index % square.shape.columns))
        .position;
  };
  const Index count = square.shape.count_cells();
  Index first = 0;
  while (first < count && !is_finite_point(get_position(first))) ++first;
  for (Index index = 0; index < count && first < count; ++index) {
    if (!is_finite_point(get_position(index))) get_position(index) = get_position(first);
  }
}

/// Sets the bounds of `tile`, or its `row_count` to 0 if it has no included pixel. Returns the
/// largest radius of its GPU cells.
double measure_tile(const projection::Model& model,
                    const projection::WindowView<const SurfacePixel>& surface,
                    projection::Tile& tile) {
  constexpr int side = projection::gpu_cell_side;
  const auto locate = [&](Index row, Index column) {
    return locate_pixel(model, surface, tile, static_cast<int>(row), static_cast<int>(column));
  };
  if (!is_finite_point(locate(0, 0))) {
    tile.row_count = 0;
    return 0;
  }
  projection::Bounds bounds;
  double squared_radius = 0;
  // The extremes of a regular cell are at its corners.
  const int stride = surface.cells == nullptr ? side - 1 : 1;
  for_each_square({0, 0, {tile.row_count, tile.column_count}}, side, [&](const Window& cell) {
    const Point center = compute_midpoint(locate(cell.row, cell.column),
                                          locate(cell.row + side - 1, cell.column + side - 1));
    for (int row = 0; row < side; row += stride) {
      for (int column = 0; column < side; column += stride) {
        const Point pixel = locate(cell.row + row, cell.column + column);
        bounds.include_point(pixel);
        squared_radius = std::max(squared_radius, compute_dot(pixel - center, pixel - center));
      }
    }
  });
  tile.bounds = bounds.to_box();
  return std::sqrt(squared_radius);
}

}  // namespace

PixelLayout::PixelLayout(PixelSet pixels) : pixels_(std::move(pixels)) {
  const auto [rows, columns] = pixels_.shape;
  const Index layers = pixels_.layer_count;
  constexpr Index max_side = std::numeric_limits<int>::max() / 2;
  if (std::min({layers, rows, columns}) < 1 || columns > max_side || rows > max_side / layers) {
    throw UsageError("cannot project onto {} x {} x {} pixels: each axis needs from 1 to {}",
                     layers, rows, columns, max_side);
  }
  if (rows == 1) {
    // A vertical slice is one plane, whose tiles then span its layers.
    pixels_.shape.rows = std::exchange(pixels_.layer_count, 1);
    pixels_.row_step = pixels_.layer_step;
  }
  if (!is_regular()) estimate_steps();
  if (!is_finite_point(to_point(pixels_.origin) + to_point(pixels_.column_step) +
                       to_point(pixels_.row_step) + to_point(pixels_.layer_step))) {
    throw UsageError("the origin and the steps of the pixel grid must be finite");
  }
  axes_ = make_grid_axes(to_point(pixels_.column_step), to_point(pixels_.row_step));
}

void PixelLayout::estimate_steps() {
  constexpr Index lattice_side = 5;
  const auto [rows, columns] = pixels_.shape;
  const auto locate = [&](Index row, Index column) {
    Position position{};
    pixels_.locate_pixels({std::min(row, rows - 1), std::min(column, columns - 1), {1, 1}},
                          {&position, 1});
    return to_point(position);
  };
  Point row_sum;
  Point column_sum;
  int count = 0;
  for (Index index = 0; index < lattice_side * lattice_side; ++index) {
    const Index row = (2 * (index / lattice_side) + 1) * (rows - 1) / (2 * lattice_side);
    const Index column = (2 * (index % lattice_side) + 1) * (columns - 1) / (2 * lattice_side);
    const Point pixel = locate(row, column);
    const Point row_step = locate(row + 1, column) - pixel;
    const Point column_step = locate(row, column + 1) - pixel;
    if (!is_finite_point(row_step + column_step)) continue;
    row_sum = row_sum + row_step;
    column_sum = column_sum + column_step;
    ++count;
  }
  const double divisor = std::max(count, 1);
  pixels_.row_step = {row_sum.x / divisor, row_sum.y / divisor, row_sum.z / divisor};
  pixels_.column_step = {column_sum.x / divisor, column_sum.y / divisor, column_sum.z / divisor};
}

Point PixelLayout::rotate(const Position& position) const {
  const Point point = to_point(position);
  return {compute_dot(axes_[0], point), compute_dot(axes_[1], point), compute_dot(axes_[2], point)};
}

Point PixelLayout::locate_regular_pixel(Index row, Index column) const {
  const Index layer = row / pixels_.shape.rows;
  return rotate(pixels_.origin) + rotate(pixels_.layer_step) * static_cast<double>(layer) +
         get_row_step() * static_cast<double>(row % pixels_.shape.rows) +
         get_column_step() * static_cast<double>(column);
}

std::vector<SurfacePixel> PixelLayout::load_surface(const Window& window, int tile_side) const {
  if (is_regular()) return {};
  std::vector<SurfacePixel> pixels(window.shape.count_cells());
  const projection::WindowView<SurfacePixel> surface{pixels.data(), window.shape.columns,
                                                     static_cast<int>(window.row),
                                                     static_cast<int>(window.column)};
  std::vector<Position> positions;
  for (Index row = window.row; row < window.get_end_row();) {
    const Index layer_rows = pixels_.shape.rows - row % pixels_.shape.rows;
    const Window band{
        row, window.column, {std::min<Index>(tile_side, layer_rows), window.shape.columns}};
    positions.resize(band.shape.count_cells());
    {
      const std::scoped_lock lock(locate_mutex_);
      pixels_.locate_pixels(band, positions);
    }
    const std::span targets(&surface(static_cast<int>(row), surface.first_column),
                            positions.size());
    std::ranges::transform(positions, targets.begin(), [&](const Position& position) {
      return SurfacePixel{rotate(position), is_finite_point(to_point(position))};
    });
    if (!std::ranges::all_of(targets, &SurfacePixel::is_included)) {
      // Filling the smallest squares first keeps each cell compact.
      for (Index side = 8; side <= tile_side; side *= 2) {
        for_each_square(band, side,
                        [&](const Window& square) { fill_missing_positions(surface, square); });
      }
    }
    row += band.shape.rows;
  }
  return pixels;
}

TileGrid make_tile_grid(const PixelLayout& layout, int side, Progress& progress) {
  const auto [rows, columns] = layout.get_layer_shape();
  TileGrid grid{side, {ceil_div(rows, side), ceil_div(columns, side)}};
  grid.tiles.reserve(layout.get_layer_count() * grid.shape.count_cells());
  const projection::Model model{.row_step = layout.get_row_step(),
                                .column_step = layout.get_column_step()};
  for (Index band = 0; band < layout.get_layer_count() * grid.shape.rows; ++band) {
    progress.report_progress(0);
    const Index layer_row = band % grid.shape.rows * side;
    const Window window{band / grid.shape.rows * rows + layer_row,
                        0,
                        {std::min<Index>(side, rows - layer_row), columns}};
    const std::vector<SurfacePixel> pixels = layout.load_surface(window, side);
    const auto surface = make_surface_view(window, pixels.empty() ? nullptr : pixels.data());
    for_each_square(window, side, [&](const Window& square) {
      projection::Tile tile{.origin = layout.locate_regular_pixel(square.row, square.column),
                            .row = static_cast<int>(square.row),
                            .column = static_cast<int>(square.column),
                            .row_count = static_cast<int>(square.shape.rows),
                            .column_count = static_cast<int>(square.shape.columns)};
      grid.gpu_cell_radius = std::max(grid.gpu_cell_radius, measure_tile(model, surface, tile));
      grid.tiles.push_back(tile);
    });
  }
  return grid;
}

}  // namespace tessar::sar
