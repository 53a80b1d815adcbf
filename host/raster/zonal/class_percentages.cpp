// Each tile lists its classes, grouped into partitions by their hashes. The lists are stored, and
// the classes of one partition at a time are counted in memory.
#include "raster/zonal/class_percentages.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "core/serialization.hpp"
#include "raster/engine/tile_grid.hpp"

namespace tessar::zonal {
namespace {

using raster::ScratchRaster;
using raster::TileGrid;

/// A zone and a value, and the number of cells that have both.
struct ClassCount {
  double zone = 0;
  double value = 0;
  double count = 0;

  /// Returns the bits of the zone and the value, with which NaN equals itself.
  [[nodiscard]] std::pair<std::uint64_t, std::uint64_t> get_key() const {
    return {std::bit_cast<std::uint64_t>(zone), std::bit_cast<std::uint64_t>(value)};
  }

  /// Returns a hash whose high half selects a partition, and whose low half selects a bucket.
  [[nodiscard]] std::uint64_t compute_hash() const {
    const auto mix = [](std::uint64_t bits) { return (bits ^ bits >> 32U) * 0x9E3779B97F4A7C15U; };
    const std::uint64_t hash = mix(mix(mix(get_key().first) + get_key().second));
    return hash ^ hash >> 32U;
  }

  [[nodiscard]] Index get_partition(Index partition_count) const {
    return static_cast<Index>((compute_hash() >> 32U) * partition_count >> 32U);
  }
};

/// A `ClassCount` is stored as one row of a scratch raster.
constexpr Index class_columns = sizeof(ClassCount) / sizeof(double);

/// A hash table of classes, which keeps them in the order of their insertion.
class ClassCounter {
 public:
  /// Prepares for at most `max_class_count` classes.
  explicit ClassCounter(std::size_t max_class_count)
      : buckets_(std::bit_ceil(2 * max_class_count), empty) {
    classes_.reserve(max_class_count);
  }

  /// Adds `entry.count` to its class, and returns the index of that class.
  std::uint32_t add_cells(const ClassCount& entry) {
    std::uint32_t& bucket = find_bucket(entry);
    if (bucket == empty) {
      bucket = static_cast<std::uint32_t>(classes_.size());
      classes_.push_back({entry.zone, entry.value});
    }
    classes_[bucket].count += entry.count;
    return bucket;
  }

  [[nodiscard]] const std::vector<ClassCount>& get_classes() const { return classes_; }

 private:
  static constexpr std::uint32_t empty = 0xFFFFFFFF;

  std::uint32_t& find_bucket(const ClassCount& entry) {
    for (std::uint64_t index = entry.compute_hash();; ++index) {
      std::uint32_t& bucket = buckets_[index & (buckets_.size() - 1)];
      if (bucket == empty || classes_[bucket].get_key() == entry.get_key()) return bucket;
    }
  }

  std::vector<ClassCount> classes_;
  std::vector<std::uint32_t> buckets_;
};

struct ClassConfig {
  CellType values = CellType::f32;
  CellType zones = CellType::f32;
  Window area;
  Index partition_count = 1;
};
TESSAR_SERIALIZABLE(ClassConfig, values, zones, area, partition_count)

/// Lists the classes of one tile. The parts of `input` are its window, its values and its zones.
/// Returns three parts: the classes by partition, the index of each partition's first class
/// followed by their count, and each cell's class. NoData cells have a class whose count is 0.
Payload run_class_task(std::string_view serialized_config, const Payload& input) {
  const auto config = deserialize_as<ClassConfig>(serialized_config);
  const auto tile = deserialize_as<Window>(input.at(0));
  const Window area = config.area.make_relative_to(tile);
  const auto get_cell = [](const std::string& bytes, CellType type, Index index) {
    // Adding 0 makes a negative zero positive.
    return 0.0 + (type == CellType::f32 ? to_value_span<float>(bytes)[index]
                                        : to_value_span<double>(bytes)[index]);
  };
  std::vector<std::uint16_t> codes(tile.shape.count_cells());
  ClassCounter counter(codes.size());
  for (Index row = 0, cell = 0; row < tile.shape.rows; ++row) {
    for (Index column = 0; column < tile.shape.columns; ++column, ++cell) {
      const bool is_counted = !area.intersect_with({row, column, {1, 1}}).empty();
      ClassCount entry{get_cell(input.at(2), config.zones, cell),
                       get_cell(input[1], config.values, cell), is_counted ? 1.0 : 0.0};
      if (std::isnan(entry.zone) || std::isnan(entry.value)) entry = {std::nan(""), std::nan("")};
      codes[cell] = static_cast<std::uint16_t>(counter.add_cells(entry));
    }
  }
  const std::vector<ClassCount>& classes = counter.get_classes();
  std::vector<std::uint32_t> starts(config.partition_count + 1);
  for (const ClassCount& entry : classes) ++starts[entry.get_partition(config.partition_count)];
  std::inclusive_scan(starts.begin(), starts.end(), starts.begin());
  std::vector<ClassCount> sorted(classes.size());
  std::vector<std::uint16_t> new_indices(classes.size());
  for (std::size_t i = 0; i < classes.size(); ++i) {
    new_indices[i] = --starts[classes[i].get_partition(config.partition_count)];
    sorted[new_indices[i]] = classes[i];
  }
  for (std::uint16_t& code : codes) code = new_indices[code];
  return {to_payload_part(sorted), to_payload_part(starts), to_payload_part(codes)};
}

/// The stored class lists of all tiles, one after the other.
struct ClassLists {
  std::shared_ptr<ScratchRaster> classes;
  std::vector<Index> offsets{0};                   ///< The first row of each tile, and the total.
  std::vector<std::vector<std::uint32_t>> starts;  ///< By tile and partition, from its first row.

  [[nodiscard]] Window get_rows(std::size_t tile, Index partition, Index columns) const {
    const Index first = starts[tile][partition];
    return {offsets[tile] + first, 0, {starts[tile][partition + 1] - first, columns}};
  }

  /// Writes the percentage of each class of `partition` to its rows in `percentages`.
  void count_partition(Index partition, const ZoneSummaries& counts,
                       ScratchRaster& percentages) const {
    std::size_t entry_count = 0;
    for (const auto& tile : starts) entry_count += tile[partition + 1] - tile[partition];
    ClassCounter counter(entry_count);
    std::vector<std::uint32_t> indices;
    indices.reserve(entry_count);
    for (std::size_t tile = 0; tile < starts.size(); ++tile) {
      const Window rows = get_rows(tile, partition, class_columns);
      if (rows.empty()) continue;
      const std::string bytes = classes->read_cells(rows);
      for (const ClassCount& entry : to_value_span<ClassCount>(bytes)) {
        indices.push_back(counter.add_cells(entry));
      }
    }
    std::vector<double> results;
    auto index = indices.begin();
    for (std::size_t tile = 0; tile < starts.size(); ++tile) {
      const Window rows = get_rows(tile, partition, 1);
      if (rows.empty()) continue;
      results.resize(rows.shape.rows);
      for (double& result : results) {
        const ClassCount& total = counter.get_classes()[*index++];
        result = total.count > 0 ? 100 * total.count / counts.at(total.zone)[0].numbers[0]
                                 : std::nan("");
      }
      percentages.write_cells(rows, results.data());
    }
  }
};

}  // namespace

const runtime::TaskFunction class_task{"classes", run_class_task};

std::shared_ptr<Source> compute_class_percentages(const raster::GlobalOperationContext& context,
                                                  const Window& area, const ZoneSummaries& counts,
                                                  CellType type) {
  // A table needs up to this much memory per class. One that fits in the cache is much faster.
  constexpr double bytes_per_class = 50;
  constexpr double max_table_bytes = 2 << 20;
  ScratchRaster& values = *context.operands[0];
  ScratchRaster& zones = *context.operands[1];
  const TileGrid tiles(context.grid.shape);
  const Index cell_count = context.grid.shape.count_cells();
  const double all_bytes = bytes_per_class * static_cast<double>(cell_count);
  const auto partition_count = static_cast<Index>(std::ceil(std::max(
      all_bytes / context.memory.get_free_bytes(), std::min(all_bytes / max_table_bytes, 256.0))));
  context.memory.require_bytes(
      4.0 * static_cast<double>(tiles.get_tile_count()) * static_cast<double>(partition_count),
      "the index of each tile's distinct values");

  const auto codes = context.make_scratch(CellType::u16);
  const auto make_rows = [&](Index row_count, Index columns) {
    return std::make_shared<ScratchRaster>(Shape{row_count, columns}, CellFormat{CellType::f64},
                                           context.spill_budget);
  };
  ClassLists lists{make_rows(cell_count, class_columns)};
  runtime::FunctionStage stage = tiles.make_stage(
      class_task, serialize_values(ClassConfig{values.get_cell_type(), zones.get_cell_type(), area,
                                               partition_count}));
  stage.task_bytes *= 4;
  stage.make_input = [&](Index tile) {
    const Window window = tiles.get_window(tile);
    return Payload{serialize_values(window), values.read_cells(window), zones.read_cells(window)};
  };
  stage.merge = [&](Index tile, const Payload& result) {
    const Index count = std::ssize(to_value_span<ClassCount>(result.at(0)));
    lists.classes->write_cells({lists.offsets.back(), 0, {count, class_columns}}, result[0].data());
    lists.offsets.push_back(lists.offsets.back() + count);
    lists.starts.emplace_back(std::from_range, to_value_span<std::uint32_t>(result.at(1)));
    codes->write_cells(tiles.get_window(tile), result.at(2).data());
  };
  context.progress.begin_stage("listing distinct values");
  runtime::run_function_stage(context.executor, std::move(stage), context.progress);

  context.progress.begin_stage("counting distinct values");
  const auto percentages = make_rows(lists.offsets.back(), 1);
  for (Index partition = 0; partition < partition_count; ++partition) {
    lists.count_partition(partition, counts, *percentages);
    context.progress.report_progress(1 / static_cast<double>(partition_count));
  }

  return raster::make_computed_layer(
      context.grid.shape, {type},
      [=, offsets = std::move(lists.offsets)](const Window& window, std::byte* bytes) {
        tiles.for_each_tile(window, [&](Index tile) {
          const Window part = window.intersect_with(tiles.get_window(tile));
          const std::string table =
              percentages->read_cells({offsets[tile], 0, {offsets[tile + 1] - offsets[tile], 1}});
          const std::string part_codes = codes->read_cells(part);
          raster::visit_floating_type(type, [&]<class T>(T) {
            std::vector<T> cells(part.shape.count_cells());
            std::ranges::transform(to_value_span<std::uint16_t>(part_codes), cells.begin(),
                                   [&](std::uint16_t code) {
                                     return static_cast<T>(to_value_span<double>(table)[code]);
                                   });
            copy_overlap(reinterpret_cast<const std::byte*>(cells.data()), part, bytes, window,
                         sizeof(T));
          });
        });
      });
}

}  // namespace tessar::zonal
