// Implements the interpolation of coordinate arrays.
#include "core/geolocation.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <mutex>
#include <span>
#include <utility>

#include "core/cell_locator.hpp"
#include "core/error.hpp"
#include "core/regrid/alignment.hpp"

namespace tessar {
namespace {

/// A position along an axis, as a centre's index, the adjacent centre's index and its weight.
struct AxisWeight {
  Index nearest = 0;
  Index adjacent = 0;
  double weight = 0;  ///< Negative beyond the outermost centres.

  AxisWeight(double position, Index size)
      : nearest(static_cast<Index>(std::clamp(position, 0.0, static_cast<double>(size - 1)))) {
    const double offset = position - 0.5 - static_cast<double>(nearest);
    const Index direction = nearest == 0 || (offset > 0 && nearest < size - 1) ? 1 : -1;
    adjacent = size > 1 ? nearest + direction : nearest;
    weight = offset * static_cast<double>(direction);
  }
};

/// Interpolates from `a` towards `b`, in degrees, along the shorter arc. Returns `a` if `b` is NaN.
Point interpolate_points(Point a, Point b, double weight) {
  if (weight == 0 || std::isnan(b.x + b.y)) return a;
  return {a.x + weight * std::remainder(b.x - a.x, 360.0), a.y + weight * (b.y - a.y)};
}

/// Returns the position of `value` on the monotonic axis `centres`, where cell i spans i to i + 1.
double locate_on_axis(std::span<const double> centres, double value) {
  if (centres.size() < 2) return value == centres[0] ? 0.5 : std::nan("");
  const double sign = centres[1] > centres[0] ? 1 : -1;
  const auto next =
      std::ranges::partition_point(centres.begin() + 1, centres.end() - 1,
                                   [&](double centre) { return sign * centre < sign * value; });
  const double previous = *std::prev(next);
  return static_cast<double>(next - centres.begin()) - 0.5 +
         (value - previous) / (*next - previous);
}

}  // namespace

/// The lazily read arrays, which all subgrids share.
struct Geolocation::Storage {
  Shape shape;
  Layout layout = Layout::axes;
  std::function<CoordinateArrays()> read_arrays;
  std::mutex mutex;
  std::atomic<bool> is_loaded = false;
  CoordinateArrays arrays;
  std::atomic<bool> has_locator = false;
  std::unique_ptr<const CellLocator> locator;

  /// Returns the index of two-dimensional arrays, which the first call builds.
  const CellLocator& get_locator() {
    if (has_locator) return *locator;
    const auto& [x, y] = get_arrays();
    const std::scoped_lock lock(mutex);
    if (!locator) locator = std::make_unique<CellLocator>(shape, x, y);
    has_locator = true;
    return *locator;
  }

  /// Returns the arrays, which the first call reads. Throws an Error if they do not fit `shape`.
  const CoordinateArrays& get_arrays() {
    if (is_loaded) return arrays;
    const std::scoped_lock lock(mutex);
    if (is_loaded) return arrays;
    arrays = read_arrays();
    const bool has_axes = layout == Layout::axes;
    if (std::ssize(arrays.x) != (has_axes ? shape.columns : shape.count_cells()) ||
        std::ssize(arrays.y) != (has_axes ? shape.rows : shape.count_cells())) {
      throw Error("coordinate arrays of {} and {} values do not fit a grid of {} x {} cells",
                  arrays.x.size(), arrays.y.size(), shape.columns, shape.rows);
    }
    is_loaded = true;
    return arrays;
  }
};

Geolocation::Geolocation(Shape shape, Layout layout, std::function<CoordinateArrays()> read_arrays)
    : storage_(std::make_shared<Storage>()) {
  storage_->shape = shape;
  storage_->layout = layout;
  storage_->read_arrays = std::move(read_arrays);
}

Geolocation::Layout Geolocation::get_layout() const { return storage_->layout; }

Point Geolocation::to_map_coordinates(Point cell) const {
  if (std::isnan(cell.x + cell.y)) return {std::nan(""), std::nan("")};
  const auto& [x, y] = storage_->get_arrays();
  const Shape shape = storage_->shape;
  const AxisWeight column(origin_.x + cell.x * step_.x, shape.columns);
  const AxisWeight row(origin_.y + cell.y * step_.y, shape.rows);
  if (storage_->layout == Layout::axes) {
    return {std::lerp(x[column.nearest], x[column.adjacent], column.weight),
            std::lerp(y[row.nearest], y[row.adjacent], row.weight)};
  }
  const auto interpolate_row = [&](Index row_index) {
    const Index nearest = row_index * shape.columns + column.nearest;
    const Index adjacent = row_index * shape.columns + column.adjacent;
    return interpolate_points({x[nearest], y[nearest]}, {x[adjacent], y[adjacent]}, column.weight);
  };
  return interpolate_points(interpolate_row(row.nearest), interpolate_row(row.adjacent),
                            row.weight);
}

Point Geolocation::to_cell_coordinates(Point point) const {
  const auto& [x, y] = storage_->get_arrays();
  const Point cell = storage_->layout == Layout::axes
                         ? Point{locate_on_axis(x, point.x), locate_on_axis(y, point.y)}
                         : storage_->get_locator().locate_point(point);
  return {(cell.x - origin_.x) / step_.x, (cell.y - origin_.y) / step_.y};
}

CoordinateArrays Geolocation::compute_centres(Shape shape) const {
  const auto get_centre = [this](Index row, Index column) {
    return to_map_coordinates({static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5});
  };
  CoordinateArrays centres;
  if (get_layout() == Layout::axes) {
    for (Index column = 0; column < shape.columns; ++column) {
      centres.x.push_back(get_centre(0, column).x);
    }
    for (Index row = 0; row < shape.rows; ++row) centres.y.push_back(get_centre(row, 0).y);
    return centres;
  }
  for (Index i = 0; i < shape.count_cells(); ++i) {
    const Point centre = get_centre(i / shape.columns, i % shape.columns);
    centres.x.push_back(centre.x);
    centres.y.push_back(centre.y);
  }
  return centres;
}

Geolocation Geolocation::make_subgrid(Point origin, Point step) const {
  Geolocation subgrid = *this;
  subgrid.origin_ = {origin_.x + origin.x * step_.x, origin_.y + origin.y * step_.y};
  subgrid.step_ = {step_.x * step.x, step_.y * step.y};
  return subgrid;
}

bool Geolocation::has_same_centres(const Geolocation& other, Shape shape) const {
  if (this == &other) return true;
  if (get_layout() != other.get_layout()) return false;
  const Geolocation temporary =
      storage_->is_loaded ? *this
                          : Geolocation(storage_->shape, get_layout(), storage_->read_arrays)
                                .make_subgrid(origin_, step_);
  const bool has_arrays = get_layout() == Layout::arrays;
  const auto has_same_centre = [&](Index row, Index column) {
    const Point cell{static_cast<double>(column) + 0.5, static_cast<double>(row) + 0.5};
    const Point a = temporary.to_map_coordinates(cell);
    const Point b = other.to_map_coordinates(cell);
    if (a.x == b.x && a.y == b.y) return true;
    if (std::isnan(a.x + a.y)) return std::isnan(b.x + b.y);
    const Point across = other.to_map_coordinates({cell.x + regrid::grid_tolerance, cell.y});
    const Point down = other.to_map_coordinates({cell.x, cell.y + regrid::grid_tolerance});
    const auto get_tolerance = [&](double Point::* axis) {
      const double rounding = 2e-7 * std::max(std::abs(a.*axis), std::abs(b.*axis));
      return rounding + std::abs(across.*axis - b.*axis) + std::abs(down.*axis - b.*axis);
    };
    const double dx = has_arrays ? std::remainder(a.x - b.x, 360.0) : a.x - b.x;
    return std::abs(dx) <= get_tolerance(&Point::x) &&
           std::abs(a.y - b.y) <= get_tolerance(&Point::y);
  };
  for (Index row = 0; row < shape.rows; ++row) {
    // The first row and the first column determine axes.
    const Index column_count = has_arrays || row == 0 ? shape.columns : 1;
    for (Index column = 0; column < column_count; ++column) {
      if (!has_same_centre(row, column)) return false;
    }
  }
  return true;
}

}  // namespace tessar
