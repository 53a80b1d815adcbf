// The functions of the categories Shapes and Window.
#include <cmath>
#include <numbers>

#include "core/error.hpp"
#include "raster/expr/expression.hpp"
#include "raster/expr/functions.hpp"
#include "raster/expr/separable_windows.hpp"

namespace tessar::expr {
namespace {

/// Returns argument `index` as a radius in cells. Throws a UsageError if it is out of range, or is
/// fractional when `is_integer` is set.
double get_radius(const Call& call, int index, bool is_integer = false) {
  const double radius = call.get_number(index);
  if (radius < 0 || radius > max_window_radius || (is_integer && radius != std::floor(radius))) {
    throw UsageError("a radius must be a {}number of cells from 0 to {}",
                     is_integer ? "whole " : "", max_window_radius);
  }
  return radius;
}

/// Returns the shape of the cells within `radius` for which `predicate(row, column)` is true.
template <class Predicate>
ScriptValue make_shape(double radius, const Predicate& predicate) {
  const auto cell_radius = static_cast<Index>(radius);
  ScriptValue shape{ScriptValue::Kind::shape};
  shape.window = Neighbourhood::make_from_predicate({cell_radius, cell_radius}, predicate);
  if (shape.window.runs.empty()) throw UsageError("this shape contains no cell");
  return shape;
}

/// Returns the distance in cells from a window's centre to the offset (`row`, `column`).
double get_distance(int row, int column) { return std::sqrt(row * row + column * column); }

/// Implements square(r): a window of 2r + 1 by 2r + 1 cells.
ScriptValue make_square(const Call& call) {
  return make_shape(get_radius(call, 0, true), [](int /*row*/, int /*column*/) { return true; });
}

/// Implements circle(r): a window of the cells within r cells of the centre.
ScriptValue make_circle(const Call& call) {
  const double radius = get_radius(call, 0);
  return make_shape(radius,
                    [&](int row, int column) { return get_distance(row, column) <= radius; });
}

/// Implements nesw(r): a window shaped as a plus sign with arms of r cells.
ScriptValue make_cross(const Call& call) {
  return make_shape(get_radius(call, 0, true),
                    [](int row, int column) { return row == 0 || column == 0; });
}

/// Implements annulus(inner, outer): a ring-shaped window that includes both radii.
ScriptValue make_annulus(const Call& call) {
  const double inner = get_radius(call, 0);
  const double outer = get_radius(call, 1);
  return make_shape(outer, [&](int row, int column) {
    return inner <= get_distance(row, column) && get_distance(row, column) <= outer;
  });
}

/// Implements wedge(radius, from, to): a window shaped as a circular sector. The angles are in
/// degrees, counterclockwise from east.
ScriptValue make_wedge(const Call& call) {
  constexpr double pi = std::numbers::pi;
  const double radius = get_radius(call, 0);
  const auto radians = [&](int index) {
    const double degrees = call.get_number(index);
    if (degrees < 0 || degrees > 360) {
      throw UsageError(
          "a wedge's angles must be from 0 to 360; to span east, go from 315 to 45, for example");
    }
    return degrees * pi / 180;
  };
  const double from = radians(1);
  const double to = radians(2);
  return make_shape(radius, [&](int row, int column) {
    const double signed_angle = std::atan2(-row, column);
    const double angle = signed_angle < 0 ? signed_angle + 2 * pi : signed_angle;
    const bool between = from <= to ? from <= angle && angle <= to : angle >= from || angle <= to;
    return (row == 0 && column == 0) || (between && get_distance(row, column) <= radius);
  });
}

/// Returns the body of a focal_*() function. Its arguments are the cells, a shape, a parameter
/// unless `fixed_parameter` is set, and the target.
FunctionBody make_focal_function(Filter::Kind kind, std::optional<double> fixed_parameter = 0,
                                 bool applies_sqrt = false) {
  return [=](const Call& call) {
    // The order focal_percentile(v, 90, square(2)) is unambiguous, so it is accepted too.
    const bool swapped = !fixed_parameter && call.leading[2].kind == ScriptValue::Kind::shape;
    const Neighbourhood& window = Call::get_shape(call.leading[swapped ? 2 : 1]);
    const double parameter = fixed_parameter ? *fixed_parameter : call.get_number(swapped ? 1 : 2);
    const WindowTarget target = Call::get_target(call.leading.back());
    return call.map_first([&, &graph = call.get_graph()](const Value& value) {
      const bool is_variance = kind == Filter::Kind::variance;
      // For target='nodata', finish the variance (square root, type) before the valid input cells
      // are restored, so that those cells stay unchanged.
      const bool merges_later = is_variance && target == WindowTarget::nodata_cells;
      Value result = compute_separable_focal(call.compiler, value, kind, window,
                                             merges_later ? WindowTarget::all : target, parameter);
      if (applies_sqrt) result = apply_op(graph, Op::sqrt, {result});
      if (is_variance) result = convert_like(graph, result, value);
      return merges_later ? restrict_to_target(graph, value, result, target) : result;
    });
  };
}

/// Returns local Moran's I with weights that sum to 1 (Anselin, "Local indicators of spatial
/// association", 1995).
ScriptValue compute_local_moran(const Call& call) {
  const Neighbourhood& window = Call::get_shape(call.leading[1]);
  const auto others =
      Neighbourhood::make_from_predicate(window.get_radius(), [&](int row, int column) {
        return (row != 0 || column != 0) && window.contains_cell({row, column});
      });
  if (others.runs.empty()) throw UsageError("this shape contains no cell except its centre");
  const WindowTarget target = Call::get_target(call.leading[2]);
  return call.map_first([&, &graph = call.get_graph()](const Value& value) {
    const Expression cells{&graph, to_float64(graph, value)};
    const Expression deviation =
        cells - call.compiler.add_statistic(Statistic::Kind::mean, {&value, 1});
    const Value neighbour_mean =
        compute_focal(graph, deviation.value, Filter::Kind::mean, others, WindowTarget::data);
    const Value variance = compute_global_variance(call.compiler, {&value, 1}, cells.wrap(0).value);
    const Expression index = deviation * neighbour_mean / variance;
    return restrict_to_target(graph, value, convert_like(graph, index.value, value), target);
  });
}

/// Implements shift(v, rows, columns): moves the cells down by `rows` and right by `columns`.
ScriptValue shift_cells(const Call& call) {
  const auto cells = [&](int index) {
    const double count = call.get_number(index);
    if (std::abs(count) > max_window_radius || count != std::floor(count)) {
      throw UsageError("a shift must be an integer of at most {} cells", max_window_radius);
    }
    return static_cast<int>(count);
  };
  return call.map_first([&](const Value& value) {
    return shift_value(call.get_graph(), value, {-cells(1), -cells(2)});
  });
}

}  // namespace

std::vector<Function> make_window_functions() {
  // clang-format off
  return {
    {"Shapes", "square(r)", "The cells within r rows and r columns: square(1) is 3 x 3", make_square},
    {"Shapes", "circle(r)", "The cells whose centres are within r cells", make_circle},
    {"Shapes", "nesw(r)", "A plus sign with arms of r cells", make_cross},
    {"Shapes", "annulus(inner, outer)", "The cells at a distance from inner to outer, inclusive", make_annulus},
    {"Shapes", "wedge(r, start, end)", "A circle's cells from one angle to another, in degrees anticlockwise from the right, and its centre", make_wedge},

    {"Window", "focal_sum(v, shape=square(1), target='data')", "The sum of the window's valid cells", make_focal_function(Filter::Kind::sum)},
    {"Window", "focal_mean(v, shape=square(1), target='data')", "The mean of the window's valid cells", make_focal_function(Filter::Kind::mean)},
    {"Window", "focal_min(v, shape=square(1), target='data')", "The smallest valid cell of the window", make_focal_function(Filter::Kind::min)},
    {"Window", "focal_max(v, shape=square(1), target='data')", "The largest valid cell of the window", make_focal_function(Filter::Kind::max)},
    {"Window", "focal_variance(v, shape=square(1), ddof=0, target='data')", "The variance of the window's valid cells", make_focal_function(Filter::Kind::variance, {})},
    {"Window", "focal_std(v, shape=square(1), ddof=0, target='data')", "The standard deviation", make_focal_function(Filter::Kind::variance, {}, true)},
    {"Window", "focal_median(v, shape=square(1), target='data')", "The median; for an even count, the mean of the two middle values", make_focal_function(Filter::Kind::percentile, 50)},
    {"Window", "focal_percentile(v, shape, q, target='data')", "The q-th percentile (0 to 100), interpolated linearly between ranks", make_focal_function(Filter::Kind::percentile, {})},
    {"Window", "focal_mode(v, shape=square(1), target='data')", "The most frequent value; the smallest value wins a tie", make_focal_function(Filter::Kind::mode)},
    {"Window", "focal_variety(v, shape=square(1), target='data')", "The number of distinct values", make_focal_function(Filter::Kind::variety)},
    {"Window", "focal_count(v, shape=square(1), target='data')", "The number of valid cells", make_focal_function(Filter::Kind::count)},
    {"Window", "focal_moran(v, shape=square(1), target='data')", "Local Moran's I: the cell's standard score times the mean standard score of its neighbours", compute_local_moran},
    {"Window", "convolve(v, kernel, target='data')", "The convolution with a kernel: [[1, 2, 1], ...], a text file, or a name such as 'sobel_x'", convolve_layers},
    {"Window", "gaussian(v, sigma, target='data')", "A Gaussian blur, with sigma in cells", convolve_gaussian},
    {"Window", "shift(v, rows=0, columns=0)", "The cells moved down by rows and right by columns", shift_cells}};
  // clang-format on
}  // NOLINT(*NewDeleteLeaks): the analyser loses track of what a std::function owns

}  // namespace tessar::expr
