#include "raster/catalogue/geohash.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace tessar::catalogue {
namespace {

/// Returns the geohash cell of `length` characters that contains `point`.
GeohashCell get_enclosing_cell(Point point, int length) {
  const int dropped = 5 * (GeohashCell::max_length - length);
  return {compute_geohash(point) >> dropped << dropped, length};
}

TEST(Geohash, AgreesWithPublishedExamples) {
  EXPECT_EQ(get_enclosing_cell({10.40744, 57.64911}, 11).to_string(), "u4pruydqqvj");
  EXPECT_EQ(get_enclosing_cell({-5.6, 42.6}, 5).to_string(), "ezs42");
  EXPECT_EQ(get_enclosing_cell({-49.265506, -25.382708}, 12).to_string(), "6gkzwgjzn820");
  EXPECT_EQ(get_enclosing_cell({0, 0}, 12).to_string(), "s00000000000");
  EXPECT_EQ(get_enclosing_cell({-180, -90}, 12).to_string(), "000000000000");
  EXPECT_EQ(get_enclosing_cell({180, 90}, 12).to_string(), "zzzzzzzzzzzz");
}

TEST(Geohash, APointNextToABoundaryLiesInItsCell) {
  std::mt19937 rng(1);  // NOLINT(*-msc*)
  std::uniform_real_distribution<double> distribution(-1, 1);
  for (int trial = 0; trial < 20'000; ++trial) {
    const int length = 1 + trial % GeohashCell::max_length;
    const Point corner =
        get_enclosing_cell({180 * distribution(rng), 90 * distribution(rng)}, length).get_box().low;
    for (const double towards : {-180, 180}) {
      const Point point{std::nextafter(corner.x, towards), std::nextafter(corner.y, towards / 2)};
      const auto [low, high] = get_enclosing_cell(point, length).get_box();
      ASSERT_TRUE(low.x <= point.x && point.x < high.x && low.y <= point.y && point.y < high.y)
          << point.x << ' ' << point.y;
    }
  }
}

}  // namespace
}  // namespace tessar::catalogue
