// Accumulates the cells of one shard into partial results for each zone.
#pragma once

#include <map>

#include "raster/engine/tiling.hpp"
#include "raster/zonal/coverage.hpp"
#include "raster/zonal/statistics.hpp"

namespace tessar::zonal {

/// Describes a zonal pass. Its outputs are the value layers, followed by the optional weights, cell
/// areas and zone raster. All are floating-point with NaN for NoData; the layers have `type`, and
/// the others are float64.
struct ZonalRequest {
  Shape area;
  std::size_t layer_count = 1;
  CellType type = CellType::f32;
  bool has_weights = false;
  bool has_areas = false;
  bool has_zone_raster = false;
  std::vector<Outline> outlines;  ///< The zones if there is no zone raster. They may overlap.
  std::vector<Statistic> statistics;

  /// Returns shards that do not depend on memory or workers, so that sums round reproducibly.
  [[nodiscard]] raster::Tiling make_tiling() const;

  [[nodiscard]] bool has_statistic(Statistic::Kind kind) const {
    return std::ranges::contains(statistics, kind, &Statistic::kind);
  }
};

/// The contribution of one shard to one layer of a zone.
struct LayerPartial {
  ZoneSums sums;
  std::vector<WeightedValue> values;
  std::vector<WeightedValue> classes;
};

/// The contribution of one shard to one zone. `cells` is the covered area, including NoData cells.
struct ZonePartial {
  double cells = 0;
  std::vector<LayerPartial> layers;
};

/// The partial result of one shard, by the zone's raster value or its index among the outlines.
using ZonePartials = std::map<double, ZonePartial>;

/// A sink that accumulates the cells of each shard into `ZonePartials`. `ZonalSink` merges them.
class ZonalMapper : public Sink {
 public:
  static constexpr const char* kind = "zones";
  /// Creates a replica of this sink for a worker, from the result of `get_mapper_config`.
  static std::unique_ptr<Sink> make_mapper(std::string_view serialized_config);

  explicit ZonalMapper(ZonalRequest request);

  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override;
  void finish_shard(PartialResult& result) override;
  [[nodiscard]] MapperConfig get_mapper_config() const override;
  void serialize_result(PartialResult& result) override;
  void deserialize_result(PartialResult& result) override;

 private:
  template <class T>
  class Accumulator;

  /// The edges of one zone that intersect one row of shards.
  struct OutlineSlice {
    std::size_t zone = 0;
    Window box;  ///< The bounding box of the entire zone.
    Outline outline;
  };

  ZonalRequest request_;
  std::vector<std::vector<OutlineSlice>> slices_;  ///< By row of shards.
  bool needs_values_ = false;
  bool needs_classes_ = false;
  bool needs_product_ = false;
};

}  // namespace tessar::zonal
