// Describes a filter: an operation on the window around each cell. Its input is floating point with
// NaN for NoData, and NaN cells are skipped.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "core/cell_type.hpp"
#include "core/matrix.hpp"

namespace tessar {

/// The largest radius, in cells, at which a window's cell count is still exact in float32.
inline constexpr int max_window_radius = 2000;

/// Consecutive cells of one row. Rows count down and columns right from the window's centre.
struct RowRun {
  int row = 0;
  int first_column = 0;
  int length = 0;

  bool operator==(const RowRun&) const = default;
};

/// A displacement in cells, down and to the right.
struct Offset {
  int row = 0;
  int column = 0;

  auto operator<=>(const Offset&) const = default;
};

/// The set of cells in a window, relative to its centre.
struct Neighbourhood {
  std::vector<RowRun> runs;  ///< In row-major order.

  /// Returns the cells within `radius` for which `predicate(row, column)` is true.
  template <class Predicate>
  static Neighbourhood make_from_predicate(Shape radius, const Predicate& predicate) {
    Neighbourhood neighbourhood;
    for (auto row = static_cast<int>(-radius.rows); row <= radius.rows; ++row) {
      for (auto column = static_cast<int>(-radius.columns); column <= radius.columns; ++column) {
        if (predicate(row, column)) neighbourhood.append_cell({row, column});
      }
    }
    return neighbourhood;
  }

  static Neighbourhood make_box(Shape radius) {
    return make_from_predicate(radius, [](int /*row*/, int /*column*/) { return true; });
  }

  /// Adds `cell`, which must follow all present cells in row-major order.
  void append_cell(Offset cell);

  /// Returns the largest distance of any cell from the centre, in rows and in columns.
  [[nodiscard]] Shape get_radius() const;
  [[nodiscard]] Index count_cells() const;
  [[nodiscard]] bool contains_cell(Offset cell) const;
  [[nodiscard]] std::vector<Offset> list_offsets() const;

  /// Returns whether the window is a full rectangle centred on the cell.
  [[nodiscard]] bool is_box() const {
    return count_cells() == (2 * get_radius().rows + 1) * (2 * get_radius().columns + 1);
  }

  bool operator==(const Neighbourhood&) const = default;
};

/// The algorithm that both back ends use for a filter.
enum class FilterAlgorithm : std::uint8_t {
  reduction,        ///< Merges partial states, as in `kernels/focal/reductions_inl.hpp`.
  order_statistic,  ///< Needs the sorted values of the window.
  convolution,
  multilook,
  distance,  ///< See `kernels/focal/distance_inl.hpp`.
};

/// What the results of a filter are, which determines their cell type and their range.
enum class FilterResult : std::uint8_t {
  selection,       ///< One of the window's values.
  average,         ///< A value between the window's minimum and maximum.
  count,           ///< A float32 from 0 to the window's cell count.
  distinct_count,  ///< A float32 from 1 to the window's cell count.
  sum,             ///< A float64.
  variance,        ///< A float64.
};

/// A row of the filter table in `filter.cpp`. A new filter needs a `Filter::Kind`, a row, its
/// mathematics in `kernels/focal`, and a case in its algorithm's file in `cpu/raster`.
struct FilterDescriptor {
  FilterAlgorithm algorithm;
  FilterResult result;
  bool is_linear;   ///< It is a weighted sum, so it applies to each part of complex cells.
  double cpu_cost;  ///< Its CPU time relative to the simplest filter of its algorithm.
  int state_bytes;  ///< The size of a reduction's state, or 0 if that is the size of one cell.

  /// A format string for the name of the filter's GPU template in `kernels/focal`. The first
  /// placeholder of a reduction or a convolution is the cell type.
  std::string_view gpu_template;
};

/// How a convolution treats the window cells that are NoData or outside the raster.
enum class MissingCells : std::uint8_t { skip, replace_with_centre, renormalize };

/// One window operation with all its parameters.
struct Filter {
  enum class Kind : std::uint8_t {
    sum,
    count,
    mean,
    min,
    max,
    variance,
    percentile,
    mode,
    variety,
    convolve,
    multilook,
    /// The ground distance to the nearest cell that is not NaN, or NaN if that exceeds `parameter`.
    /// `weights` is the table of the grid's metric, and `window` is a box that covers `parameter`.
    distance
  };

  Kind kind = Kind::mean;
  CellType type = CellType::f32;  ///< The cell type of the input.
  Neighbourhood window;
  bool preserve_nodata = false;  ///< A NoData cell remains NoData.
  double parameter = 0;          ///< A variance's ddof, a percentile, or the sum of weights.
  std::vector<double> weights;   ///< One weight per cell of `window`.
  Shape looks{1, 1};             ///< The input cells per output cell.
  MissingCells missing_policy = MissingCells::skip;

  /// The vertical weights of a separable convolution, top first. `window` is then one row.
  std::vector<double> column_weights;

  /// Returns the output's cell type. A window without valid cells yields NaN, except that a sum, a
  /// count and a convolution that does not renormalize yield 0.
  [[nodiscard]] CellType get_result_type() const;

  /// Returns the filter table's row for `kind`.
  [[nodiscard]] const FilterDescriptor& get_descriptor() const;

  [[nodiscard]] bool is_reduction() const {
    return get_descriptor().algorithm == FilterAlgorithm::reduction;
  }

  /// Returns a GPU's work for one result, in units of reading and adding one cell. It is 0 for the
  /// algorithms whose cost does not grow with the window.
  [[nodiscard]] double count_gpu_cell_visits() const;

  /// Returns 3 or 5 for a median of that size, which uses a fixed sorting network; otherwise 0.
  [[nodiscard]] int get_median_network_size() const;

  /// Returns the FFT block size if the CPU computes this convolution by FFT; otherwise 0.
  [[nodiscard]] Index get_fft_size() const;

  /// Returns the cells per block if this is a long convolution along one axis, which the CPU
  /// computes by a partitioned FFT; otherwise 0.
  [[nodiscard]] Index get_partition_length() const;

  /// Returns the radius of the cells that affect a result.
  [[nodiscard]] Shape get_support_radius() const;

  /// Returns the radius of the cells that are read. An FFT reads complete blocks, so this can
  /// exceed `get_support_radius`.
  [[nodiscard]] Shape get_halo() const;

  bool operator==(const Filter&) const = default;
};

}  // namespace tessar
