// Computes distance transforms column by column, for whole rasters and for the distance filter.
#include "cpu/raster/distance_strips.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <vector>

#include "cpu/raster/filters.hpp"

namespace tessar::cpu {
namespace {

using regions::TargetWord;

/// Computes the columns of one strip from left to right.
template <class T, class Metric>
class ColumnTransformer {
 public:
  ColumnTransformer(const DistanceStrip& strip, const Metric& metric)
      : strip_(strip),
        metric_(metric),
        candidates_(strip.words.size()),
        segments_(strip.words.size()) {
    limit_gap(strip.max_distance);
  }

  /// Writes the distances of the column at `offset` in the words to consecutive `results`.
  void transform_column(int offset, T* results) {
    const regions::LowerEnvelope envelope = build_envelope(offset);
    constexpr T nodata = std::numeric_limits<T>::quiet_NaN();
    const Metric metric = metric_;
    const double max_distance = strip_.max_distance;
    if (envelope.count == 0) std::fill_n(results, strip_.cells.shape.rows, nodata);
    double max_square = envelope.count == 0 ? HUGE_VAL : 0;
    for (int index = 0; index < envelope.count; ++index) {
      const regions::RowTarget target = envelope.get_segment(index).get_target();
      const int first = envelope.get_segment(index).first_row;
      const int end = envelope.get_end_row(index);
      T* segment_results = results + (first - envelope.first_row);
      for (int i = 0; i < end - first; ++i) {
        const double distance = metric.compute_distance(first + i, target);
        segment_results[i] = distance <= max_distance ? static_cast<T>(distance) : nodata;
      }
      max_square = std::max({max_square, metric.compute_square(first, target),
                             metric.compute_square(end - 1, target)});
    }
    limit_gap(std::min(max_distance, std::sqrt(max_square)));
  }

 private:
  /// Makes the next column ignore targets that cannot be the nearest, given that no distance in an
  /// adjacent column exceeds `distance`. That spares the envelope most of a sparse raster's rows.
  void limit_gap([[maybe_unused]] double distance) {
    if constexpr (std::is_same_v<Metric, regions::PlanarMetric>) {
      max_gap_ = std::min(regions::no_target_gap, distance / metric_.column_step + 2);
    }
  }

  regions::LowerEnvelope build_envelope(int offset) {
    const std::span words = strip_.words;
    const double max_gap = max_gap_;
    regions::RowTarget* candidate = candidates_.data();
    for (auto row = static_cast<int>(strip_.first_word_row); const TargetWord& word : words) {
      const double gap = word.get_gap(offset);
      *candidate = {gap, row++};
      candidate += gap < max_gap ? 1 : 0;
    }
    regions::LowerEnvelope envelope{segments_.data(), 1, static_cast<int>(strip_.cells.row),
                                    static_cast<int>(strip_.cells.get_end_row())};
    const Metric metric = metric_;
    for (const auto& [gap, row] : std::span(candidates_.data(), candidate)) {
      envelope.add_target(metric, {metric.compute_term(row, gap), row});
    }
    return envelope;
  }

  const DistanceStrip& strip_;
  Metric metric_;
  double max_gap_ = regions::no_target_gap;
  std::vector<regions::RowTarget> candidates_;  ///< Each `term` is a column gap.
  std::vector<regions::EnvelopeSegment> segments_;
};

/// Computes groups of columns, and transposes each group into `output`.
template <class T, class Metric>
void transform_strip(const DistanceStrip& strip, const Metric& metric, T* output, Index pitch) {
  constexpr Index max_group_size = 16;
  const auto [rows, columns] = strip.cells.shape;
  // The padding spreads the columns of a group over the cache sets.
  const Index column_pitch = rows + max_group_size;
  std::vector<T> group(std::min(columns, max_group_size) * column_pitch);
  ColumnTransformer<T, Metric> transformer(strip, metric);
  for (Index first = 0; first < columns; first += max_group_size) {
    const Index count = std::min(max_group_size, columns - first);
    for (Index i = 0; i < count; ++i) {
      transformer.transform_column(static_cast<int>(strip.cells.column + first + i),
                                   &group[i * column_pitch]);
    }
    for (Index row = 0; row < rows; ++row) {
      for (Index i = 0; i < count; ++i) {
        output[row * pitch + first + i] = group[i * column_pitch + row];
      }
    }
  }
}

/// Returns the linked words of the cells of `input`, a window relative to `tile`. The words of each
/// 64 columns are consecutive.
template <class T>
std::vector<TargetWord> pack_filter_input(const FilterTile& tile, const Window& input) {
  const auto [rows, columns] = input.shape;
  const Index word_count = ceil_div(columns, TargetWord::length);
  std::vector<TargetWord> words(word_count * rows);
  for (Index row = 0; row < rows; ++row) {
    for (Index word = 0; word < word_count; ++word) {
      const Index first = word * TargetWord::length;
      const T* cells = tile.get_input<T>(input.row + row, input.column + first);
      words[word * rows + row].bits =
          regions::pack_targets(columns - first, [&](int i) { return !std::isnan(cells[i]); });
    }
    regions::link_target_words(&words[row], word_count, rows, 0);
    tile.poller->add_work(columns);
  }
  return words;
}

}  // namespace

void compute_strip_distances(const DistanceStrip& strip, CellType type, std::byte* output,
                             Index pitch) {
  regions::visit_metric(strip.table, [&](const auto& metric) {
    if (type == CellType::f32) {
      return transform_strip(strip, metric, reinterpret_cast<float*>(output), pitch);
    }
    transform_strip(strip, metric, reinterpret_cast<double*>(output), pitch);
  });
}

void apply_distance_filter(const Filter& filter, const FilterTile& tile) {
  const Shape radius = filter.window.get_radius();
  // The metric of an ellipsoid has no rows outside the raster, whose results are not used.
  const Index parallel_count = (std::ssize(filter.weights) - regions::parallels_index) / 3;
  const Window raster_rows{0,
                           tile.region.column,
                           {parallel_count > 0 ? parallel_count : std::numeric_limits<int>::max(),
                            tile.region.shape.columns}};
  const Window cells = tile.region.intersect_with(raster_rows).make_relative_to(tile.region);
  if (cells.empty()) return;
  const Window input{
      cells.row - radius.rows,
      -radius.columns,
      {cells.shape.rows + 2 * radius.rows, cells.shape.columns + 2 * radius.columns}};
  const std::vector<TargetWord> words = filter.type == CellType::f32
                                            ? pack_filter_input<float>(tile, input)
                                            : pack_filter_input<double>(tile, input);
  for (Index word = 0; word * input.shape.rows < std::ssize(words); ++word) {
    const Index first = input.column + word * TargetWord::length;
    const Window part =
        cells.intersect_with({cells.row, first, {cells.shape.rows, TargetWord::length}});
    if (part.empty()) continue;
    compute_strip_distances(
        {filter.weights.data(), filter.parameter,
         std::span(words).subspan(word * input.shape.rows, input.shape.rows),
         tile.region.row + input.row, part.translate_by(tile.region.row, -first)},
        filter.type, tile.get_subtile(part, filter).output, tile.output_pitch);
    tile.poller->add_work(8 * part.shape.count_cells());
  }
}

}  // namespace tessar::cpu
