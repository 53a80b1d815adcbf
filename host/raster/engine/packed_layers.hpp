// Rearranges many layers that each cover a part of the grid into few layers with the same cells.
// Packed layer k has, at each cell, the value of the k-th of the original layers that covers it.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "raster/engine/mosaic.hpp"

namespace tessar::raster {

/// Finds the footprints that cover the cells of a window. Thread-safe.
class FootprintIndex {
 public:
  /// `footprints` are the windows that the layers cover, in order, on a grid of `shape` cells.
  FootprintIndex(std::vector<Window> footprints, Shape shape);

  /// Returns the largest number of footprints that contain one cell.
  [[nodiscard]] int get_max_overlap() const { return max_overlap_; }
  /// Returns whether every cell of the grid is in a footprint.
  [[nodiscard]] bool covers_grid() const { return covers_grid_; }

  /// A window in which one layer is the cells' source.
  struct Piece {
    std::size_t layer = 0;
    Window window;
  };

  /// Returns the disjoint pieces of `window` in which a layer is preceded by `rank` others.
  [[nodiscard]] std::vector<Piece> list_pieces(const Window& window, int rank) const;

 private:
  /// Sets `max_overlap_` and `covers_grid_` by a sweep down a grid of `shape` cells.
  void measure_overlap(Shape shape);

  std::vector<Window> footprints_;
  std::vector<std::size_t> layers_by_row_;  ///< The non-empty footprints, sorted by first row.
  Index max_row_count_ = 0;
  int max_overlap_ = 0;
  bool covers_grid_ = true;
};

/// Returns packed layer `rank`. `parts` has one entry for each footprint of `index`, which contains
/// its own. Those with a null source are left out, and the others must have equal bands. Set
/// `is_complete` if they fill the layer, so that it needs no NoData.
std::shared_ptr<Source> make_packed_layer(std::shared_ptr<const FootprintIndex> index, int rank,
                                          std::shared_ptr<const std::vector<MosaicPart>> parts,
                                          bool is_complete);

}  // namespace tessar::raster
