// The operations that fit point scatterers: predicting samples, correlating a residual and finding
// its peaks.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "kernels/radar/views.hpp"

namespace tessar::radar {

/// Computes the matrix product of `left` and `right`.
struct MultiplyMatrices {
  Cells<Complex> product;
  Cells<const Complex> left;
  Cells<const Complex> right;

  TESSAR_INLINE void apply(Index row, Index column) const {
    Complex sum{};
    for (Index i = 0; i < left.columns; ++i) sum = add_product(sum, left(row, i), right(i, column));
    product(row, column) = sum;
  }
};

/// Copies the listed rows and columns of `source`. A negative index gives a line of zeros.
struct GatherLines {
  Cells<Complex> target;
  Cells<const Complex> source;
  const int* rows = nullptr;
  const int* columns = nullptr;

  TESSAR_INLINE void apply(Index row, Index column) const {
    const bool is_listed = rows[row] >= 0 && columns[column] >= 0;
    target(row, column) = is_listed ? source(rows[row], columns[column]) : Complex{};
  }
};

/// Replaces each prediction in `cells` by its residual, which is 0 outside `mask`, and sums the
/// residuals' powers.
struct SubtractPredictions {
  using Result = double;
  Cells<Complex> cells;
  Cells<const Complex> samples;
  MaskView mask;

  TESSAR_INLINE void accumulate(Result& energy, Index row, Index column) const {
    const Complex residual =
        (samples(row, column) - cells(row, column)) * (mask.is_set(row, column) ? 1.0F : 0.0F);
    cells(row, column) = residual;
    energy += compute_power(residual);
  }
};

/// A local maximum of an image's power. Its position is a pixel plus an interpolated offset.
struct ImagePeak {
  float power = 0;
  int row = 0;  ///< Counts the rows of all slices.
  int column = 0;
  float row_offset = 0;
  float column_offset = 0;
  float slice_offset = 0;
};

/// Finds the strongest pixel of each tile. Its power is 0 unless it is a local maximum.
struct FindTilePeaks {
  Cells<ImagePeak> peaks;
  Cells<const Complex> image;
  Index tile_side = 0;
  Index slice_rows = 0;
  Index slice_count = 1;
  bool is_periodic = false;
  /// If not null, factors for the power in each row and in each column.
  const float* row_weights = nullptr;
  const float* column_weights = nullptr;

  [[nodiscard]] TESSAR_INLINE float get_power(Index row, Index column) const {
    const float power = compute_power(image(row, column));
    return row_weights != nullptr ? power * row_weights[row] * column_weights[column] : power;
  }

  /// Fits a parabola to the magnitudes along one axis, on which the peak has `index` of `count`,
  /// and neighbours are `row_step` and `column_step` apart. Scales `peak.power` to the parabola's
  /// maximum, and returns that maximum's offset.
  TESSAR_INLINE float interpolate_axis(ImagePeak& peak, Index index, Index count, Index row_step,
                                       Index column_step) const {
    if (peak.power == 0 || count == 1) return 0;
    const float centre = std::sqrt(get_power(peak.row, peak.column));
    const auto get_magnitude = [&](Index step) {
      const bool is_outside = index + step < 0 || index + step == count;
      if (is_outside && !is_periodic) return 0.0F;
      const Index wrapped = is_outside ? step * (1 - count) : step;
      return std::sqrt(
          get_power(peak.row + wrapped * row_step, peak.column + wrapped * column_step));
    };
    const float before = get_magnitude(-1);
    const float after = get_magnitude(1);
    if (before > centre || after > centre) peak.power = 0;
    const float curvature = 2 * centre - before - after;
    if (peak.power == 0 || before == 0 || after == 0 || curvature <= 0) return 0;
    const float offset = (after - before) / (2 * curvature);
    const float gain = 1 + offset * (after - before) / (4 * centre);
    peak.power *= gain * gain;
    return offset;
  }

  TESSAR_INLINE void apply(Index tile_row, Index tile_column) const {
    ImagePeak peak;
    const Index end_row = std::min((tile_row + 1) * tile_side, slice_rows * slice_count);
    const Index end_column = std::min((tile_column + 1) * tile_side, image.columns);
    for (Index row = tile_row * tile_side; row < end_row; ++row) {
      for (Index column = tile_column * tile_side; column < end_column; ++column) {
        const float power = get_power(row, column);
        if (power > peak.power) peak = {power, static_cast<int>(row), static_cast<int>(column)};
      }
    }
    peak.row_offset = interpolate_axis(peak, peak.row % slice_rows, slice_rows, 1, 0);
    peak.column_offset = interpolate_axis(peak, peak.column, image.columns, 0, 1);
    peak.slice_offset = interpolate_axis(peak, peak.row / slice_rows, slice_count, slice_rows, 0);
    peaks(tile_row, tile_column) = peak;
  }
};

struct Vector3 {
  double x = 0;
  double y = 0;
  double z = 0;

  TESSAR_INLINE Vector3 operator+(const Vector3& other) const {
    return {x + other.x, y + other.y, z + other.z};
  }
  TESSAR_INLINE Vector3 operator-(const Vector3& other) const {
    return {x - other.x, y - other.y, z - other.z};
  }
  TESSAR_INLINE Vector3 operator*(double factor) const {
    return {x * factor, y * factor, z * factor};
  }
};

TESSAR_INLINE double compute_dot_product(const Vector3& a, const Vector3& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

/// A length in metres, and its gradient with respect to a point's position.
struct PathLength {
  double metres = 0;
  Vector3 gradient;
};

struct AntennaPosition {
  Vector3 position;
  double range = 0;  ///< The length of `position`.

  /// Returns the distance to `point` minus `range`, without the rounding error of either.
  [[nodiscard]] TESSAR_INLINE PathLength compute_excess_path(const Vector3& point) const {
    const Vector3 ray = point - position;
    const double distance = std::sqrt(compute_dot_product(ray, ray));
    if (distance == 0) return {-range, {}};
    return {compute_dot_product(point, ray - position) / (distance + range), ray * (1 / distance)};
  }
};

/// A polynomial in a sample's sweep coordinate g, which runs from -1 to 1 over a pulse.
template <class Coefficient>
struct SweepPolynomial {
  Coefficient constant{};
  Coefficient linear{};
  Coefficient quadratic{};

  [[nodiscard]] TESSAR_INLINE Coefficient evaluate_at(double g) const {
    return constant + (linear + quadratic * g) * g;
  }
};

/// The phase delay in cycles of a point's echo over one pulse, and its gradient per metre.
struct PhaseDelay {
  SweepPolynomial<double> cycles;
  SweepPolynomial<Vector3> gradient;
};

/// One pulse. Its sample at g has `wavenumber` + g `wavenumber_slope` cycles per metre of path.
struct PulsePath {
  AntennaPosition transmitter;
  AntennaPosition receiver;
  bool is_bistatic = false;
  double refractive_index = 1;
  double origin_path = 0;  ///< The path to the origin, minus twice the reference range.
  double wavenumber = 0;
  double wavenumber_slope = 0;
  /// If the target turns during the pulse, the path to p grows by g times this vector dot p.
  Vector3 drift;

  [[nodiscard]] TESSAR_INLINE PhaseDelay compute_delay(const Vector3& point) const {
    const PathLength outward = transmitter.compute_excess_path(point);
    const PathLength inward = is_bistatic ? receiver.compute_excess_path(point) : outward;
    const double path = refractive_index * (outward.metres + inward.metres) + origin_path;
    const Vector3 gradient = (outward.gradient + inward.gradient) * refractive_index;
    const double path_slope = compute_dot_product(drift, point);
    return {{wavenumber * path, wavenumber_slope * path + wavenumber * path_slope,
             wavenumber_slope * path_slope},
            {gradient * wavenumber, gradient * wavenumber_slope + drift * wavenumber,
             drift * wavenumber_slope}};
  }
};

/// Returns exp(-2 pi j `cycles`).
TESSAR_INLINE Complex compute_delay_phasor(double cycles) {
  const auto radians = static_cast<float>(2 * std::numbers::pi * (std::rint(cycles) - cycles));
  return {std::cos(radians), std::sin(radians)};
}

/// A scatterer whose atom is exp(-2 pi j (phase delay - `reference_cycles`)).
struct ScenePoint {
  Vector3 position;
  double reference_cycles = 0;
  Complex amplitude{};
};

/// The pulses, the sweep coordinate of each column, and the points of a scene.
struct PointScene {
  const PulsePath* pulses = nullptr;
  const double* sweep_coordinates = nullptr;
  const ScenePoint* points = nullptr;
  Index point_count = 0;
};

/// Sets each sample to the sum of the points' echoes.
struct SynthesizePoints {
  Cells<Complex> samples;
  PointScene scene;

  TESSAR_INLINE void apply(Index row, Index column) const {
    Complex sum{};
    for (Index i = 0; i < scene.point_count; ++i) {
      const ScenePoint& point = scene.points[i];
      const double cycles = scene.pulses[row]
                                .compute_delay(point.position)
                                .cycles.evaluate_at(scene.sweep_coordinates[column]);
      sum =
          add_product(sum, point.amplitude, compute_delay_phasor(cycles - point.reference_cycles));
    }
    samples(row, column) = sum;
  }
};

/// The sums over samples of conj(atom) residual, and of that times the phase delay's gradient.
struct PointSums {
  ComplexSum plain;
  Vector3 weighted_re;
  Vector3 weighted_im;

  TESSAR_INLINE PointSums operator+(const PointSums& other) const {
    return {plain + other.plain, weighted_re + other.weighted_re, weighted_im + other.weighted_im};
  }

  TESSAR_INLINE void add_weighted(const Vector3& gradient, Complex term) {
    weighted_re = weighted_re + gradient * term.re;
    weighted_im = weighted_im + gradient * term.im;
  }
};

/// Computes the `PointSums` of `residual`. Each point has `part_count` consecutive rows, and each
/// of those covers `part_size` samples.
struct CorrelatePoints {
  using Result = PointSums;
  Cells<const Complex> residual;
  PointScene scene;
  Index sample_count = 0;
  Index part_count = 1;
  Index part_size = 0;

  TESSAR_INLINE void accumulate(Result& sums, Index row, Index column) const {
    const Index sample = row % part_count * part_size + column;
    if (sample >= sample_count) return;
    const ScenePoint& point = scene.points[row / part_count];
    const double g = scene.sweep_coordinates[sample % residual.columns];
    const PhaseDelay delay = scene.pulses[sample / residual.columns].compute_delay(point.position);
    const Complex term = multiply_conjugate(
        compute_delay_phasor(delay.cycles.evaluate_at(g) - point.reference_cycles),
        residual.data[sample]);
    sums.plain = sums.plain + widen_complex(term);
    sums.add_weighted(delay.gradient.evaluate_at(g), term);
  }
};

}  // namespace tessar::radar
