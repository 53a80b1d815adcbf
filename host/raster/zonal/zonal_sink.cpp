#include "raster/zonal/zonal_sink.hpp"

namespace tessar::zonal {
namespace {

/// Merges the partial results of each zone in row-major order. `request` must outlive it.
class ZonalSink final : public ZonalMapper {
 public:
  ZonalSink(const ZonalRequest& request, const raster::GlobalOperationContext& context)
      : ZonalMapper(request),
        request_(request),
        memory_(context.memory),
        spill_{context.spill_budget} {
    const raster::Tiling tiling = request.make_tiling();
    const auto [rows, columns] = tiling.shard;
    touched_.resize(tiling.get_shard_count());
    for (std::size_t zone = 0; zone < request.outlines.size(); ++zone) {
      const Window box = request.outlines[zone].compute_bounds(tiling.area);
      Index last = 0;
      for (Index row = box.row / rows; !box.empty() && row * rows < box.get_end_row(); ++row) {
        for (Index column = box.column / columns; column * columns < box.get_end_column();
             ++column) {
          last = row * tiling.get_column_count() + column;
          touched_[last] = true;
        }
      }
      zones_by_last_shard_.emplace(last, zone);
    }
  }

  [[nodiscard]] bool needs_shard(Index shard) const override {
    return request_.has_zone_raster || touched_[shard];
  }

  void merge_result(PartialResult& result) override {
    for (auto& [zone, partial] : std::any_cast<ZonePartials&>(result.value)) {
      OpenZone& state = open_zone(zone);
      state.cells += partial.cells;
      for (auto [merged, added] : std::views::zip(state.layers, partial.layers)) {
        check_class_count(added.classes.size());
        merged.sums.add_sums(added.sums);
        merged.values.add_run(std::move(added.values), spill_);
        merged.classes.add_run(std::move(added.classes), spill_);
      }
    }
    require_table_memory(std::ssize(open_zones_) + std::ssize(summaries_), request_.layer_count,
                         memory_);
    while (!zones_by_last_shard_.empty() && zones_by_last_shard_.begin()->first <= result.shard) {
      close_zone(
          static_cast<double>(zones_by_last_shard_.extract(zones_by_last_shard_.begin()).mapped()));
    }
  }

  /// Closes the remaining zones and returns the summaries of all zones.
  ZoneSummaries finish_summaries() {
    for (const auto& [shard, zone] : zones_by_last_shard_) close_zone(static_cast<double>(zone));
    while (!open_zones_.empty()) close_zone(open_zones_.begin()->first);
    return std::move(summaries_);
  }

 private:
  /// The merged state of a zone that later shards may still add to.
  struct OpenZone {
    double cells = 0;
    std::vector<ZoneLayer> layers;
  };

  /// Returns the merged state of `zone`, which is created on first use.
  OpenZone& open_zone(double zone) {
    OpenZone& state = open_zones_[zone];
    state.layers.resize(request_.layer_count);
    return state;
  }

  /// Computes the zone's summaries and releases its values.
  void close_zone(double zone) {
    OpenZone& state = open_zone(zone);
    bool fractional = request_.has_weights;
    if (!request_.has_zone_raster) {
      const Outline& outline = request_.outlines[static_cast<std::size_t>(zone)];
      fractional = fractional || outline.is_exact;
      // The part of the zone outside the area counts as NoData.
      const double outside = outline.omitted_cell_count + outline.compute_area() -
                             outline.compute_area(Window{0, 0, request_.area});
      state.cells += outside > 1e-6 * state.cells ? outside : 0;
    }
    std::vector<ZoneSummary>& summaries = summaries_[zone];
    summaries.reserve(request_.layer_count);
    for (ZoneLayer& layer : state.layers) {
      summaries.push_back(compute_summary(request_.statistics, layer, state.cells, fractional));
    }
    open_zones_.erase(zone);
  }

  const ZonalRequest& request_;
  MemoryLimit memory_;
  std::vector<bool> touched_;  ///< By shard: whether it intersects an outline's bounding box.
  std::multimap<Index, std::size_t> zones_by_last_shard_;  ///< Indices of outlines.
  SpillFile spill_;
  std::map<double, OpenZone> open_zones_;
  ZoneSummaries summaries_;
};

}  // namespace

void require_table_memory(Index zone_count, std::size_t layer_count, const MemoryLimit& memory) {
  constexpr double bytes_per_summary = 300;
  memory.require_bytes(
      bytes_per_summary * static_cast<double>(zone_count) * static_cast<double>(layer_count),
      fmt::format("the table of zone statistics, for {} zones,", zone_count));
}

ZoneSummaries compute_zone_summaries(ZonalRequest request, raster::PassRequest pass,
                                     raster::Calculation& calculation) {
  for (Outline& outline : request.outlines) {
    outline.is_exact = outline.is_exact || !outline.contains_cell_centre({0, 0, request.area});
  }
  pass.fixed_tiling = request.make_tiling();
  std::optional<ZonalSink> sink;
  const auto open_targets = [&](const raster::Pass& /*planned*/) -> std::vector<raster::Target> {
    return {{&sink.emplace(request, calculation.make_operation_context()), pass.outputs.size()}};
  };
  calculation.run_request(pass, open_targets, "zone statistics");
  return sink->finish_summaries();  // NOLINT(*-optional-access): the pass has called `open_targets`
}

}  // namespace tessar::zonal
