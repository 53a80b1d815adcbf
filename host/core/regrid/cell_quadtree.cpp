// Descends the quadtree while clipping the polygons to each block's bounding box. A block on the
// outline is split until the mapping is affine on it, and its polygons are then mapped back.
#include "core/regrid/cell_quadtree.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <ranges>
#include <utility>

namespace tessar::regrid {
namespace {

/// The relative deviation from an affine mapping above which a block may contain a discontinuity.
constexpr double max_block_deviation = 0.2;

/// Returns the non-empty quadrants of `window`.
std::vector<Window> split_into_quadrants(const Window& window) {
  const auto [rows, columns] = window.shape;
  const Index top = 2 * rows < columns ? rows : (rows + 1) / 2;
  const Index left = 2 * columns < rows ? columns : (columns + 1) / 2;
  std::vector<Window> quadrants{
      {window.row, window.column, {top, left}},
      {window.row, window.column + left, {top, columns - left}},
      {window.row + top, window.column, {rows - top, left}},
      {window.row + top, window.column + left, {rows - top, columns - left}}};
  std::erase_if(quadrants, [](const Window& quadrant) { return quadrant.empty(); });
  return quadrants;
}

/// Divides `box` into `side` x `side` equal boxes.
std::vector<Bounds> split_evenly(const Bounds& box, int side) {
  const auto get_corner = [&](int column, int row) {
    return Point{std::lerp(box.low.x, box.high.x, static_cast<double>(column) / side),
                 std::lerp(box.low.y, box.high.y, static_cast<double>(row) / side)};
  };
  std::vector<Bounds> parts;
  for (int row = 0; row < side; ++row) {
    for (int column = 0; column < side; ++column) {
      parts.push_back({get_corner(column, row), get_corner(column + 1, row + 1)});
    }
  }
  return parts;
}

/// Returns a box that contains the image of the entire domain of `fit`.
Bounds compute_image_bounds(const AffineFit& fit) {
  if (fit.image_bounds.empty()) return {};
  const Point size = fit.image_bounds.get_size();
  const Point padding = fit.is_smooth(max_block_deviation) ? fit.deviation : size;
  return fit.image_bounds.expand_by(
      {2 * padding.x + 1e-5 * size.x + 1e-9, 2 * padding.y + 1e-5 * size.y + 1e-9});
}

/// Returns the area of a unit square at `point`, relative to one at the equator.
double get_area_weight(Point point, const Periodicity& periodicity) {
  return std::cos(point.y / periodicity.get_pole() * std::numbers::pi / 2);
}

/// Returns the area of `polygon`, weighted by `get_area_weight`.
double compute_weighted_area(Polygon polygon, const Periodicity& periodicity) {
  if (!periodicity.is_geographic) return compute_polygon_area(polygon);
  const double pole = periodicity.get_pole();
  const double units_per_radian = 2 * pole / std::numbers::pi;
  for (Ring& ring : polygon) {
    ring = subdivide_edges(ring, true,
                           [&](Point a, Point b) { return 32 * std::abs(a.y - b.y) / pole; });
    for (Point& point : ring) {
      point.y = units_per_radian * std::sin(std::clamp(point.y, -pole, pole) / units_per_radian);
    }
  }
  return compute_polygon_area(polygon);
}

/// Polygons that are clipped to one box.
struct ClippedPolygons {
  std::vector<Polygon> polygons;
  bool fills_box = false;

  ClippedPolygons(const std::vector<Polygon>& unclipped, const Bounds& box) {
    const auto is_on_border = [&](Point p) {
      return p.x == box.low.x || p.x == box.high.x || p.y == box.low.y || p.y == box.high.y;
    };
    constexpr double tolerance = 1e-12;
    double total_fraction = 0;
    for (const Polygon& polygon : unclipped) {
      Polygon part = clip_polygon(polygon, box);
      if (part.empty()) continue;
      if (std::ranges::all_of(part | std::views::join, is_on_border)) {
        const double fraction = compute_polygon_area(part) / (box.get_size().x * box.get_size().y);
        if (!(fraction > tolerance)) continue;
        total_fraction += fraction;
        fills_box = fills_box || fraction > 1 - tolerance;
      }
      polygons.push_back(std::move(part));
    }
    // Parts that meet at the antimeridian fill a box together.
    fills_box = fills_box || std::abs(total_fraction - 1) < tolerance;
  }
};

}  // namespace

/// Intersects one set of polygons with the tree's area.
class CellQuadtree::Intersector {
 public:
  explicit Intersector(const CellQuadtree& tree) : tree_(tree) {}

  /// Adds the part of the area that `polygons` cover to `coverage`.
  void add_polygons(std::vector<Polygon> polygons) {
    using Parent = std::shared_ptr<const std::vector<Polygon>>;
    std::vector<std::pair<std::size_t, Parent>> pending{
        {0, std::make_shared<std::vector<Polygon>>(std::move(polygons))}};
    while (!pending.empty()) {
      const Node& node = tree_.nodes_[pending.back().first];
      const auto inside = std::make_shared<std::vector<Polygon>>(
          ClippedPolygons(*pending.back().second, node.bounds).polygons);
      pending.pop_back();
      if (inside->empty()) continue;
      if (node.child_count == 0) add_leaf(node, inside);
      for (std::size_t i = 0; i < node.child_count; ++i) {
        pending.emplace_back(node.first_child + i, inside);
      }
    }
  }

  Coverage coverage;
  double layer_area = 0;  ///< The area of `coverage.pieces`, as `compute_weighted_area` counts it.

 private:
  /// A block of cells, or a part of one cell, with the polygons of its parent.
  struct Block {
    Bounds cells;
    std::shared_ptr<const std::vector<Polygon>> polygons;
  };

  /// Adds the covered part of `leaf`, splitting it wherever an outline crosses it.
  void add_leaf(const Node& leaf, std::shared_ptr<const std::vector<Polygon>> polygons) {
    reference_x_ = leaf.bounds.get_centre().x;
    std::vector<Block> pending{{Bounds::from_window(leaf.window), std::move(polygons)}};
    while (!pending.empty()) {
      const Block block = std::move(pending.back());
      pending.pop_back();
      const AffineFit fit(block.cells, tree_.to_layer_, tree_.periodicity_, reference_x_);
      const bool is_smooth = fit.is_smooth(max_block_deviation);
      if (!is_smooth && get_side(block.cells) <= 1) {
        add_samples(block);
        continue;
      }
      auto parts = block.polygons;
      if (is_smooth) {
        ClippedPolygons clipped(*block.polygons, compute_image_bounds(fit));
        if (try_add_block(clipped, fit)) continue;
        parts = std::make_shared<std::vector<Polygon>>(std::move(clipped.polygons));
      }
      for (const Bounds& cells : split_block(block.cells)) pending.push_back({cells, parts});
    }
  }

  static double get_side(const Bounds& cells) {
    return std::max(cells.get_size().x, cells.get_size().y);
  }

  /// Splits a block into quadrants, and a cell into ninths, so that its centre remains a centre.
  static std::vector<Bounds> split_block(const Bounds& cells) {
    if (get_side(cells) <= 1) return split_evenly(cells, 3);
    const Window window{std::llround(cells.low.y),
                        std::llround(cells.low.x),
                        {std::llround(cells.get_size().y), std::llround(cells.get_size().x)}};
    return split_into_quadrants(window) | std::views::transform(Bounds::from_window) |
           std::ranges::to<std::vector>();
  }

  /// Adds the covered part of the domain of `fit`. Returns false if the block must be split.
  bool try_add_block(const ClippedPolygons& clipped, const AffineFit& fit) {
    const double cell_area =
        fit.compute_area_scale() * get_area_weight(fit.images[0], tree_.periodicity_);
    if (clipped.fills_box) add_piece({fit.domain.to_ring()}, cell_area);
    if (clipped.fills_box || clipped.polygons.empty()) return true;

    // The fit is exact at its centre, so within one cell its error affects only the fraction.
    const double side = get_side(fit.domain);
    const double max_error = side < 0.2 ? HUGE_VAL : side <= 1 ? 1e-2 : 1e-4;
    if (side > 1 && tree_.regularity_ != Regularity::analytic) return false;
    if (fit.compute_inverse_error() > max_error) return false;
    if (!std::isnormal(fit.compute_area_scale())) {
      add_samples({fit.domain, std::make_shared<std::vector<Polygon>>(clipped.polygons)});
      return true;
    }
    for (Polygon polygon : clipped.polygons) {
      for (Point& point : polygon | std::views::join) point = fit.invert_point(point);
      add_piece(clip_polygon(polygon, fit.domain), cell_area);
    }
    return true;
  }

  /// Adds the parts of a cell that contains a pole, a seam or the edge of a projection's domain,
  /// by testing the centres of 5 x 5 parts.
  void add_samples(const Block& block) {
    const std::vector<Bounds> parts = split_evenly(block.cells, 5);
    Ring centres = parts | std::views::transform(&Bounds::get_centre) | std::ranges::to<Ring>();
    tree_.to_layer_(centres);
    for (const auto [part, centre] : std::views::zip(parts, centres)) {
      const Point point{tree_.periodicity_.wrap_near(centre.x, reference_x_), centre.y};
      const auto is_inside = [&](const Polygon& polygon) { return contains_point(polygon, point); };
      if (std::ranges::any_of(*block.polygons, is_inside)) {
        add_piece({part.to_ring()}, tree_.mean_cell_area_);
      }
    }
  }

  /// Adds `piece`, in which one cell has the area `cell_area` in the layer's CRS.
  void add_piece(Polygon piece, double cell_area) {
    const double cell_count = compute_polygon_area(piece);
    if (!(cell_count > 1e-14)) return;
    coverage.cell_count += cell_count;
    layer_area += cell_count * cell_area;
    coverage.pieces.push_back(std::move(piece));
  }

  const CellQuadtree& tree_;
  double reference_x_ = 0;  ///< The x near which the current leaf's image is placed.
};

CellQuadtree::CellQuadtree(const Window& area, PointMapper to_layer, Periodicity periodicity,
                           Regularity regularity)
    : periodicity_(periodicity), regularity_(regularity), nodes_{{area}} {
  // The offset keeps cell centres off the edge along which two parts of a polygon meet. A pole is
  // on the border of every polygon that contains it, so latitudes stop short of it.
  to_layer_ = [map = std::move(to_layer),
               max_y = periodicity.get_pole() * (1 - 1e-11)](std::span<Point> points) {
    for (Point& point : points) point = {point.x + 5e-10, point.y + 2e-10};
    map(points);
    for (Point& point : points) point.y = std::clamp(point.y, -max_y, max_y);
  };
  // The samples of a larger block could miss a singularity, or all valid positions.
  const Index max_side = regularity == Regularity::arbitrary
                             ? 4
                             : ceil_div(std::max(area.shape.rows, area.shape.columns), 32);
  double smooth_cell_count = 0;
  for (std::size_t index = 0; index < nodes_.size(); ++index) {
    const Window window = nodes_[index].window;
    if (std::max(window.shape.rows, window.shape.columns) <= max_side) {
      const AffineFit fit(Bounds::from_window(window), to_layer_, periodicity, 0);
      const auto cell_count = static_cast<double>(window.shape.count_cells());
      const bool is_smooth = fit.is_smooth(max_block_deviation);
      if (is_smooth) {
        smooth_cell_count += cell_count;
        mean_cell_area_ +=
            cell_count * fit.compute_area_scale() * get_area_weight(fit.images[0], periodicity);
      }
      if (is_smooth || cell_count == 1 ||
          (fit.image_bounds.empty() && regularity != Regularity::arbitrary)) {
        nodes_[index].bounds = compute_image_bounds(fit);
        continue;
      }
    }
    nodes_[index].first_child = nodes_.size();
    for (const Window& quadrant : split_into_quadrants(window)) nodes_.push_back({quadrant});
    nodes_[index].child_count = nodes_.size() - nodes_[index].first_child;
  }
  mean_cell_area_ /= std::max(1.0, smooth_cell_count);
  for (Node& node : nodes_ | std::views::reverse) {
    for (const Node& child : std::span(nodes_).subspan(node.first_child, node.child_count)) {
      node.bounds = node.bounds.extend_to_cover(child.bounds);
    }
  }
}

CellQuadtree::Coverage CellQuadtree::intersect_polygons(
    const std::vector<Polygon>& polygons) const {
  const double period = periodicity_.period;
  const Bounds& root = nodes_[0].bounds;
  std::vector<Polygon> copies;
  double total_area = 0;
  for (const Polygon& polygon : polygons) {
    total_area += compute_weighted_area(polygon, periodicity_);
    if (root.empty()) continue;
    const Bounds extent = Bounds::from_points(polygon[0]);
    const Index first =
        period > 0 ? std::llround(std::ceil((root.low.x - extent.high.x) / period)) : 0;
    const Index last =
        period > 0 ? std::llround(std::floor((root.high.x - extent.low.x) / period)) : 0;
    for (Index shift = first; shift <= last; ++shift) {
      for (Point& point : copies.emplace_back(polygon) | std::views::join) {
        point.x += period * static_cast<double>(shift);
      }
    }
  }
  Intersector intersector(*this);
  intersector.add_polygons(std::move(copies));
  Coverage coverage = std::move(intersector.coverage);
  const double cell_area =
      intersector.layer_area > 0 ? intersector.layer_area / coverage.cell_count : mean_cell_area_;
  coverage.outside_cell_count =
      std::max(0.0, total_area - intersector.layer_area) / (cell_area > 0 ? cell_area : 1);
  return coverage;
}

}  // namespace tessar::regrid
