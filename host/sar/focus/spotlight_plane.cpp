// Derives the plane's sides from the gradients of the pulses' paths.
#include "sar/focus/spotlight_plane.hpp"

#include <algorithm>
#include <cmath>

#include "sar/geometry/pulse_paths.hpp"
#include "sar/geometry/scene_grid.hpp"
#include "sar/model/geometry.hpp"

namespace tessar::sar {
namespace {

/// Returns `point` + `factor` `direction`.
Position displace_point(const Position& point, const Position& direction, double factor) {
  return {point[0] + factor * direction[0], point[1] + factor * direction[1],
          point[2] + factor * direction[2]};
}

/// Returns the plane around `centre`, with all range cells of the unambiguous range.
std::optional<SpotlightPlane> make_plane_around(const PulseGeometry& geometry,
                                                const Position& centre) {
  constexpr double min_ground_gradient = 0.2;
  constexpr double min_cosine = 0.985;  // For 10 degrees to either side.
  const Index count = std::ssize(geometry.transmitters);
  const Position middle = compute_path_gradient(geometry, count / 2, centre);
  const double ground_gradient = std::hypot(middle[0], middle[1]);
  if (ground_gradient < min_ground_gradient) return std::nullopt;
  const Position range{middle[0] / ground_gradient, middle[1] / ground_gradient, 0};
  const Position cross_range{-range[1], range[0], 0};

  SpotlightPlane plane{centre};
  for (Index pulse = 0; pulse < count; ++pulse) {
    const Position gradient = compute_path_gradient(geometry, pulse, centre);
    if (compute_dot_product(gradient, middle) <
        min_cosine * compute_vector_length(gradient) * compute_vector_length(middle)) {
      return std::nullopt;
    }
    plane.pulse_angles.push_back(compute_dot_product(gradient, cross_range));
  }
  const auto [min_angle, max_angle] = std::ranges::minmax(plane.pulse_angles);
  if (min_angle == max_angle) return std::nullopt;
  const double step = (max_angle - min_angle) / static_cast<double>(count - 1);
  for (double& angle : plane.pulse_angles) angle /= step;

  const auto [min_frequency, max_frequency] = std::ranges::minmax(geometry.frequencies);
  const double width = 2 * speed_of_light / (min_frequency + max_frequency) / step;
  const double distance =
      compute_vector_length(subtract_vectors(geometry.transmitters[count / 2], centre));
  if (width > distance / 2) return std::nullopt;
  const double ambiguous_path = compute_ambiguous_path(geometry);
  const double depth = std::min(ambiguous_path / ground_gradient, distance);
  plane.cross_range_extent = displace_point({}, cross_range, width);
  plane.range_extent = displace_point({}, range, depth);
  plane.range_cell_count =
      depth * ground_gradient * (max_frequency - min_frequency) / speed_of_light;
  return plane;
}

/// Returns the offset from the centre of `plane` to `point`, as a fraction of its side `extent`.
double measure_plane_offset(const SpotlightPlane& plane, const Position& extent,
                            const Position& point) {
  return compute_dot_product(subtract_vectors(point, plane.centre), extent) /
         compute_dot_product(extent, extent);
}

}  // namespace

PixelSet SpotlightPlane::make_pixels(Index pulse_count) const {
  constexpr double oversampling = 1.3;
  const double rows = std::ceil(oversampling * static_cast<double>(pulse_count));
  const double columns = std::ceil(oversampling * range_cell_count);
  return {.shape = {static_cast<Index>(rows), static_cast<Index>(columns)},
          .origin =
              displace_point(displace_point(centre, range_extent, -0.5), cross_range_extent, -0.5),
          .column_step = displace_point({}, range_extent, 1 / columns),
          .row_step = displace_point({}, cross_range_extent, 1 / rows)};
}

std::optional<SpotlightPlane> find_spotlight_plane(const PulseGeometry& geometry,
                                                   const Position& image_centre,
                                                   const Position& peak) {
  constexpr double max_range_cell_count = 256;
  // The origin is the middle of the illuminated scene, unless the image lies elsewhere.
  std::optional plane = make_plane_around(geometry, {0, 0, image_centre[2]});
  if (!plane || std::abs(measure_plane_offset(*plane, plane->range_extent, image_centre)) > 0.5 ||
      std::abs(measure_plane_offset(*plane, plane->cross_range_extent, image_centre)) > 0.5) {
    plane = make_plane_around(geometry, image_centre);
  }
  if (!plane || plane->range_cell_count <= max_range_cell_count) return plane;

  const double fraction = max_range_cell_count / plane->range_cell_count;
  const double offset = std::clamp(measure_plane_offset(*plane, plane->range_extent, peak),
                                   (fraction - 1) / 2, (1 - fraction) / 2);
  plane->centre = displace_point(plane->centre, plane->range_extent, offset);
  plane->range_extent = displace_point({}, plane->range_extent, fraction);
  plane->range_cell_count = max_range_cell_count;
  return plane;
}

}  // namespace tessar::sar
