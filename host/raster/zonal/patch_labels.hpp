// Finds patches, the connected components of equal cell values, within tiles and across them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "core/serialization.hpp"
#include "raster/engine/domain.hpp"
#include "raster/engine/tile_grid.hpp"

namespace tessar::zonal {

/// How the cells of a tile are stored and connected.
struct PatchFormat {
  CellType type = CellType::f32;  ///< Floating point with NaN for NoData, or else bytes.
  bool diagonals = false;         ///< Cells that touch at a corner are connected.
  int nodata_byte = -1;           ///< The byte that stands for NoData, or -1.
};
TESSAR_SERIALIZABLE(PatchFormat, type, diagonals, nodata_byte)

/// Calls `visitor` with a zero of the type that `PatchFormat::type` denotes.
template <class Visitor>
auto visit_patch_type(CellType type, const Visitor& visitor) {
  return type == CellType::u8 ? visitor(std::uint8_t{})
                              : raster::visit_floating_type(type, visitor);
}

/// Adjacent equal cells in one row of a tile, by their indices in the tile.
struct EqualRun {
  int first = 0;
  int end = 0;
  int patch = 0;
};

/// One patch of a tile.
struct TilePatch {
  double value = 0;
  int size = 0;
  int border_index = -1;  ///< Its index among the patches that touch the tile's border, or -1.
};

/// The patches of one tile. NoData cells belong to none.
struct TilePatches {
  Shape shape;
  std::vector<EqualRun> runs;  ///< In row-major order.
  std::vector<TilePatch> patches;

  /// Labels the `cells` of a tile of `shape`.
  static TilePatches label_cells(const std::string& cells, Shape shape, const PatchFormat& format);

  /// Calls `visit(run, other)` for each pair of `runs` in adjacent rows that touch. `other`
  /// is in the upper row.
  template <class Visit>
  void for_each_vertical_contact(bool diagonals, const Visit& visit) const {
    const auto width = static_cast<int>(shape.columns);
    const int radius = diagonals ? 1 : 0;
    std::size_t above = 0;
    int row_start = 0;
    for (const EqualRun& run : runs) {
      while (run.first >= row_start + width) row_start += width;
      const int first = std::max(run.first - radius, row_start) - width;
      const int end = std::min(run.end + radius, row_start + width) - width;
      while (runs[above].end <= first) ++above;
      for (std::size_t other = above; runs[other].first < end; ++other) visit(run, runs[other]);
    }
  }

  /// Returns two parts for `BorderPatches::join_tiles`: the patches on the border, and the border
  /// index of each border slot's patch, or -1.
  [[nodiscard]] Payload serialize_border() const;
};

/// A cell on a tile's border, and its patch.
struct BorderCell {
  raster::DisjointSets::Member patch = 0;
  bool is_valid = false;
  Index row = 0;
  Index column = 0;
};

/// Finds the pairs of adjacent valid cells that are in different tiles, or in the first and the
/// last column of a global grid. Tiles must arrive in row-major order.
class BorderLinker {
 public:
  using Link = std::function<void(const BorderCell&, const BorderCell&)>;

  BorderLinker(const Grid& grid, bool diagonals, Link link);

  /// Links the cells of `tile` to those of earlier tiles. `border_indices` is the second part of
  /// `serialize_border`, and `first_patch` is the number of the tile's first border patch.
  void add_tile(const Window& tile, const std::string& border_indices,
                raster::DisjointSets::Member first_patch);

 private:
  void link_valid_cells(const BorderCell& a, const BorderCell& b) const {
    if (a.is_valid && b.is_valid) link_(a, b);
  }

  Shape shape_;
  bool diagonals_;
  bool is_global_;
  Link link_;
  raster::SeamLinker<BorderCell> seams_;
  std::vector<BorderCell> first_column_;
  std::vector<BorderCell> last_column_;
};

/// The parts of patches that touch tile borders, numbered tile by tile.
struct BorderPatches {
  using Member = raster::DisjointSets::Member;

  std::vector<Member> offsets;  ///< The number of each tile's first part, and then the total.
  std::vector<double> values;
  std::vector<double> sizes;  ///< The cell count of the entire patch.
  raster::DisjointSets sets;

  /// Runs `stage`, whose results start with the parts of `serialize_border`, and joins the patches.
  /// `stage.merge` is called too if it is set. Throws a MemoryError if the tables do not fit.
  static BorderPatches join_tiles(runtime::FunctionStage stage, bool diagonals,
                                  const raster::GlobalOperationContext& context);
};

}  // namespace tessar::zonal
