// Interpolates NoData cells from the nearest valid cell in each of four quadrants. Each task is a
// band of complete rows, and knows the nearest valid cell of each column above and below itself.
#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include "core/serialization.hpp"
#include "kernels/regions/distance_transform.hpp"
#include "raster/distance/domain.hpp"
#include "raster/engine/tiling.hpp"

namespace tessar::distance {
namespace {

using raster::ScratchRaster;

/// The valid cell of a column that is nearest in one vertical direction.
struct ColumnSample {
  double row = HUGE_VAL;  ///< Infinite if there is none.
  double value = 0;
};

/// Replaces each of `samples` by the cell of its column in `cells`, which is in `row`, if valid.
template <class T>
void update_samples(std::span<ColumnSample> samples, const T* cells, Index row) {
  for (std::size_t column = 0; column < samples.size(); ++column) {
    if (!std::isnan(cells[column])) samples[column] = {static_cast<double>(row), cells[column]};
  }
}

/// Accumulates the weighted means of the NoData cells of a band.
template <class T>
class BandInterpolator {
 public:
  BandInterpolator(const Window& band, std::span<const T> cells, double max_distance)
      : band_(band),
        cells_(cells),
        max_square_(max_distance * max_distance),
        sums_(cells.size()),
        segments_(band.shape.columns) {}

  /// Adds the two quadrants above each cell, or below it if `is_upward`. `samples` are the nearest
  /// valid cells outside the band on that side. The quadrants form a pinwheel, so that each
  /// contains one half-axis, and a single cell gets the mean of its four neighbours.
  void add_half_plane(std::vector<ColumnSample> samples, bool is_upward) {
    const auto [rows, columns] = band_.shape;
    for (Index i = 0; i < rows; ++i) {
      const Index row = is_upward ? rows - 1 - i : i;
      const std::span line = cells_.subspan(row * columns, columns);
      const bool has_nodata = std::ranges::any_of(line, [](T cell) { return std::isnan(cell); });
      if (has_nodata) add_quadrant(samples, row, is_upward, true);
      update_samples(std::span(samples), line.data(), band_.row + row);
      if (has_nodata) add_quadrant(samples, row, !is_upward, false);
    }
  }

  [[nodiscard]] std::vector<T> compute_cells() const {
    std::vector<T> results(cells_.begin(), cells_.end());
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (sums_[i].weight > 0) results[i] = static_cast<T>(sums_[i].value / sums_[i].weight);
    }
    return results;
  }

 private:
  struct WeightedSum {
    double value = 0;
    double weight = 0;
  };

  /// Sweeps `row` from the left, or from the right if `is_reversed`, and adds to each NoData cell
  /// the nearest of the `samples` that the sweep has passed. The cell's own column counts if
  /// `includes_column`. The envelope's rows are the positions of the sweep.
  void add_quadrant(std::span<const ColumnSample> samples, Index row, bool is_reversed,
                    bool includes_column) {
    const auto count = static_cast<int>(samples.size());
    const auto to_column = [&](int position) {
      return is_reversed ? count - 1 - position : position;
    };
    const regions::PlanarMetric metric{1, 1};
    regions::LowerEnvelope envelope{segments_.data(), 1, 0, count};
    int segment = 0;
    for (int position = 0; position < count; ++position) {
      const int added = includes_column ? position : position - 1;
      const double gap =
          added < 0
              ? HUGE_VAL
              : std::abs(samples[to_column(added)].row - static_cast<double>(band_.row + row));
      // A sample at the smallest possible gap is nearer than all earlier ones from here on.
      if (gap <= (includes_column ? 1 : 0)) envelope.count = 0;
      if (std::isfinite(gap)) envelope.add_target(metric, {gap * gap, added});
      segment = std::clamp(envelope.count - 2, 0, segment);
      const Index cell = row * count + to_column(position);
      if (envelope.count == 0 || !std::isnan(cells_[cell])) continue;
      while (envelope.get_end_row(segment) <= position) ++segment;
      const regions::RowTarget nearest = envelope.get_segment(segment).get_target();
      const double square = metric.compute_square(position, nearest);
      if (square > max_square_) continue;
      const double weight = 1 / std::sqrt(square);
      sums_[cell].value += weight * samples[to_column(nearest.row)].value;
      sums_[cell].weight += weight;
    }
  }

  Window band_;
  std::span<const T> cells_;
  double max_square_;
  std::vector<WeightedSum> sums_;
  std::vector<regions::EnvelopeSegment> segments_;
};

/// Returns the filled cells of one band. The parts of `input` are its window, its cells, and the
/// ColumnSamples above and below it.
Payload run_nodata_fill_task(std::string_view serialized_config, const Payload& input) {
  CellType type{};
  double max_distance = 0;
  deserialize_into(serialized_config, type, max_distance);
  return raster::visit_floating_type(type, [&]<class T>(T) {
    BandInterpolator<T> interpolator(deserialize_as<Window>(input.at(0)),
                                     to_value_span<T>(input.at(1)), max_distance);
    interpolator.add_half_plane({std::from_range, to_value_span<ColumnSample>(input.at(2))}, false);
    interpolator.add_half_plane({std::from_range, to_value_span<ColumnSample>(input.at(3))}, true);
    return Payload{to_payload_part(interpolator.compute_cells())};
  });
}

/// Returns a raster whose row i holds the ColumnSamples above shard i of `bands`, or those below it
/// if `is_upward`.
std::shared_ptr<ScratchRaster> store_samples(const raster::Tiling& bands, bool is_upward,
                                             const GlobalOperationContext& context) {
  ScratchRaster& values = *context.operands[0];
  const Index band_count = bands.get_shard_count();
  const Index columns = bands.area.shape.columns;
  auto stored = std::make_shared<ScratchRaster>(Shape{band_count, 2 * columns},
                                                CellFormat{CellType::f64}, context.spill_budget);
  std::vector<ColumnSample> samples(columns);
  for (Index i = 0; i < band_count; ++i) {
    const Index band = is_upward ? band_count - 1 - i : i;
    stored->write_cells({band, 0, {1, 2 * columns}}, samples.data());
    const Window window = bands.get_core(band);
    const std::string cells = values.read_cells(window);
    raster::visit_floating_type(values.get_cell_type(), [&]<class T>(T) {
      for (Index j = 0; j < window.shape.rows; ++j) {
        const Index row = is_upward ? window.shape.rows - 1 - j : j;
        update_samples(std::span(samples), &to_value_span<T>(cells)[row * columns],
                       window.row + row);
      }
    });
    context.progress.report_progress(0);
  }
  return stored;
}

}  // namespace

const runtime::TaskFunction nodata_fill_task{"nodata", run_nodata_fill_task};

std::shared_ptr<Source> NodataFill::compute_raster(const GlobalOperationContext& context) const {
  constexpr Index band_cells = Index{1} << 17;
  ScratchRaster& values = *context.operands[0];
  const Index columns = context.grid.shape.columns;
  const raster::Tiling bands{context.grid.get_full_extent(),
                             {std::max<Index>(1, band_cells / columns), columns}};
  const auto task_bytes = static_cast<double>(32 * bands.shard.count_cells() + 80 * columns);
  context.memory.require_bytes(task_bytes, "one band of rows in fill_nodata");
  context.progress.begin_stage("filling NoData");
  const std::array samples{store_samples(bands, false, context),
                           store_samples(bands, true, context)};
  auto filled = context.make_scratch(values.get_cell_type());
  runtime::FunctionStage stage{nodata_fill_task,
                               serialize_values(values.get_cell_type(), max_distance),
                               std::vector(bands.get_shard_count(), 1.0), task_bytes};
  stage.make_input = [&](Index band) {
    Payload input{serialize_values(bands.get_core(band))};
    input.push_back(values.read_cells(bands.get_core(band)));
    for (const auto& side : samples) input.push_back(side->read_cells({band, 0, {1, 2 * columns}}));
    return input;
  };
  stage.merge = [&](Index band, const Payload& result) {
    filled->write_cells(bands.get_core(band), result.at(0).data());
  };
  runtime::run_function_stage(context.executor, std::move(stage), context.progress);
  return filled;
}

}  // namespace tessar::distance
