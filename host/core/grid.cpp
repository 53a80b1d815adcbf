// Implements the operations on windows, geotransforms and grids.
#include "core/grid.hpp"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>

#include "core/geolocation.hpp"

namespace tessar {

void copy_overlap(const std::byte* from, const Window& from_window, std::byte* to,
                  const Window& to_window, int cell_bytes) {
  const Window common = from_window.intersect_with(to_window);
  if (common.empty()) return;
  const auto offset = [&](const Window& window, Index row) {
    return ((row - window.row) * window.shape.columns + common.column - window.column) * cell_bytes;
  };
  for (Index row = common.row; row < common.get_end_row(); ++row) {
    std::memcpy(to + offset(to_window, row), from + offset(from_window, row),
                common.shape.columns * cell_bytes);
  }
}

Point Transform::to_cell_coordinates(Point p) const {
  const double x = p.x - coefficients[0];
  const double y = p.y - coefficients[3];
  if (!is_rotated()) return {x / coefficients[1], y / coefficients[5]};
  return {(x * coefficients[5] - y * coefficients[2]) / compute_determinant(),
          (y * coefficients[1] - x * coefficients[4]) / compute_determinant()};
}

Grid Grid::crop_to(const Window& window) const {
  Grid cropped = *this;
  cropped.shape = window.shape;
  if (window.row == 0 && window.column == 0) return cropped;
  const Point corner{static_cast<double>(window.column), static_cast<double>(window.row)};
  if (cropped.transform) {
    const Point origin = (*cropped.transform)(corner);
    cropped.transform->coefficients[0] = origin.x;
    cropped.transform->coefficients[3] = origin.y;
  }
  if (geolocation) {
    cropped.geolocation = std::make_shared<Geolocation>(geolocation->make_subgrid(corner, {1, 1}));
  }
  for (ControlPoint& point : cropped.control_points) {
    point.cell = {point.cell.x - corner.x, point.cell.y - corner.y};
  }
  for (auto& [key, text] : cropped.rpc) {
    if (key != "SAMP_OFF" && key != "LINE_OFF") continue;
    text = fmt::format(
        "{}", std::strtod(text.c_str(), nullptr) - (key == "SAMP_OFF" ? corner.x : corner.y));
  }
  return cropped;
}

Grid Grid::to_coarser_grid(Shape looks) const {
  if (looks == Shape{1, 1}) return *this;
  Grid coarse = *this;
  coarse.shape = {shape.rows / looks.rows, shape.columns / looks.columns};
  const Point factor{static_cast<double>(looks.columns), static_cast<double>(looks.rows)};
  if (coarse.transform) {
    auto& t = coarse.transform->coefficients;
    t = {t[0], t[1] * factor.x, t[2] * factor.y, t[3], t[4] * factor.x, t[5] * factor.y};
  }
  if (geolocation) {
    coarse.geolocation = std::make_shared<Geolocation>(geolocation->make_subgrid({}, factor));
  }
  for (ControlPoint& point : coarse.control_points) {
    point.cell = {point.cell.x / factor.x, point.cell.y / factor.y};
  }
  for (auto& [key, text] : coarse.rpc) {
    const double scale = key.starts_with("SAMP_") ? factor.x : factor.y;
    const double value = std::strtod(text.c_str(), nullptr);
    // The RPC offsets count from the first cell's centre, so scale them about its corner.
    if (key == "SAMP_OFF" || key == "LINE_OFF") {
      text = fmt::format("{}", (value + 0.5) / scale - 0.5);
    }
    if (key == "SAMP_SCALE" || key == "LINE_SCALE") text = fmt::format("{}", value / scale);
  }
  return coarse;
}

}  // namespace tessar
