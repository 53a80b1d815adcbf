// Implements the fit by central differences.
#include "core/regrid/affine_fit.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>

namespace tessar::regrid {
namespace {

/// The samples lie slightly inside the box, so that a seam along its border is not crossed.
constexpr double sample_radius = 1 - 1e-7;

/// The centre, the middle of each side, the corners, and two samples that reveal cubic terms.
constexpr AffineFit::Samples sample_offsets{{{0, 0},
                                             {-1, 0},
                                             {1, 0},
                                             {0, -1},
                                             {0, 1},
                                             {-1, -1},
                                             {1, -1},
                                             {-1, 1},
                                             {1, 1},
                                             {0.5, -0.5},
                                             {-0.5, 0.5}}};

Point get_sample_radii(const Bounds& box) {
  return {box.get_size().x / 2 * sample_radius, box.get_size().y / 2 * sample_radius};
}

/// Converts an `offset` from the centre of `box`, in units of its sample radii, to a position.
Point apply_sample_offset(const Bounds& box, Point offset) {
  const Point radii = get_sample_radii(box);
  return {box.get_centre().x + offset.x * radii.x, box.get_centre().y + offset.y * radii.y};
}

}  // namespace

AffineFit::AffineFit(const Bounds& box, const PointMapper& map, const Periodicity& periodicity,
                     double reference_x)
    : domain(box) {
  std::ranges::transform(sample_offsets, images.begin(),
                         [&](Point offset) { return apply_sample_offset(box, offset); });
  map(images);
  for (Point& image : images) {
    image.x = periodicity.wrap_near(
        image.x, image_bounds.empty() || std::isnan(images[0].x) ? reference_x : images[0].x);
    image_bounds = image_bounds.extend_to_cover({image, image});
  }
  transform = {{images[0].x, (images[2].x - images[1].x) / 2, (images[4].x - images[3].x) / 2,
                images[0].y, (images[2].y - images[1].y) / 2, (images[4].y - images[3].y) / 2}};
  for (const auto [offset, image] : std::views::zip(sample_offsets, images)) {
    const Point estimate = transform(offset);
    const Point error{std::abs(estimate.x - image.x), std::abs(estimate.y - image.y)};
    deviation = std::isnan(error.x + error.y)
                    ? Point{HUGE_VAL, HUGE_VAL}
                    : Point{std::max(deviation.x, error.x), std::max(deviation.y, error.y)};
  }
}

bool AffineFit::is_smooth(double fraction, double tolerance) const {
  const double error = std::hypot(deviation.x, deviation.y);
  return std::isfinite(error) && error <= fraction * image_bounds.compute_diagonal() + tolerance;
}

Point AffineFit::map_point(Point point) const {
  const Point radii = get_sample_radii(domain);
  const Point centre = domain.get_centre();
  return transform({radii.x > 0 ? (point.x - centre.x) / radii.x : 0,
                    radii.y > 0 ? (point.y - centre.y) / radii.y : 0});
}

Point AffineFit::invert_point(Point point) const {
  return apply_sample_offset(domain, transform.to_cell_coordinates(point));
}

double AffineFit::compute_inverse_error() const {
  double max_error = 0;
  for (const auto [offset, image] : std::views::zip(sample_offsets, images)) {
    const Point expected = apply_sample_offset(domain, offset);
    const Point actual = invert_point(image);
    const double error = std::hypot(actual.x - expected.x, actual.y - expected.y);
    max_error = std::isnan(error) ? HUGE_VAL : std::max(max_error, error);
  }
  return max_error;
}

double AffineFit::compute_area_scale() const {
  const Point radii = get_sample_radii(domain);
  return std::abs(transform.compute_determinant()) / (radii.x * radii.y);
}

}  // namespace tessar::regrid
