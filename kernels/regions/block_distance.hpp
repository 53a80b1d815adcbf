// The GPU kernel of the distance transform of a whole raster.
#pragma once

#include <cstdint>

#include "kernels/regions/distance_transform.hpp"
#include "kernels/regions/region_cells.hpp"

namespace tessar::regions {

/// The launches, in their order. They have one thread per word, per row and per column.
enum class DistanceStep : std::uint8_t { pack_words, link_words, transform_columns };

/// The single argument of the kernel.
struct DistanceArguments {
  DistanceStep step;
  int rows;
  int words_per_row;
  double max_distance;  ///< A larger distance becomes NaN.
  const double* table;  ///< The metric.
  cell::View targets;   ///< Bytes that are not 0 at the targets.
  FloatCells result;
  TargetWord* words;          ///< In row-major order.
  EnvelopeSegment* segments;  ///< One per cell.
};

/// The threads of the distance transform.
class DistanceThread {
 public:
  TESSAR_DEVICE static void run_thread(const DistanceArguments& arguments) {
    const int index = get_cell_index();
    if (arguments.step == DistanceStep::pack_words) return pack_word(arguments, index);
    if (arguments.step == DistanceStep::link_words) {
      if (index >= arguments.rows) return;
      return link_target_words(
          arguments.words + static_cast<long long>(index) * arguments.words_per_row,
          arguments.words_per_row, 1, arguments.table[period_index]);
    }
    if (index >= arguments.result.columns) return;
    visit_metric(arguments.table,
                 [&](const auto& metric) { transform_column(arguments, metric, index); });
  }

 private:
  TESSAR_DEVICE static void pack_word(const DistanceArguments& arguments, int index) {
    const int row = index / arguments.words_per_row;
    if (row >= arguments.rows) return;
    const int first = index % arguments.words_per_row * TargetWord::length;
    const cell::View& view = arguments.targets;
    arguments.words[index].bits = pack_targets(arguments.result.columns - first, [&](int i) {
      return view.origin[row * view.row_stride + (first + i) * view.column_stride] != 0;
    });
  }

  /// Computes all results of `column`. The threads of a warp advance through the rows together, so
  /// that their stores are coalesced.
  template <class Metric>
  TESSAR_DEVICE static void transform_column(const DistanceArguments& arguments,
                                             const Metric& metric, int column) {
    const int columns = arguments.result.columns;
    LowerEnvelope envelope{arguments.segments + column, columns, 0, arguments.rows};
    for (int row = 0; row < arguments.rows; ++row) {
      const double gap =
          arguments.words[row * arguments.words_per_row + column / TargetWord::length].get_gap(
              column % TargetWord::length);
      if (gap < no_target_gap) envelope.add_target(metric, {metric.compute_term(row, gap), row});
    }
    for (int row = 0, segment = 0; row < arguments.rows; ++row) {
      if (row == envelope.get_end_row(segment)) ++segment;
      const double distance =
          envelope.count > 0
              ? metric.compute_distance(row, envelope.get_segment(segment).get_target())
              : nodata;
      arguments.result.store_cell(row * columns + column,
                                  distance <= arguments.max_distance ? distance : nodata);
    }
  }
};

}  // namespace tessar::regions
