// The simulator's built-in targets.
#include "sar/simulate/simulator.hpp"

#include <cmath>
#include <initializer_list>

namespace tessar::sar {
namespace {

/// The real part is the range and the imaginary part the cross-range, in metres.
using Point = std::complex<double>;

/// Adds a strong scatterer at each corner, and weaker ones along the edges.
void add_outline(std::vector<Scatterer>& target, std::initializer_list<Point> corners) {
  constexpr double spacing = 1.8;
  Point from = *corners.begin();
  for (const Point& corner : corners) {
    target.push_back({corner.real(), corner.imag(), 0.7});
    const double steps = std::round(std::abs(corner - from) / spacing);
    for (int step = 1; step < steps; ++step) {
      const Point point = from + (corner - from) * (step / steps);
      target.push_back({point.real(), point.imag(), 0.35});
    }
    from = corner;
  }
}

}  // namespace

std::vector<Scatterer> make_aircraft() {
  std::vector<Scatterer> target;
  add_outline(target, {{-20, 0},
                       {-18.5, 1.2},
                       {-16, 2},
                       {-5, 2},
                       {5, 17.5},
                       {7, 17.5},
                       {2.5, 7},
                       {2.5, 2},
                       {13, 1.6},
                       {18, 7},
                       {19.8, 7},
                       {18.2, 1.1},
                       {20, 0}});
  target.push_back({-5.6, 6.2, 1});  // An engine's intake and its pylon.
  target.push_back({-3.9, 6.2, 0.8});
  target.push_back({-17, 0, 0.9});  // The cockpit and the fin.
  target.push_back({15.5, 0, 0.9});
  for (const auto& [range, cross_range, amplitude, height] : std::vector(target)) {
    if (cross_range != 0) target.push_back({range, -cross_range, amplitude});  // The other side.
  }
  return target;
}

std::vector<Scatterer> make_ship() {
  // Negative cross-range is up in an image whose rows are bursts.
  std::vector<Scatterer> target;
  add_outline(target,
              {{-30, 1}, {-25, 8}, {27, 8}, {30, 5}, {30, 2.5}, {-21, 2.5}, {-23, 1}, {-28, 1}});
  add_outline(target,
              {{14, 0.7}, {14, -7}, {20, -7}, {20, -2.5}, {27, -2.5}, {27, 0.7}});  // The bridge.
  add_outline(target, {{22.5, -4.3}, {23, -9}, {25.5, -9}, {25.5, -4.3}});          // The funnel.
  add_outline(target, {{16.5, -8.8}, {16.5, -14}});                                 // The masts.
  add_outline(target, {{-25, -0.8}, {-25, -8}});
  add_outline(target, {{-3, 0.7}, {-3, -6}, {-15, -10}});  // A crane.
  for (const double hatch : {-16.0, -9.5, 3.0, 9.0}) target.push_back({hatch, 0.7, 1});
  return target;
}

}  // namespace tessar::sar
