#include "raster/catalogue/geohash.hpp"

#include <algorithm>
#include <string_view>

#include "core/regrid/sphere.hpp"

namespace tessar::catalogue {
namespace {

constexpr int axis_bits = 30;
constexpr Geohash axis_steps = Geohash{1} << axis_bits;
constexpr std::array<Geohash, 6> masks{0x1555'5555'5555'5555, 0x3333'3333'3333'3333,
                                       0x0F0F'0F0F'0F0F'0F0F, 0x00FF'00FF'00FF'00FF,
                                       0x0000'FFFF'0000'FFFF, 0xFFFF'FFFF};

/// Moves each bit i to bit 2i, so that longitude and latitude bits can be interleaved.
Geohash expand_bits(Geohash bits) {
  for (int level = 4; level >= 0; --level) bits = (bits | bits << (1 << level)) & masks.at(level);
  return bits;
}

Geohash extract_even_bits(Geohash bits) {
  bits &= masks[0];
  for (int level = 0; level < 5; ++level) {
    bits = (bits | bits >> (1 << level)) & masks.at(level + 1);
  }
  return bits;
}

/// Returns, exactly, the lower edge in degrees of interval number `step`, among the 2^30 equal
/// intervals from `-half_range` to `half_range`.
double compute_edge(Geohash step, double half_range) {
  return static_cast<double>(step) * (2 * half_range / axis_steps) - half_range;
}

/// Returns which of 2^30 equal intervals from `-half_range` to `half_range` contains `degrees`.
Geohash quantize_degrees(double degrees, double half_range) {
  const Geohash estimate = std::clamp<Geohash>(
      static_cast<Geohash>((degrees + half_range) / (2 * half_range) * axis_steps), 0,
      axis_steps - 1);
  // Rounding may have moved the estimate up to the next step.
  return estimate > 0 && degrees < compute_edge(estimate, half_range) ? estimate - 1 : estimate;
}

}  // namespace

Geohash compute_geohash(Point point) {
  return expand_bits(quantize_degrees(point.x, 180)) << 1 |
         expand_bits(quantize_degrees(point.y, 90));
}

double Box::compute_distance(Point from) const {
  using regrid::compute_distance_metres;
  using regrid::radians_per_degree;
  const auto clamp_latitude = [&](double latitude) { return std::clamp(latitude, low.y, high.y); };
  if (from.x >= low.x && from.x <= high.x) {
    return compute_distance_metres(from, {from.x, clamp_latitude(from.y)});
  }
  double min_metres = HUGE_VAL;
  for (const double side : {low.x, high.x}) {
    const double closest = std::atan2(std::sin(from.y * radians_per_degree),
                                      std::cos(from.y * radians_per_degree) *
                                          std::cos((side - from.x) * radians_per_degree)) /
                           radians_per_degree;
    for (const double latitude : {low.y, clamp_latitude(closest), high.y}) {
      min_metres = std::min(min_metres, compute_distance_metres(from, {side, latitude}));
    }
  }
  return min_metres;
}

Box GeohashCell::get_box() const {
  return {{compute_edge(extract_even_bits(first_key >> 1), 180),
           compute_edge(extract_even_bits(first_key), 90)},
          {compute_edge(extract_even_bits(get_last_key() >> 1) + 1, 180),
           compute_edge(extract_even_bits(get_last_key()) + 1, 90)}};
}

std::string GeohashCell::to_string() const {
  constexpr std::string_view alphabet = "0123456789bcdefghjkmnpqrstuvwxyz";
  std::string letters;
  for (int i = 1; i <= length; ++i) letters += alphabet[first_key / count_keys(i) % child_count];
  return letters;
}

}  // namespace tessar::catalogue
