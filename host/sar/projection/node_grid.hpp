// Groups tiles into the square nodes of a factorization level, and bounds the paths within them.
#pragma once

#include <span>
#include <vector>

#include "kernels/projection/bounds.hpp"
#include "sar/projection/pixel_layout.hpp"

namespace tessar::sar {

/// Any of a set of boxes: its centre is within `centers`, and its extent is at most `extent`.
struct BoxSet {
  projection::Bounds centers;
  projection::Point extent;

  void include_box(const projection::Box& box) {
    centers.include_point(box.center);
    extent = projection::compute_max(extent, box.extent);
  }
};

/// The nodes of `2^shift` x `2^shift` tiles that cover an image.
struct NodeGrid {
  int shift = 0;
  Shape shape;                             ///< The numbers of nodes in one layer.
  std::vector<projection::Bounds> bounds;  ///< Indexed as [layer, row, column]; may be empty.
  Index node_count = 0;                    ///< Of those that are not empty.
  BoxSet boxes;
};

/// Returns the grids for shifts from 0 up to the one that has a single node in each layer.
std::vector<NodeGrid> make_node_grids(const TileGrid& tiles);

/// Returns a bound, in metres, on the difference between the path of the centre of one of `boxes`
/// and that of any point in it, for all `pulses`.
double bound_path_change(std::span<const projection::Antennas> pulses, int antenna_count,
                         const BoxSet& boxes);

/// Returns the boxes in which a level's error is largest: those on a lattice over `grid`, and the
/// nearest ones to the antennas. Each has the largest extent of all.
std::vector<projection::Box> select_probe_boxes(const NodeGrid& grid,
                                                std::span<const projection::Antennas> pulses,
                                                int antenna_count);

}  // namespace tessar::sar
