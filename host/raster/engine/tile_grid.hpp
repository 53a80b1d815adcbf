// Support for global operations that process each tile independently and then resolve what crosses
// the seams between tiles. The tile size is fixed, so even rounding does not depend on the memory
// limit or the number of workers.
#pragma once

#include "raster/engine/scratch.hpp"
#include "raster/engine/tiling.hpp"
#include "runtime/task_function.hpp"

namespace tessar::raster {

/// Divides a raster into square tiles in row-major order, and indexes the cells on their borders.
class TileGrid {
 public:
  static constexpr Index side = ScratchRaster::tile_side;

  /// The number of slots per tile. A slot is the index of a border cell; those of the top edge come
  /// first, then bottom, left and right.
  static constexpr Index border_slot_count = 4 * side;

  explicit TileGrid(Shape shape) : tiling_{{0, 0, shape}, {side, side}} {}

  [[nodiscard]] Shape get_raster_shape() const { return tiling_.area.shape; }
  [[nodiscard]] Index get_tile_count() const { return tiling_.get_shard_count(); }
  [[nodiscard]] Window get_window(Index tile) const { return tiling_.get_core(tile); }
  /// Returns the index of the tile that contains a raster cell.
  [[nodiscard]] Index locate_tile(Index row, Index column) const {
    return row / side * tiling_.get_column_count() + column / side;
  }

  /// Calls `visit(tile)` for each tile that intersects `window`, which must be inside the raster.
  template <class Visit>
  void for_each_tile(const Window& window, const Visit& visit) const {
    for (Index row = window.row / side * side; row < window.get_end_row(); row += side) {
      for (Index column = window.column / side * side; column < window.get_end_column();
           column += side) {
        visit(locate_tile(row, column));
      }
    }
  }

  /// Returns the slot, within its tile, of a border cell of a tile of `shape`.
  static Index locate_border_slot(Shape shape, Index row, Index column) {
    return row == 0                ? column
           : row == shape.rows - 1 ? side + column
                                   : (column == 0 ? 2 : 3) * side + row;
  }

  /// Returns the slot, among those of all tiles, of a raster cell that is on a tile's border.
  [[nodiscard]] Index locate_border_slot(Index row, Index column) const {
    const Index tile = locate_tile(row, column);
    return tile * border_slot_count +
           locate_border_slot(get_window(tile).shape, row % side, column % side);
  }

  /// Returns the raster row and column of `slot`, an index among the border slots of all tiles.
  [[nodiscard]] std::pair<Index, Index> locate_slot_cell(Index slot) const;

  /// Calls `visit(row, column)` once for each border cell of a tile of `shape`.
  template <class Visit>
  static void for_each_border_cell(Shape shape, const Visit& visit) {
    for (Index row = 0; row < shape.rows; ++row) {
      const bool is_full_row = row == 0 || row == shape.rows - 1;
      for (Index column = 0; column < shape.columns;
           column += is_full_row ? 1 : std::max<Index>(1, shape.columns - 1)) {
        visit(row, column);
      }
    }
  }

  /// Returns an ordered stage with a task per tile. The caller sets `make_input` and `merge`.
  [[nodiscard]] runtime::FunctionStage make_stage(runtime::TaskFunction task_function,
                                                  std::string serialized_config) const;

 private:
  Tiling tiling_;
};

/// Finds the pairs of adjacent cells that are in different tiles. Tiles must arrive in row-major
/// order, so it stores only the row above and the column to the left.
template <class Cell>
class SeamLinker {
 public:
  explicit SeamLinker(Shape raster) : above_(raster.columns), below_(raster.columns) {}

  /// Calls `link(a, b)` for each pair of adjacent cells, `a` in `tile` and `b` in an earlier tile.
  /// `cell(row, column)` returns a border cell of `tile`.
  template <class Get, class Link>
  void add_tile(const Window& tile, bool diagonals, const Get& cell, const Link& link) {
    const auto [rows, columns] = tile.shape;
    if (tile.column == 0) above_.swap(below_);
    const Index radius = diagonals ? 1 : 0;
    const auto join = [&](const Cell& border_cell, const std::vector<Cell>& line, Index position) {
      for (Index i = std::max<Index>(0, position - radius);
           i <= std::min(position + radius, std::ssize(line) - 1); ++i) {
        link(border_cell, line[i]);
      }
    };
    for (Index column = 0; column < columns; ++column) {
      if (tile.row > 0) join(cell(0, column), above_, tile.column + column);
      below_[tile.column + column] = cell(rows - 1, column);
    }
    for (Index row = 0; tile.column > 0 && row < rows; ++row) join(cell(row, 0), left_, row);
    left_.resize(rows);
    for (Index row = 0; row < rows; ++row) left_[row] = cell(row, columns - 1);
  }

 private:
  std::vector<Cell> above_;
  std::vector<Cell> below_;
  std::vector<Cell> left_;
};

/// A union-find structure in which the root of each set is its lowest member.
class DisjointSets {
 public:
  using Member = std::uint32_t;

  /// Adds `count` singleton sets and returns the first. Throws an Error if `Member` overflows.
  Member add_members(std::size_t count);

  Member find_root(Member member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }

  void merge_sets(Member a, Member b) {
    a = find_root(a);
    b = find_root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  [[nodiscard]] Member size() const { return static_cast<Member>(parents_.size()); }

 private:
  std::vector<Member> parents_;
};

}  // namespace tessar::raster
