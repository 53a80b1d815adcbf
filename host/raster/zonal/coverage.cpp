#include "raster/zonal/coverage.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "core/regrid/overlap_sum.hpp"

namespace tessar::zonal {
namespace {

using regrid::integrate_ramp;

/// Returns the x at which the line through `edge` crosses `y`.
double interpolate_x(const Edge& edge, double y) {
  return edge.from.x + (y - edge.from.y) * (edge.to.x - edge.from.x) / (edge.to.y - edge.from.y);
}

/// Clamps `coordinate` to the range from `low` to `high`, and truncates it to a cell index.
Index clamp_index(double coordinate, Index low, Index high) {
  return static_cast<Index>(
      std::clamp(coordinate, static_cast<double>(low), static_cast<double>(high)));
}

}  // namespace

void Outline::add_ring(std::span<const Point> ring, bool hole) {
  Outline boundary;
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const Point next = ring[(i + 1) % ring.size()];
    if (ring[i].y != next.y) boundary.edges.push_back({ring[i], next});
  }
  const bool needs_reversal = (boundary.compute_area() < 0) != hole;
  for (const auto& [from, to] : boundary.edges) {
    edges.push_back(needs_reversal ? Edge{to, from} : Edge{from, to});
  }
}

void Outline::add_points(std::span<const Point> points) {
  std::set<std::pair<double, double>> cells;
  for (const Point& point : points) cells.emplace(std::floor(point.x), std::floor(point.y));
  for (const auto& [x, y] : cells) {
    add_ring(std::array<Point, 4>{{{x, y}, {x + 1, y}, {x + 1, y + 1}, {x, y + 1}}}, false);
  }
}

void Outline::trace_ring(std::span<const Point> ring, const Window& area,
                         std::vector<Point>& points) {
  for (std::size_t i = 0; i < ring.size(); ++i) {
    const Point from = ring[i];
    const Point to = ring[(i + 1) % ring.size()];
    // The fractions of the edge at which it crosses the borders of cells.
    std::vector<double> crossings{0, 1};
    const auto add_crossings = [&](double start, double end, Index low, Index high) {
      for (Index border = clamp_index(std::ceil(std::min(start, end)), low, high);
           border <= high && static_cast<double>(border) < std::max(start, end); ++border) {
        crossings.push_back(
            std::clamp((static_cast<double>(border) - start) / (end - start), 0.0, 1.0));
      }
    };
    if (from.x != to.x) add_crossings(from.x, to.x, area.column, area.get_end_column());
    if (from.y != to.y) add_crossings(from.y, to.y, area.row, area.get_end_row());
    std::ranges::sort(crossings);
    for (std::size_t k = 1; k < crossings.size(); ++k) {
      if (crossings[k] - crossings[k - 1] < 1e-12) continue;
      const double fraction = (crossings[k - 1] + crossings[k]) / 2;
      points.push_back({std::lerp(from.x, to.x, fraction), std::lerp(from.y, to.y, fraction)});
    }
  }
}

Window Outline::compute_bounds(const Window& area) const {
  Point low{HUGE_VAL, HUGE_VAL};
  Point high{-HUGE_VAL, -HUGE_VAL};
  for (const auto& [from, to] : edges) {
    low = {std::min({low.x, from.x, to.x}), std::min({low.y, from.y, to.y})};
    high = {std::max({high.x, from.x, to.x}), std::max({high.y, from.y, to.y})};
  }
  const Index row = clamp_index(std::floor(low.y), area.row, area.get_end_row());
  const Index column = clamp_index(std::floor(low.x), area.column, area.get_end_column());
  return {row,
          column,
          {clamp_index(std::ceil(high.y), row, area.get_end_row()) - row,
           clamp_index(std::ceil(high.x), column, area.get_end_column()) - column}};
}

double Outline::compute_area(std::optional<Window> window) const {
  double area = 0;
  for (const Edge& edge : edges) {
    if (!window) {
      area += (edge.from.y - edge.to.y) * ((edge.from.x + edge.to.x) / 2 - edges[0].from.x);
      continue;
    }
    const auto top = static_cast<double>(window->row);
    const double first = std::clamp(edge.from.y, top, static_cast<double>(window->get_end_row()));
    const double last = std::clamp(edge.to.y, top, static_cast<double>(window->get_end_row()));
    const auto sum_right_of = [&](Index column) {
      return integrate_ramp(interpolate_x(edge, first) - static_cast<double>(column),
                            interpolate_x(edge, last) - static_cast<double>(column));
    };
    if (first != last) {
      area +=
          (first - last) * (sum_right_of(window->column) - sum_right_of(window->get_end_column()));
    }
  }
  return area;
}

bool Outline::contains_cell_centre(const Window& area) const {
  const Window bounds = compute_bounds(area);
  std::vector<std::pair<Index, int>> crossings;
  // Start at the middle row, which usually contains a centre.
  for (Index i = 0; i < bounds.shape.rows; ++i) {
    const double y =
        static_cast<double>(bounds.row + (i + bounds.shape.rows / 2) % bounds.shape.rows) + 0.5;
    crossings.clear();
    for (const Edge& edge : edges) {
      if ((edge.from.y <= y) == (edge.to.y <= y)) continue;
      crossings.emplace_back(clamp_index(std::floor(interpolate_x(edge, y) + 0.5), bounds.column,
                                         bounds.get_end_column()),
                             edge.to.y > edge.from.y ? 1 : -1);
    }
    std::ranges::sort(crossings);
    int winding = 0;
    for (std::size_t k = 0; k + 1 < crossings.size(); ++k) {
      winding += crossings[k].second;
      if (winding != 0 && crossings[k + 1].first > crossings[k].first) return true;
    }
  }
  return false;
}

void CoverageRasterizer::add_delta(Index row, Index column, double amount) {
  if (column >= window_.get_end_column()) return;
  const Index local_column = std::max<Index>(0, column - window_.column);
  double& delta = deltas_[(row - window_.row) * window_.shape.columns + local_column];
  if (delta == 0) touched_columns_[row - window_.row].push_back(static_cast<int>(local_column));
  delta += amount;
}

void CoverageRasterizer::add_area(Index row, double left, double right, double height) {
  const Index first = clamp_index(std::floor(left), window_.column, window_.get_end_column());
  const Index last = clamp_index(std::ceil(right), window_.column, window_.get_end_column());
  double previous = 0;
  for (Index column = first; column < last; ++column) {
    // This is the fraction of the cell that is to the right of the edge.
    const auto x = static_cast<double>(column);
    const double fraction =
        1 - (integrate_ramp(left - x, right - x) - integrate_ramp(left - x - 1, right - x - 1));
    add_delta(row, column, height * (fraction - std::exchange(previous, fraction)));
  }
  add_delta(row, last, height * (1 - previous));
}

std::span<const CoverageRun> CoverageRasterizer::rasterize_edges(std::span<const Edge> edges,
                                                                 bool exact, const Window& window) {
  window_ = window;
  deltas_.resize(std::max<std::size_t>(deltas_.size(), window.shape.count_cells()));
  touched_columns_.resize(std::max<std::size_t>(touched_columns_.size(), window.shape.rows));
  for (const Edge& edge : edges) {
    const auto [top, bottom] = std::minmax(edge.from.y, edge.to.y);
    const double sign = edge.to.y > edge.from.y ? 1 : -1;
    const auto clamp_row = [&](double y) {
      return clamp_index(y, window.row, window.get_end_row());
    };
    const Index end = clamp_row(std::ceil(exact ? bottom : bottom - 0.5));
    for (Index row = clamp_row(exact ? std::floor(top) : std::ceil(top - 0.5)); row < end; ++row) {
      const auto y = static_cast<double>(row);
      if (!exact) {
        const double x = std::floor(interpolate_x(edge, y + 0.5) + 0.5);
        add_delta(row, clamp_index(x, window.column, window.get_end_column()), sign);
        continue;
      }
      const double upper = std::max(top, y);
      const double lower = std::min(bottom, y + 1);
      const auto [left, right] =
          std::minmax({interpolate_x(edge, upper), interpolate_x(edge, lower)});
      add_area(row, left, right, sign * (lower - upper));
    }
  }

  constexpr double tolerance = 1e-9;
  runs_.clear();
  for (int row = 0; row < window.shape.rows; ++row) {
    std::vector<int>& columns = touched_columns_[row];
    std::ranges::sort(columns);
    columns.push_back(static_cast<int>(window.shape.columns));
    double sum = 0;
    for (std::size_t i = 0; i + 1 < columns.size(); ++i) {
      sum += std::exchange(deltas_[row * window.shape.columns + columns[i]], 0);
      const double fraction = std::abs(sum) > 1 - tolerance ? 1 : std::abs(sum);
      if (fraction > tolerance && columns[i + 1] > columns[i]) {
        runs_.push_back({row, columns[i], columns[i + 1] - columns[i], fraction});
      }
    }
    columns.clear();
  }
  return runs_;
}

}  // namespace tessar::zonal
