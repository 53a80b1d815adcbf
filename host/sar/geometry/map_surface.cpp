// Interpolates exact map transformations on a lattice, and adds the terrain's heights.
#include "sar/geometry/map_surface.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "core/error.hpp"

namespace tessar::sar {
namespace {

/// The offsets of the members of a node.
constexpr std::size_t node_normal = 3;
constexpr std::size_t node_height = 6;
constexpr std::size_t node_column = 7;
constexpr std::size_t node_row = 8;

/// Over this distance the ellipsoid departs from a chord by 0.3 micrometres.
constexpr double max_lattice_spacing_m = 4;

/// Returns the bilinear interpolation of `heights` at a position in cells, where 0.5 is the first
/// cell's centre. It is NaN outside the matrix, and beside a NaN.
double interpolate_height(const Matrix<float>& heights, double column, double row) {
  const auto width = static_cast<double>(heights.get_column_count());
  const auto height = static_cast<double>(heights.get_row_count());
  const bool is_inside = column >= 0 && column <= width && row >= 0 && row <= height;
  if (heights.empty() || !is_inside) return std::numeric_limits<double>::quiet_NaN();
  const double x = std::clamp(column - 0.5, 0.0, width - 1);
  const double y = std::clamp(row - 0.5, 0.0, height - 1);
  const auto interpolate_row = [&](double index) {
    const std::span cells = heights.get_row(static_cast<Index>(index));
    return std::lerp(double{cells[static_cast<Index>(x)]},
                     double{cells[static_cast<Index>(std::ceil(x))]}, x - std::floor(x));
  };
  return std::lerp(interpolate_row(y), interpolate_row(std::ceil(y)), y - std::floor(y));
}

}  // namespace

std::string find_utm_crs(const GeodeticPoint& point) {
  const bool is_polar = point.latitude > 84 || point.latitude < -80;
  const int zone = static_cast<int>(std::remainder(point.longitude, 360) / 6 + 30) % 60 + 1;
  return fmt::format("EPSG:{}", (point.latitude >= 0 ? 32600 : 32700) + (is_polar ? 61 : zone));
}

std::string make_local_crs(const GeodeticPoint& point) {
  return fmt::format("+proj=tmerc +lat_0={} +lon_0={} +k_0={} +datum=WGS84 +units=m",
                     point.latitude, point.longitude, 1 + point.height / wgs84_semi_major_axis_m);
}

MapSurface::MapSurface(const CphdScene& scene, const MapOptions& options, const MemoryLimit& memory)
    : scene_(scene), frame_(scene.reference_point), memory_(memory) {
  projection_ = add_error_context(option_reference("target-crs", options.crs), [&] {
    return io::load_map_functions().open_projection(options.crs);
  });
  constexpr double latitude_step = 1e-4;
  const auto [longitude, latitude, height] = scene.reference_point;
  std::vector x{longitude, longitude};
  std::vector y{latitude, latitude - std::copysign(latitude_step, latitude)};
  projection_->convert_to_map(x, y);
  units_per_metre_ = std::hypot(x[1] - x[0], y[1] - y[0]) /
                     (convert_to_radians(latitude_step) * wgs84_semi_major_axis_m);
  for (const GeodeticPoint& corner : scene.corners) {
    corner_x_.push_back(corner.longitude);
    corner_y_.push_back(corner.latitude);
    local_corners_.push_back(frame_.convert_position(convert_to_ecf(corner)));
  }
  projection_->convert_to_map(corner_x_, corner_y_);
  if (projection_->get_unit() == "degree") {
    for (double& corner : corner_x_) corner = x[0] + std::remainder(corner - x[0], 360);
  }
  if (options.dem.empty()) return;
  add_error_context(options.dem, [&] {
    dem_ = io::load_map_functions().open_elevation_model(options.dem, options.geoid_offset_m);
    const std::vector<Node> nodes = compute_nodes(corner_x_, corner_y_);
    const auto is_outside = [&](std::size_t member, Index count) {
      return std::ranges::all_of(nodes, [&](const Node& node) { return node.at(member) < 0; }) ||
             std::ranges::none_of(nodes, [&](const Node& node) {
               return node.at(member) < static_cast<double>(count);
             });
    };
    if (is_outside(node_column, dem_->get_shape().columns) ||
        is_outside(node_row, dem_->get_shape().rows)) {
      throw Error("the DEM does not cover the scene at latitude {:.5f}, longitude {:.5f}",
                  scene.reference_point.latitude, scene.reference_point.longitude);
    }
  });
}

ImageGrid MapSurface::make_area_grid(double resolution) const {
  const auto make_axis = [&](const std::vector<double>& corners) {
    const double first = std::floor(std::ranges::min(corners) / resolution);
    const double count = std::ceil(std::ranges::max(corners) / resolution) - first;
    return GridAxis{(first + 0.5) * resolution, resolution,
                    static_cast<Index>(std::clamp(count, 1.0, 1e15))};
  };
  return {make_axis(corner_x_), make_axis(corner_y_)};
}

std::vector<MapSurface::Node> MapSurface::compute_nodes(std::vector<double> x,
                                                        std::vector<double> y) const {
  projection_->convert_to_geodetic(x, y);
  std::vector<Node> nodes(x.size());
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const Position ground = frame_.convert_position(convert_to_ecf({x[i], y[i], 0}));
    const Position normal = frame_.convert_direction(make_unit_vector(x[i], y[i]));
    std::ranges::copy(ground, nodes[i].begin());
    std::ranges::copy(normal, nodes[i].begin() + node_normal);
    nodes[i][node_height] = scene_.plane_normal
                                ? -compute_dot_product(ground, *scene_.plane_normal) /
                                      compute_dot_product(normal, *scene_.plane_normal)
                                : scene_.reference_point.height;
  }
  if (!dem_) return nodes;
  const std::vector<double> offsets = dem_->convert_to_cells(x, y);
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    nodes[i][node_height] = offsets[i];
    nodes[i][node_column] = x[i];
    nodes[i][node_row] = y[i];
  }
  return nodes;
}

std::function<double(double, double)> MapSurface::read_terrain(std::span<const Node> nodes) const {
  if (!dem_) return [](double /*column*/, double /*row*/) { return 0.0; };
  const auto find_cells = [&](std::size_t member, Index count) {
    auto low = static_cast<double>(count);
    double high = 0;
    for (const Node& node : nodes) {
      low = std::min(low, node.at(member) - 1);
      high = std::max(high, node.at(member) + 2);
    }
    const auto first = static_cast<Index>(std::max(low, 0.0));
    const auto end = static_cast<Index>(std::min(high, static_cast<double>(count)));
    return std::pair{first, std::max<Index>(0, end - first)};
  };
  const auto [top, row_count] = find_cells(node_row, dem_->get_shape().rows);
  const auto [left, column_count] = find_cells(node_column, dem_->get_shape().columns);
  const Window window{top, left, {row_count, column_count}};
  memory_.require_bytes(static_cast<double>(window.shape.count_cells()) * sizeof(float),
                        "a DEM window of " + window.shape.to_string());
  const auto heights = std::make_shared<Matrix<float>>(dem_->read_heights(window));
  return [heights, window](double column, double row) {
    return interpolate_height(*heights, column - static_cast<double>(window.column),
                              row - static_cast<double>(window.row));
  };
}

void MapSurface::locate_pixels(const ImageGrid& grid, const Window& window,
                               std::span<Position> positions) const {
  // The lattice is aligned with the whole grid, so that a position does not depend on the window.
  const auto stride = static_cast<Index>(std::clamp(
      max_lattice_spacing_m * units_per_metre_ / std::max(grid.x.step, grid.y.step), 1.0, 64.0));
  const Index top = window.row / stride;
  const Index left = window.column / stride;
  const Shape lattice{(window.row + window.shape.rows - 1) / stride - top + 2,
                      (window.column + window.shape.columns - 1) / stride - left + 2};
  std::vector<double> x(lattice.count_cells());
  std::vector<double> y(x.size());
  for (Index i = 0; i < std::ssize(x); ++i) {
    x[i] = grid.x.get_coordinate((left + i % lattice.columns) * stride);
    y[i] = grid.y.get_coordinate((top + i / lattice.columns) * stride);
  }
  const std::vector<Node> nodes = compute_nodes(std::move(x), std::move(y));
  const auto interpolate_terrain = read_terrain(nodes);
  const auto blend_nodes = [&](const Node& a, const Node& b, Index index) {
    const double fraction = static_cast<double>(index % stride) / static_cast<double>(stride);
    Node node{};
    std::ranges::transform(a, b, node.begin(),
                           [&](double u, double v) { return u + fraction * (v - u); });
    return node;
  };
  std::vector<Node> line(lattice.columns);
  for (Index row = window.row; row < window.row + window.shape.rows; ++row) {
    const Node* below = &nodes[(row / stride - top) * lattice.columns];
    for (Index i = 0; i < lattice.columns; ++i) {
      line[i] = blend_nodes(below[i], below[i + lattice.columns], row);
    }
    for (Index i = 0; i < window.shape.columns; ++i) {
      const Index column = window.column + i;
      const Node node =
          blend_nodes(line[column / stride - left], line[column / stride - left + 1], column);
      const double height =
          node[node_height] + interpolate_terrain(node[node_column], node[node_row]);
      positions[(row - window.row) * window.shape.columns + i] = {
          node[0] + height * node[node_normal], node[1] + height * node[node_normal + 1],
          node[2] + height * node[node_normal + 2]};
    }
  }
}

bool MapSurface::is_in_image_area(const Position& position) const {
  std::size_t left_count = 0;
  for (std::size_t i = 0; i < local_corners_.size(); ++i) {
    const Position edge =
        subtract_vectors(local_corners_[(i + 1) % local_corners_.size()], local_corners_[i]);
    const Position offset = subtract_vectors(position, local_corners_[i]);
    left_count += edge[0] * offset[1] > edge[1] * offset[0] ? 1 : 0;
  }
  return left_count == 0 || left_count == local_corners_.size();
}

}  // namespace tessar::sar
