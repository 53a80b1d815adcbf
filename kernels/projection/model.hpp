// The plain data that describe a projection to a CPU or a GPU. docs/methods.md has the mathematics.
//
// A "path" is the distance from the antenna to a point, or the sum of both distances if the radar
// is bistatic. A "profile" is one pulse's baseband response at evenly spaced paths, its "bins". The
// middle bin of a node's profile is at the path of the node's centre, and has zero carrier phase.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>

#include "kernels/portable.hpp"

namespace tessar::projection {

/// A position or a displacement in metres, in a frame whose x and y axes follow the pixel grid.
struct Point {
  double x = 0;
  double y = 0;
  double z = 0;
};

TESSAR_INLINE Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
TESSAR_INLINE Point operator-(Point a, Point b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
TESSAR_INLINE Point operator*(Point a, double b) { return {a.x * b, a.y * b, a.z * b}; }
TESSAR_INLINE double compute_dot(Point a, Point b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
TESSAR_INLINE double compute_length(Point a) { return std::sqrt(compute_dot(a, a)); }
TESSAR_INLINE Point compute_midpoint(Point a, Point b) { return (a + b) * 0.5; }

/// An axis-aligned box that reaches `extent` from `center` in both directions.
struct Box {
  Point center;
  Point extent;
};

/// The transmitter and the receiver of one pulse. A monostatic model uses only the first.
using Antennas = std::array<Point, 2>;

/// The frequencies of one pulse, `start` + `step` * coordinate, and its delay to the root node.
struct PulseSpectrum {
  double start = 0;  ///< In hertz.
  double step = 0;
  double delay = 0;  ///< In seconds.
};

/// A set of neighbouring pixels that has its own profiles.
struct Node {
  Point center;
  int parent = 0;  ///< An index into the previous level's nodes.
  /// The children are nodes of the next level, or tiles if this is the last.
  int first_child = 0;
  int end_child = 0;
};

/// A rectangle of pixels in one layer of the image.
struct Tile {
  Box bounds;
  Point origin;  ///< The position of its first pixel, if the grid is regular.
  int row = 0;
  int column = 0;
  int row_count = 0;
  int column_count = 0;
  int node = 0;  ///< An index into the last level's nodes.
};

/// A cell is a square of pixels that share one float64 range. A GPU's tile has 4 x 4 cells.
inline constexpr int gpu_cell_side = 16;
inline constexpr int gpu_tile_side = 4 * gpu_cell_side;

/// A pixel of an irregular surface. An excluded pixel has a neighbour's position.
struct SurfacePixel {
  Point position;
  bool is_included = true;
};

/// The number of merged pulses to which one pulse contributes.
inline constexpr int merge_tap_count = 12;

/// The contributions of one pulse to consecutive pulses of the next level.
struct MergeWeights {
  std::array<float, merge_tap_count> weights{};
  int first_output = 0;  ///< It does not decrease from pulse to pulse.
};

/// The number of bins from which a profile is interpolated, and how many precede the nearest
/// earlier bin.
inline constexpr int range_tap_count = 6;
inline constexpr int leading_tap_count = 2;

/// The range of degrees of the polynomial that stands for a profile between two bins.
inline constexpr int min_table_degree = 2;
inline constexpr int max_table_degree = 4;

/// The number of coefficients of the polynomials that are exact in float32.
inline constexpr int exact_term_count = 8;

using RangeTaps = std::array<float, range_tap_count>;

/// The constants of a plan.
struct Model {
  int antenna_count = 1;        ///< 2 if the radar is bistatic.
  double center_frequency = 0;  ///< In hertz.
  double seconds_per_bin = 0;
  double bins_per_meter = 0;    ///< Per metre of path.
  double cycles_per_meter = 0;  ///< Of the centre frequency, per metre of path.

  Point row_step;  ///< Of a regular grid.
  Point column_step;
  bool is_flat = false;  ///< Whether z is constant within each tile.

  /// The largest radius of a cell, in metres, for which float32 offsets meet the accuracy.
  float max_cell_radius = 0;
  /// The series for the range is accurate if (range / radius)^3 exceeds this times the radius.
  float series_factor = 0;

  int table_degree = 0;
  int interpolation_count = 0;  ///< How often a profile is interpolated on its way to a pixel.

  /// The interpolator's taps as polynomials in the offset from the middle between two bins, with
  /// the constant term first: exactly, and reduced to `table_degree`.
  std::array<RangeTaps, exact_term_count> exact_taps{};
  std::array<RangeTaps, max_table_degree + 1> table_taps{};
  /// The inverse of the interpolator's gain at n cycles per bin, as a polynomial in 16 n^2 - 1/2.
  std::array<float, exact_term_count> inverse_gain{};
};

/// The half-open range of indices [`first`, `end`).
struct IndexRange {
  int first = 0;
  int end = 0;

  [[nodiscard]] TESSAR_INLINE int size() const { return end - first; }
};

/// The profiles of some pulses for some nodes of one level, stored as [node, pulse, bin].
struct ProfileSet {
  int level = 0;
  IndexRange nodes;
  IndexRange pulses;
  int bin_count = 0;

  /// Returns the offset of a profile, in complex numbers.
  [[nodiscard]] TESSAR_INLINE std::ptrdiff_t get_offset(int node, int pulse) const {
    const std::ptrdiff_t node_offset = node - nodes.first;
    return (node_offset * pulses.size() + (pulse - pulses.first)) * bin_count;
  }
  [[nodiscard]] TESSAR_INLINE std::ptrdiff_t count_bins() const {
    return get_offset(nodes.end, pulses.first);
  }
};

/// A part of a 2-D array that is addressed by the row and column of the whole array.
template <class T>
struct WindowView {
  T* cells = nullptr;
  std::ptrdiff_t row_stride = 0;  ///< In cells.
  int first_row = 0;
  int first_column = 0;

  TESSAR_INLINE T& operator()(int row, int column) const {
    return cells[(row - first_row) * row_stride + (column - first_column)];
  }
};

}  // namespace tessar::projection
