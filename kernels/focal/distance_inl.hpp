// The ground distance between the centres of two cells, on a plane or on an ellipsoid.
//
// In both metrics, the distance to a given row grows with the number of columns between the cells.
// A distance transform therefore reduces each row to its nearest target, and then compares rows.
// NVRTC compiles this text. The includer defines `TESSAR_INLINE`.

/// The indices in a metric's table of doubles.
inline constexpr int column_step_index = 0;  ///< In metres, or on an ellipsoid in radians.
inline constexpr int row_step_index = 1;     ///< In metres, or 0 on an ellipsoid.
inline constexpr int period_index = 2;       ///< The columns in 360 degrees of longitude, or 0.
inline constexpr int parallels_index = 3;    ///< On an ellipsoid, one `Parallel` for each row.

/// The nearest target in one row, as seen from one column.
struct RowTarget {
  double term;  ///< The result of the metric's `compute_term`.
  int row;
};

/// The Euclidean metric of a grid with perpendicular axes.
struct PlanarMetric {
  double column_step;
  double row_step;

  /// Returns the part of the squared distance that depends on `column_gap`, which is in cells.
  [[nodiscard]] TESSAR_INLINE double compute_term(int /*row*/, double column_gap) const {
    return (column_gap * column_step) * (column_gap * column_step);
  }

  /// Returns the square of the straight-line distance from `row` to `target`.
  [[nodiscard]] TESSAR_INLINE double compute_square(int row, const RowTarget& target) const {
    const double offset = static_cast<double>(row - target.row) * row_step;
    return target.term + offset * offset;
  }

  /// Returns the distance from `row` to `target`, in metres.
  [[nodiscard]] TESSAR_INLINE double compute_distance(int row, const RowTarget& target) const {
    return ::sqrt(compute_square(row, target));
  }

  /// Returns the first row above `low` that is nearer to `later` than to `earlier`, or `end` if no
  /// row below `end` is. Row `low` must not be nearer to `later`.
  [[nodiscard]] TESSAR_INLINE int find_crossing(const RowTarget& earlier, const RowTarget& later,
                                                int low, int end) const {
    const double gap = later.row - earlier.row;
    const double offset = (later.term - earlier.term) / (2 * row_step * row_step * gap) + gap / 2 +
                          (earlier.row - low);
    if (offset >= end - low) return end;
    return low + 1 + (offset > 0 ? static_cast<int>(offset) : 0);
  }
};

/// The circle of latitude through a row's cell centres. All members are in metres.
struct Parallel {
  double radius;
  double height;           ///< Above the equatorial plane.
  double centre_distance;  ///< From the ellipsoid's centre.
};

/// The metric of a grid whose rows are parallels and whose columns are evenly spaced meridians. It
/// compares chords, and converts a chord to the circular arc with the same central angle. Its
/// functions are those of `PlanarMetric`.
struct EllipsoidMetric {
  double column_step;
  const Parallel* parallels;

  [[nodiscard]] TESSAR_INLINE double compute_term(int row, double column_gap) const {
    const double sine = ::sin(column_gap * column_step / 2);
    return 4 * parallels[row].radius * sine * sine;
  }

  [[nodiscard]] TESSAR_INLINE double compute_square(int row, const RowTarget& target) const {
    const double outward = parallels[row].radius - parallels[target.row].radius;
    const double upward = parallels[row].height - parallels[target.row].height;
    return outward * outward + upward * upward + parallels[row].radius * target.term;
  }

  [[nodiscard]] TESSAR_INLINE double compute_distance(int row, const RowTarget& target) const {
    const double diameter =
        2 * ::sqrt(parallels[row].centre_distance * parallels[target.row].centre_distance);
    const double sine = ::sqrt(compute_square(row, target)) / diameter;
    return diameter * ::asin(sine < 1 ? sine : 1.0);
  }

  /// Searches with doubling steps and then by bisection, since a meridian crosses the bisector of
  /// two targets once.
  [[nodiscard]] TESSAR_INLINE int find_crossing(const RowTarget& earlier, const RowTarget& later,
                                                int low, int end) const {
    for (long long step = 1; end - low > 1;) {
      const int half = (end - low) / 2;
      const int row = low + static_cast<int>(step < half ? step : half);
      if (compute_square(row, later) < compute_square(row, earlier)) {
        end = row;
      } else {
        low = row;
        step = step < half ? 2 * step : step;
      }
    }
    return end;
  }
};

/// Returns `visitor(metric)` for the metric that `table` describes.
template <class Visitor>
TESSAR_INLINE auto visit_metric(const double* table, const Visitor& visitor) {
  if (table[row_step_index] > 0) {
    return visitor(PlanarMetric{table[column_step_index], table[row_step_index]});
  }
  return visitor(EllipsoidMetric{table[column_step_index],
                                 reinterpret_cast<const Parallel*>(table + parallels_index)});
}
