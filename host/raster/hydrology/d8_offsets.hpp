// The D8 flow directions, in which each cell drains to one of its eight neighbours. Direction 0 is
// east and the rest follow clockwise; ESRI's code for direction d is 2^d.
#pragma once

#include <array>

#include "core/serialization.hpp"

namespace tessar::hydrology {

inline bool contains_cell(const Window& window, Index row, Index column) {
  return !window.intersect_with({row, column, {1, 1}}).empty();
}

/// Converts a direction to row and column offsets. North is the map's north, even on a grid that is
/// stored from south to north or from east to west.
struct D8Offsets {
  int south = 1;  ///< The row offset of one step south.
  int east = 1;   ///< The column offset of one step east.

  /// Returns the offsets for the axis directions of `grid`. A rotated grid counts as north-up.
  static D8Offsets make_for_grid(const Grid& grid) {
    if (!grid.transform || grid.transform->is_rotated()) return {};
    return {grid.transform->coefficients[5] > 0 ? -1 : 1,
            grid.transform->coefficients[1] < 0 ? -1 : 1};
  }

  [[nodiscard]] int get_row_offset(int direction) const {
    return south * std::array{0, 1, 1, 1, 0, -1, -1, -1}.at(direction);
  }
  [[nodiscard]] int get_column_offset(int direction) const {
    return east * std::array{1, 1, 0, -1, -1, -1, 0, 1}.at(direction);
  }

  /// Returns the index offset of each neighbour in a row-major buffer of `width` columns.
  [[nodiscard]] std::array<int, 8> get_index_offsets(Index width) const {
    std::array<int, 8> offsets{};
    for (int direction = 0; direction < 8; ++direction) {
      offsets.at(direction) =
          get_row_offset(direction) * static_cast<int>(width) + get_column_offset(direction);
    }
    return offsets;
  }
};
TESSAR_SERIALIZABLE(D8Offsets, south, east)

}  // namespace tessar::hydrology
