// Finds the nearest cell centre, and then solves for the offset from it in the tangent plane.
#include "core/cell_locator.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/regrid/sphere.hpp"

namespace tessar {
namespace {

using UnitVector = std::array<double, 3>;

UnitVector to_unit_vector(double longitude, double latitude) {
  const double lambda = longitude * regrid::radians_per_degree;
  const double phi = std::abs(latitude) <= 90.001 ? latitude * regrid::radians_per_degree : NAN;
  return {std::cos(phi) * std::cos(lambda), std::cos(phi) * std::sin(lambda), std::sin(phi)};
}

UnitVector subtract_vectors(const UnitVector& a, const UnitVector& b) {
  return {a[0] - b[0], a[1] - b[1], a[2] - b[2]};
}

double compute_dot_product(const UnitVector& a, const UnitVector& b) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/// A range of the k-d tree, with the displacement from the target to the region that it covers.
struct TreeRange {
  Index first = 0;
  Index end = 0;
  UnitVector displacement{};
};

/// Returns the axis along which the `centres` that `indices` select have the largest extent.
std::uint8_t find_longest_axis(std::span<const UnitVector> centres,
                               std::span<const Index> indices) {
  UnitVector low = centres[indices[0]];
  UnitVector high = low;
  for (const Index index : indices) {
    for (std::size_t axis = 0; axis < low.size(); ++axis) {
      low[axis] = std::min(low[axis], centres[index][axis]);
      high[axis] = std::max(high[axis], centres[index][axis]);
    }
  }
  const UnitVector size = subtract_vectors(high, low);
  return static_cast<std::uint8_t>(std::ranges::max_element(size) - size.begin());
}

}  // namespace

CellLocator::CellLocator(Shape shape, std::span<const double> longitudes,
                         std::span<const double> latitudes)
    : shape_(shape) {
  centres_.reserve(longitudes.size());
  for (const auto [longitude, latitude] : std::views::zip(longitudes, latitudes)) {
    centres_.push_back(to_unit_vector(longitude, latitude));
  }
  for (Index index = 0; index < std::ssize(centres_); ++index) {
    if (std::isnan(centres_[index][0])) continue;
    order_.push_back(index);
    for (const bool along_columns : {true, false}) {
      const Vector step = compute_step(index, along_columns, 1);
      max_squared_distance_ = std::max(max_squared_distance_, compute_dot_product(step, step));
    }
  }
  axes_.resize(order_.size());
  for (std::vector<TreeRange> pending{{0, std::ssize(order_)}}; !pending.empty();) {
    const TreeRange range = pending.back();
    pending.pop_back();
    if (range.end - range.first < 2) continue;
    const Index middle = (range.first + range.end) / 2;
    const std::span indices = std::span(order_).subspan(range.first, range.end - range.first);
    const std::uint8_t axis = axes_[middle] = find_longest_axis(centres_, indices);
    std::ranges::nth_element(indices, indices.begin() + (middle - range.first), {},
                             [&](Index index) { return centres_[index][axis]; });
    pending.insert(pending.end(), {{range.first, middle}, {middle + 1, range.end}});
  }
}

std::optional<Index> CellLocator::find_nearest_centre(const Vector& target) const {
  std::optional<Index> nearest;
  double min_distance = max_squared_distance_;
  // Each level of the tree, of which there are fewer than 64, defers at most one range.
  std::array<TreeRange, 64> deferred{{{0, std::ssize(order_)}}};
  for (std::size_t count = 1; count > 0;) {
    TreeRange range = deferred[--count];
    if (compute_dot_product(range.displacement, range.displacement) > min_distance) continue;
    while (range.first < range.end) {
      const Index middle = (range.first + range.end) / 2;
      const Vector difference = subtract_vectors(target, centres_[order_[middle]]);
      if (const double distance = compute_dot_product(difference, difference);
          distance < min_distance) {
        min_distance = distance;
        nearest = order_[middle];
      }
      const double side = difference[axes_[middle]];
      TreeRange& other = deferred[count++] = range;
      other.displacement[axes_[middle]] = side;
      (side < 0 ? other : range).first = middle + 1;
      (side < 0 ? range : other).end = middle;
    }
  }
  return nearest;
}

CellLocator::Vector CellLocator::compute_step(Index index, bool along_columns,
                                              double direction) const {
  const Index position = along_columns ? index % shape_.columns : index / shape_.columns;
  const Index size = along_columns ? shape_.columns : shape_.rows;
  const Index preferred = direction < 0 ? -1 : 1;
  for (const Index side : {preferred, -preferred}) {
    if (position + side < 0 || position + side >= size) continue;
    const Vector& neighbour = centres_[index + side * (along_columns ? 1 : shape_.columns)];
    if (std::isnan(neighbour[0])) continue;
    return side > 0 ? subtract_vectors(neighbour, centres_[index])
                    : subtract_vectors(centres_[index], neighbour);
  }
  return {};
}

Point CellLocator::compute_offset(Index index, const Vector& target) const {
  const Vector difference = subtract_vectors(target, centres_[index]);
  Point offset;
  // The first pass finds the quadrant, and the second uses the neighbours on that side.
  for (int pass = 0; pass < 2; ++pass) {
    const Vector u = compute_step(index, true, offset.x);
    const Vector v = compute_step(index, false, offset.y);
    const double uu = compute_dot_product(u, u);
    const double uv = compute_dot_product(u, v);
    const double vv = compute_dot_product(v, v);
    const double ud = compute_dot_product(u, difference);
    const double vd = compute_dot_product(v, difference);
    const double determinant = uu * vv - uv * uv;
    if (!(determinant > 1e-12 * std::pow(std::max(uu, vv), 2))) {
      // The cell has no area, as at a pole, so only the distance from its centre counts.
      const bool is_near = 4 * compute_dot_product(difference, difference) <= std::max(uu, vv);
      return is_near ? Point{} : Point{NAN, NAN};
    }
    offset = {(ud * vv - vd * uv) / determinant, (vd * uu - ud * uv) / determinant};
  }
  return offset;
}

Point CellLocator::locate_point(Point point) const {
  const Vector target = to_unit_vector(point.x, point.y);
  std::optional<Index> index = std::isnan(target[0]) ? std::nullopt : find_nearest_centre(target);
  // On a sheared grid, the nearest centre may be that of an adjacent cell.
  constexpr int max_moves = 3;
  for (int move = 0; index && move <= max_moves; ++move) {
    const Point offset = compute_offset(*index, target);
    const Index row = *index / shape_.columns;
    const Index column = *index % shape_.columns;
    const Point cell{static_cast<double>(column) + 0.5 + offset.x,
                     static_cast<double>(row) + 0.5 + offset.y};
    const bool is_inside = cell.x >= 0 && cell.x < static_cast<double>(shape_.columns) &&
                           cell.y >= 0 && cell.y < static_cast<double>(shape_.rows);
    if (!is_inside) break;
    const Index next = static_cast<Index>(cell.y) * shape_.columns + static_cast<Index>(cell.x);
    if (std::isnan(centres_[next][0])) break;
    const bool is_adjacent = std::max(std::abs(offset.x), std::abs(offset.y)) < 1;
    if (next == *index || (move == max_moves && is_adjacent)) return cell;
    index = next;
  }
  return {NAN, NAN};
}

}  // namespace tessar
