#include "sar/projection/node_grid.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "kernels/projection/steps.hpp"

namespace tessar::sar {
namespace {

void summarize_nodes(NodeGrid& grid) {
  for (const projection::Bounds& bounds : grid.bounds) {
    if (bounds.empty()) continue;
    grid.boxes.include_box(bounds.to_box());
    ++grid.node_count;
  }
}

/// Returns the grid whose nodes are 2 x 2 of those of `fine`.
NodeGrid coarsen_node_grid(const NodeGrid& fine) {
  const auto [rows, columns] = fine.shape;
  NodeGrid grid{fine.shift + 1, {ceil_div(rows, 2), ceil_div(columns, 2)}};
  const Index layer_count = std::ssize(fine.bounds) / fine.shape.count_cells();
  grid.bounds.resize(layer_count * grid.shape.count_cells());
  for (Index index = 0; index < std::ssize(fine.bounds); ++index) {
    const Index row = index / (rows * columns) * grid.shape.rows + index / columns % rows / 2;
    grid.bounds[row * grid.shape.columns + index % columns / 2].include_bounds(fine.bounds[index]);
  }
  summarize_nodes(grid);
  return grid;
}

/// Returns a bound on the range change from one antenna; see `bound_path_change`.
double bound_antenna_range_change(projection::Point antenna, const projection::Box& centers,
                                  projection::Point extent) {
  const projection::Point offset = centers.center - antenna;
  const projection::Point distance{std::abs(offset.x), std::abs(offset.y), std::abs(offset.z)};
  const projection::Point near = projection::compute_max(distance - centers.extent, {});
  const projection::Point far = distance + centers.extent;
  // A component of the direction is largest where it is farthest and the others are nearest.
  const projection::Point direction{far.x / projection::compute_range({}, {far.x, near.y, near.z}),
                                    far.y / projection::compute_range({}, {near.x, far.y, near.z}),
                                    far.z / projection::compute_range({}, {near.x, near.y, far.z})};
  return projection::bound_range_change(direction, projection::compute_range({}, near), extent);
}

/// Returns up to `count` evenly spaced indices below `size`, with the first and the last.
std::set<Index> spread_indices(Index size, Index count) {
  std::set<Index> indices;
  for (Index step = 0; step < count; ++step) indices.insert(step * (size - 1) / (count - 1));
  return indices;
}

/// Returns the index of the node whose centre has the least `compute_distance`.
template <class Distance>
Index find_nearest_node(const NodeGrid& grid, const Distance& compute_distance) {
  const auto nearest = std::ranges::min_element(grid.bounds, {}, [&](const auto& bounds) {
    return bounds.empty() ? HUGE_VAL : compute_distance(bounds.to_box().center);
  });
  return nearest - grid.bounds.begin();
}

}  // namespace

std::vector<NodeGrid> make_node_grids(const TileGrid& tiles) {
  NodeGrid finest{0, tiles.shape};
  finest.bounds.reserve(tiles.tiles.size());
  for (const projection::Tile& tile : tiles.tiles) {
    const auto [center, extent] = tile.bounds;
    finest.bounds.push_back(tile.row_count > 0
                                ? projection::Bounds{center - extent, center + extent}
                                : projection::Bounds{});
  }
  summarize_nodes(finest);
  std::vector<NodeGrid> grids;
  grids.push_back(std::move(finest));
  while (grids.back().shape.count_cells() > 1) grids.push_back(coarsen_node_grid(grids.back()));
  return grids;
}

double bound_path_change(std::span<const projection::Antennas> pulses, int antenna_count,
                         const BoxSet& boxes) {
  const projection::Box centers = boxes.centers.to_box();
  double bound = 0;
  for (const projection::Antennas& antennas : pulses) {
    double sum = 0;
    for (int index = 0; index < antenna_count; ++index) {
      sum += bound_antenna_range_change(antennas[index], centers, boxes.extent);
    }
    bound = std::max(bound, sum);
  }
  return bound;
}

std::vector<projection::Box> select_probe_boxes(const NodeGrid& grid,
                                                std::span<const projection::Antennas> pulses,
                                                int antenna_count) {
  std::set<Index> indices;
  const auto [rows, columns] = grid.shape;
  for (const Index layer : spread_indices(std::ssize(grid.bounds) / (rows * columns), 2)) {
    for (const Index row : spread_indices(rows, 3)) {
      for (const Index column : spread_indices(columns, 3)) {
        indices.insert((layer * rows + row) * columns + column);
      }
    }
  }
  for (const Index pulse : spread_indices(std::ssize(pulses), 9)) {
    for (const projection::Point antenna : std::span(pulses[pulse]).first(antenna_count)) {
      indices.insert(find_nearest_node(grid, [&](projection::Point center) {
        return compute_dot(center - antenna, center - antenna);
      }));
    }
  }
  std::vector<projection::Box> boxes;
  for (const Index index : indices) {
    if (grid.bounds[index].empty()) continue;
    boxes.push_back({grid.bounds[index].to_box().center, grid.boxes.extent});
  }
  return boxes;
}

}  // namespace tessar::sar
