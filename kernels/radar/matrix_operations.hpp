// The general operations on complex matrices: copying, scaling, masking and summing.
#pragma once

#include <cmath>

#include "kernels/radar/views.hpp"

namespace tessar::radar {

/// Maps one axis of a copy to its source: index i reads index (i + `shift`) modulo `size`, and an
/// index of `size` or more reads zero.
struct AxisMap {
  Index size = 0;
  Index stride = 0;  ///< In cells.
  Index shift = 0;   ///< From 0 to `size`.

  [[nodiscard]] TESSAR_INLINE Index get_offset(Index index) const {
    return (index + shift < size ? index + shift : index + shift - size) * stride;
  }
};

/// Copies a matrix, which it may transpose, rotate, pad, reorder and scale.
struct GatherCells {
  Cells<Complex> target;
  const Complex* source = nullptr;
  AxisMap rows;
  AxisMap columns;
  float scale = 1;
  const int* source_rows = nullptr;       ///< If not null, the source of each row.
  const float* column_weights = nullptr;  ///< If not null, a further factor for each column.

  TESSAR_INLINE void apply(Index row, Index column) const {
    const Index source_row = source_rows != nullptr ? source_rows[row] : row;
    if (source_row >= rows.size || column >= columns.size) {
      target(row, column) = {};
      return;
    }
    target(row, column) = source[rows.get_offset(source_row) + columns.get_offset(column)] *
                          (column_weights != nullptr ? scale * column_weights[column] : scale);
  }
};

/// Sets each cell to `value`.
struct FillCells {
  Cells<Complex> cells;
  Complex value{};

  TESSAR_INLINE void apply(Index row, Index column) const { cells(row, column) = value; }
};

/// Multiplies each cell by `scale`, after zeroing those whose power is below `min_power`.
struct ScaleCells {
  Cells<Complex> cells;
  double scale = 1;
  double min_power = 0;

  TESSAR_INLINE void apply(Index row, Index column) const {
    Complex& cell = cells(row, column);
    cell = compute_dot_product(cell, cell) < min_power ? Complex{} : scale_precisely(cell, scale);
  }
};

/// Multiplies each cell by the factor of its row or of its column. `target` may be `source`.
struct MultiplyLines {
  Cells<Complex> target;
  Cells<const Complex> source;
  const Complex* factors = nullptr;
  bool is_per_row = false;

  TESSAR_INLINE void apply(Index row, Index column) const {
    target(row, column) = source(row, column) * factors[is_per_row ? row : column];
  }
};

/// Subtracts `amounts` from `cells`.
struct SubtractCells {
  Cells<Complex> cells;
  Cells<const Complex> amounts;

  TESSAR_INLINE void apply(Index row, Index column) const {
    cells(row, column) = cells(row, column) - amounts(row, column);
  }
};

/// Zeroes the cells outside `mask`.
struct MaskCells {
  Cells<Complex> cells;
  MaskView mask;

  TESSAR_INLINE void apply(Index row, Index column) const {
    cells(row, column) = cells(row, column) * (mask.is_set(row, column) ? 1.0F : 0.0F);
  }
};

/// Copies a caller's strided echo with zeros for its NaNs, and flags the rows and columns that have
/// a nonzero sample. Those flags must be zero before.
struct ScanSamples {
  Cells<Complex> samples;
  Cells<std::uint8_t> known;  ///< Receives 0 for a NaN, and otherwise 1.
  std::uint8_t* row_flags = nullptr;
  std::uint8_t* column_flags = nullptr;
  const Complex* source = nullptr;
  Index row_stride = 0;  ///< In cells, as is `column_stride`.
  Index column_stride = 0;
  bool conjugate = false;
  bool flags_all_columns = false;  ///< For range cells, since one of zeros is a valid measurement.

  TESSAR_INLINE void apply(Index row, Index column) const {
    const Complex value = source[row * row_stride + column * column_stride];
    const bool is_number = !std::isnan(value.re) && !std::isnan(value.im);
    samples(row, column) =
        is_number ? Complex{value.re, conjugate ? -value.im : value.im} : Complex{};
    known(row, column) = is_number ? 1 : 0;
    const bool is_nonzero = is_number && (value.re != 0 || value.im != 0);
    // Reading the flags first spares most threads a store to a contended address.
    if (is_nonzero && row_flags[row] == 0) row_flags[row] = 1;
    if ((is_nonzero || flags_all_columns) && column_flags[column] == 0) column_flags[column] = 1;
  }
};

/// Counts the known samples in the flagged rows and columns, and sums the energy of all samples.
struct CountSamples {
  struct Result {
    Index count = 0;
    double energy = 0;

    TESSAR_INLINE Result operator+(const Result& other) const {
      return {count + other.count, energy + other.energy};
    }
  };
  Cells<const Complex> samples;
  Cells<const std::uint8_t> known;
  MaskView lines;

  TESSAR_INLINE void accumulate(Result& sum, Index row, Index column) const {
    sum.count += lines.is_set(row, column) ? known(row, column) : 0;
    sum.energy += compute_dot_product(samples(row, column), samples(row, column));
  }
};

/// Sums the cells' powers.
struct SumEnergy {
  using Result = double;
  Cells<const Complex> cells;

  TESSAR_INLINE void accumulate(Result& sum, Index row, Index column) const {
    sum += compute_dot_product(cells(row, column), cells(row, column));
  }
};

/// 1 or 0, in the layout of an int.
struct NonzeroFlag {
  int value = 0;

  TESSAR_INLINE NonzeroFlag operator+(const NonzeroFlag& other) const {
    return {value | other.value};
  }
};

/// Finds whether any cell is not zero.
struct FindNonzero {
  using Result = NonzeroFlag;
  Cells<const Complex> cells;

  TESSAR_INLINE void accumulate(Result& flag, Index row, Index column) const {
    const Complex cell = cells(row, column);
    flag.value |= cell.re != 0 || cell.im != 0 ? 1 : 0;
  }
};

/// The sums of an image's pixel powers w, w^2 and w ln w, and a pixel of maximum power.
struct PowerSums {
  double total = 0;
  double squares = 0;
  double log_terms = 0;
  double peak = 0;
  Index peak_index = 0;  ///< The flat index. On the CPU it is the first of equal peaks.

  TESSAR_INLINE PowerSums operator+(const PowerSums& next) const {
    const bool is_higher = next.peak > peak;
    return {total + next.total, squares + next.squares, log_terms + next.log_terms,
            is_higher ? next.peak : peak, is_higher ? next.peak_index : peak_index};
  }
};

/// Computes the `PowerSums` of the finite pixels. `log_terms` stays 0 unless `WithLogs` is set.
template <bool WithLogs>
struct SumPowers {
  using Result = PowerSums;
  Cells<const Complex> image;

  TESSAR_INLINE void accumulate(Result& sums, Index row, Index column) const {
    const double power = compute_dot_product(image(row, column), image(row, column));
    if (power == 0 || !std::isfinite(power)) return;
    sums = sums + PowerSums{power, power * power, WithLogs ? power * std::log(power) : 0, power,
                            row * image.columns + column};
  }
};

}  // namespace tessar::radar
