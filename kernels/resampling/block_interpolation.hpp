// The GPU kernel of a resampling job, with one thread per position.
#pragma once

#include <array>
#include <cstddef>
#include <limits>
#include <numbers>

#include "kernels/block.hpp"
#include "kernels/resampling/job.hpp"

namespace tessar::resampling {

inline constexpr int block_threads = 256;

template <class Real>
TESSAR_DEVICE Real splat(double value) {
  return static_cast<Real>(value);
}
template <class Real>
TESSAR_DEVICE Real select_where(bool condition, Real a, Real b) {
  return condition ? a : b;
}
template <class Real>
TESSAR_DEVICE Real compute_abs(Real value) {
  return value < 0 ? -value : value;
}
TESSAR_DEVICE bool is_any_set(bool condition) { return condition; }

#include "kernels/resampling/interpolation_inl.hpp"

/// The thread that interpolates each plane of `Cell` values at one position.
template <class Cell>
struct InterpolationThread {
  using Real = Cell;

  const Cell* corner;
  int row_stride;
  Real centre;
  Real column_fraction;
  Real row_fraction;

  [[nodiscard]] TESSAR_DEVICE Real load_tap(int row, int column) const {
    return corner[row * row_stride + column];
  }

  TESSAR_DEVICE static void run_thread(const Job& job) {
    const int index = block::get_block_index() * block_threads + block::get_thread_index();
    if (index >= job.cell_count) return;
    const TapLocation location = locate_taps(job, index);
    const auto* cells = static_cast<const Cell*>(job.planes);
    auto* results = static_cast<Cell*>(job.results);
    for (int plane = 0; plane < job.plane_count; ++plane) {
      const Real centre_cell = location.column_fraction < 0 ? std::numeric_limits<Cell>::quiet_NaN()
                                                            : cells[location.centre];
      const InterpolationThread taps{cells + location.corner, job.column_count, centre_cell,
                                     location.column_fraction, location.row_fraction};
      results[index] = interpolate_cell(job.filter, taps);
      cells += static_cast<std::ptrdiff_t>(job.row_count) * job.column_count;
      results += job.cell_count;
    }
  }
};

}  // namespace tessar::resampling
