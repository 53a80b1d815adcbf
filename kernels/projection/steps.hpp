// The scalar steps of a projection, which keep absolute ranges and phases in float64.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "kernels/projection/model.hpp"

namespace tessar::projection {

using Real = float;
TESSAR_INLINE Real splat(float value) { return value; }
TESSAR_INLINE Real multiply_add(Real a, Real b, Real c) { return c + a * b; }
TESSAR_INLINE Real multiply_subtract(Real a, Real b, Real c) { return c - a * b; }
TESSAR_INLINE Real compute_square_root(Real value) { return std::sqrt(value); }
TESSAR_INLINE Real negate_if_odd(Real value, Real bits) {
  return std::bit_cast<Real>(std::bit_cast<std::uint32_t>(value) ^
                             (std::bit_cast<std::uint32_t>(bits) << 31U));
}

#include "kernels/math/complex_inl.hpp"
// These steps need `Complex`, so this include must come second.
#include "kernels/projection/pixel_steps_inl.hpp"

/// Rounds a value below 2^51 to the nearest integer. Unlike `std::rint`, it always vectorizes.
TESSAR_INLINE double round_to_integer(double value) {
  constexpr double offset = 6755399441055744.0;
  return (value + offset) - offset;
}

/// Returns the difference between `value` and the nearest integer.
TESSAR_INLINE float get_fraction(double value) {
  return static_cast<float>(value - round_to_integer(value));
}

/// Returns the distance between two points, but at least a nanometre, so that it can be a divisor.
TESSAR_INLINE double compute_range(Point antenna, Point point) {
  return std::sqrt(compute_dot(point - antenna, point - antenna) + 1e-18);
}

/// Returns the range of `to` minus that of `from`, without cancellation at any distance.
TESSAR_INLINE double compute_range_change(Point antenna, Point from, Point to) {
  return compute_dot(to - from, (to - antenna) + (from - antenna)) /
         (compute_range(antenna, from) + compute_range(antenna, to));
}

/// Returns the path of `to` minus that of `from`.
TESSAR_INLINE double compute_path_change(const Model& model, const Antennas& antennas, Point from,
                                         Point to) {
  const double change = compute_range_change(antennas[0], from, to);
  return model.antenna_count == 1 ? change : change + compute_range_change(antennas[1], from, to);
}

/// Returns the largest product of `direction` with an offset that lies within `extent`.
TESSAR_INLINE double project_extent(Point direction, Point extent) {
  return std::abs(direction.x) * extent.x + std::abs(direction.y) * extent.y +
         std::abs(direction.z) * extent.z;
}

/// Returns a bound on the difference between the ranges of a box's centre and of any point in it.
/// `direction` is the unit vector from the antenna to the centre, which is `range` away.
TESSAR_INLINE double bound_range_change(Point direction, double range, Point extent) {
  const double radius = compute_length(extent);
  return std::min(radius, project_extent(direction, extent) + radius * radius / (2 * range));
}

/// Returns the range from which `compute_series_range` is accurate for a cell of `radius` metres.
TESSAR_INLINE float compute_min_series_range(const Model& model, float radius) {
  return radius * std::max(8.0F, std::cbrt(model.series_factor * radius));
}

TESSAR_INLINE CellDirection compute_cell_direction(Point antenna, Point center) {
  const double inverse_range = 1 / compute_range(antenna, center);
  const Point unit = (center - antenna) * inverse_range;
  return {static_cast<float>(unit.x), static_cast<float>(unit.y), static_cast<float>(unit.z),
          static_cast<float>(inverse_range / 2)};
}

TESSAR_INLINE PixelOffset compute_pixel_offset(const Model& model, Point pixel, Point center) {
  const Point offset = pixel - center;
  return {static_cast<float>(offset.x), static_cast<float>(offset.y),
          model.is_flat ? 0.0F : static_cast<float>(offset.z),
          static_cast<float>(compute_dot(offset, offset))};
}

/// Returns the position of the pixel at (`row`, `column`) of `tile`, or of the nearest one that the
/// tile contains. `surface.cells` is null if the grid is regular.
TESSAR_INLINE Point locate_pixel(const Model& model, const WindowView<const SurfacePixel>& surface,
                                 const Tile& tile, int row, int column) {
  row = std::min(row, tile.row_count - 1);
  column = std::min(column, tile.column_count - 1);
  if (surface.cells != nullptr) return surface(tile.row + row, tile.column + column).position;
  return tile.origin + model.row_step * row + model.column_step * column;
}

/// Returns the centre of the cell of `side` x `side` pixels that starts at (`row`, `column`).
TESSAR_INLINE Point locate_cell(const Model& model, const WindowView<const SurfacePixel>& surface,
                                const Tile& tile, int row, int column, int side) {
  return compute_midpoint(locate_pixel(model, surface, tile, row, column),
                          locate_pixel(model, surface, tile, row + side - 1, column + side - 1));
}

/// Returns whether (`row`, `column`) is a pixel of `tile` that takes part in the projection.
TESSAR_INLINE bool contains_pixel(const WindowView<const SurfacePixel>& surface, const Tile& tile,
                                  int row, int column) {
  return row < tile.row_count && column < tile.column_count &&
         (surface.cells == nullptr || surface(tile.row + row, tile.column + column).is_included);
}

/// A position in a profile: `offset`, from -1/2 to 1/2, from the middle between `bin` and the next.
struct BinPosition {
  int bin;
  float offset;
};

TESSAR_INLINE BinPosition split_position(double position) {
  const double bin = round_to_integer(position - 0.5);
  return {static_cast<int>(bin), static_cast<float>(position - 0.5 - bin)};
}

/// The position of a point in a node's profile, and its carrier phase in cycles.
struct ProfilePosition {
  BinPosition position;
  float cycles;
};

/// Returns the position of the point whose path is `path` metres longer than that of `origin_bin`.
TESSAR_INLINE ProfilePosition locate_path(const Model& model, double path, int origin_bin) {
  return {split_position(path * model.bins_per_meter + origin_bin),
          get_fraction(path * model.cycles_per_meter)};
}

/// Returns the bins at which a node's profile of `bin_count` bins needs table entries for the
/// pixels in `bounds`.
TESSAR_INLINE IndexRange find_table_bins(const Model& model, const Antennas& antennas,
                                         Point node_center, const Box& bounds, int bin_count) {
  double half_span = 0;
  for (int index = 0; index < model.antenna_count; ++index) {
    const double range = compute_range(antennas[index], bounds.center);
    half_span +=
        bound_range_change((bounds.center - antennas[index]) * (1 / range), range, bounds.extent);
  }
  const double path = compute_path_change(model, antennas, node_center, bounds.center);
  const int first = locate_path(model, path - half_span, bin_count / 2).position.bin - 1;
  const int end = locate_path(model, path + half_span, bin_count / 2).position.bin + 2;
  return {std::max(first, int{leading_tap_count}),
          std::min(end, bin_count - (range_tap_count - leading_tap_count - 1))};
}

/// Returns the interpolator's weight for bin number `tap` of the six around `offset`.
TESSAR_INLINE float compute_tap(const Model& model, int tap, float offset) {
  float weight = model.exact_taps[exact_term_count - 1][tap];
  TESSAR_UNROLL
  for (int term = exact_term_count - 2; term >= 0; --term) {
    weight = multiply_add(weight, offset, model.exact_taps[term][tap]);
  }
  return weight;
}

/// A profile's value at one position is `factor` times the sum of `taps` times consecutive bins.
struct Resampling {
  Complex factor;
  RangeTaps taps;
  int first_bin;
};

TESSAR_INLINE Resampling make_resampling(const Model& model, BinPosition position, Complex factor) {
  Resampling resampling{factor, {}, position.bin - leading_tap_count};
  TESSAR_UNROLL
  for (int tap = 0; tap < range_tap_count; ++tap) {
    resampling.taps[tap] = compute_tap(model, tap, position.offset);
  }
  return resampling;
}

/// Returns the resampling, carrier included, at a path `path` metres longer than `origin_bin`'s.
TESSAR_INLINE Resampling resample_at_path(const Model& model, double path, int origin_bin) {
  const ProfilePosition located = locate_path(model, path, origin_bin);
  return make_resampling(model, located.position, compute_carrier(located.cycles));
}

/// Returns the value that `resampling` takes from the bins `load_bin(index)`.
template <class LoadBin>
TESSAR_INLINE Complex apply_resampling(const Resampling& resampling, const LoadBin& load_bin) {
  Complex sum = load_bin(resampling.first_bin) * resampling.taps[0];
  TESSAR_UNROLL
  for (int tap = 1; tap < range_tap_count; ++tap) {
    sum = add_weighted(sum, load_bin(resampling.first_bin + tap), resampling.taps[tap]);
  }
  return sum * resampling.factor;
}

/// Calls `add_to_bin(index, term)` with the adjoint of `apply_resampling` for `value`.
template <class AddToBin>
TESSAR_INLINE void apply_resampling_adjoint(const Resampling& resampling, Complex value,
                                            const AddToBin& add_to_bin) {
  const Complex product = multiply_conjugate(resampling.factor, value);
  TESSAR_UNROLL
  for (int tap = 0; tap < range_tap_count; ++tap) {
    add_to_bin(resampling.first_bin + tap, product * resampling.taps[tap]);
  }
}

/// Returns the inverse of the interpolator's gain at `cycles_per_bin`, from -1/4 to 1/4.
TESSAR_INLINE float compute_inverse_gain(const Model& model, float cycles_per_bin) {
  const float argument = multiply_add(16 * cycles_per_bin, cycles_per_bin, -0.5F);
  float gain = model.inverse_gain[exact_term_count - 1];
  TESSAR_UNROLL
  for (int term = exact_term_count - 2; term >= 0; --term) {
    gain = multiply_add(gain, argument, model.inverse_gain[term]);
  }
  return gain;
}

/// Returns the baseband frequency, in cycles per bin, of the sample at `coordinate`.
TESSAR_INLINE double compute_cycles_per_bin(const Model& model, const PulseSpectrum& pulse,
                                            double coordinate) {
  return (pulse.start - model.center_frequency + pulse.step * coordinate) * model.seconds_per_bin;
}

/// Returns a sample's position in a spectrum of `length` cells that has 0 Hz in its middle.
TESSAR_INLINE BinPosition locate_sample(const Model& model, const PulseSpectrum& pulse,
                                        double coordinate, int length) {
  return split_position((compute_cycles_per_bin(model, pulse, coordinate) + 0.5) * length);
}

/// The largest value of `Model::interpolation_count`.
inline constexpr int max_interpolation_count = 7;

/// Returns the factor that refers a sample to the root node's centre, and that cancels the gain of
/// all later interpolations at its frequency.
TESSAR_INLINE Complex compute_sample_factor(const Model& model, const PulseSpectrum& pulse,
                                            double coordinate, float scale) {
  const float gain = compute_inverse_gain(
      model, static_cast<float>(compute_cycles_per_bin(model, pulse, coordinate)));
  TESSAR_UNROLL
  for (int use = 0; use < max_interpolation_count; ++use) {
    scale *= use < model.interpolation_count ? gain : 1.0F;
  }
  const double cycles = (pulse.start + pulse.step * coordinate) * pulse.delay;
  return compute_carrier(get_fraction(cycles)) * scale;
}

/// Returns the factor that turns the DFT of a spectrum of `length` cells into the profile's bin at
/// `offset` from the middle. Its sign undoes the shift of 0 Hz to the middle of the spectrum.
TESSAR_INLINE float compute_bin_factor(const Model& model, int offset, int length) {
  const float gain =
      compute_inverse_gain(model, static_cast<float>(offset) / static_cast<float>(length));
  return offset % 2 == 0 ? gain : -gain;
}

}  // namespace tessar::projection
