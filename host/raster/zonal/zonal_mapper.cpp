#include "raster/zonal/zonal_mapper.hpp"

#include <cereal/types/map.hpp>
#include <cmath>

#include "core/error.hpp"
#include "core/serialization.hpp"

namespace tessar {
TESSAR_SERIALIZABLE(Point, x, y)
}

namespace tessar::zonal {

TESSAR_SERIALIZABLE(Edge, from, to)
TESSAR_SERIALIZABLE(Outline, edges, is_exact, omitted_cell_count)
TESSAR_SERIALIZABLE(Statistic, kind, parameter)
TESSAR_SERIALIZABLE(ZonalRequest, area, layer_count, type, has_weights, has_areas, has_zone_raster,
                    outlines, statistics)
TESSAR_SERIALIZABLE(ZonePartial, cells, layers)

/// Saves or loads the entries as raw bytes, which is much faster than item by item.
template <class Archive>
// NOLINTNEXTLINE(misc-use-anonymous-namespace): cereal finds it by argument-dependent lookup.
static void serialize(Archive& archive, LayerPartial& partial) {
  archive(cereal::binary_data(&partial.sums, sizeof partial.sums));
  for (auto* entries : {&partial.values, &partial.classes}) {
    std::size_t count = entries->size();  // NOLINT(misc-const-correctness): loading sets it
    archive(count);
    entries->resize(count);
    archive(cereal::binary_data(entries->data(), count * sizeof(WeightedValue)));
  }
}

ZonalMapper::ZonalMapper(ZonalRequest request) : request_(std::move(request)) {
  for (const Statistic& statistic : request_.statistics) {
    needs_values_ |= statistic.kind >= Statistic::Kind::percentile;
    needs_classes_ |= statistic.kind == Statistic::Kind::histogram;
    needs_product_ |= statistic.kind == Statistic::Kind::product;
  }
  const std::vector<Outline>& outlines = request_.outlines;
  const raster::Tiling tiling = request_.make_tiling();
  const Index height = tiling.shard.rows;
  slices_.resize(ceil_div(tiling.area.shape.rows, height));
  for (std::size_t zone = 0; zone < outlines.size(); ++zone) {
    const Window box = outlines[zone].compute_bounds(tiling.area);
    for (const Edge& edge : box.empty() ? std::span<const Edge>{} : outlines[zone].edges) {
      const auto get_shard_row = [&](double y) {
        return static_cast<Index>(std::clamp<double>(y, box.row, box.get_end_row() - 1)) / height;
      };
      for (Index row = get_shard_row(std::min(edge.from.y, edge.to.y));
           row <= get_shard_row(std::max(edge.from.y, edge.to.y)); ++row) {
        if (slices_[row].empty() || slices_[row].back().zone != zone) {
          slices_[row].push_back({zone, box, {{}, outlines[zone].is_exact}});
        }
        slices_[row].back().outline.edges.push_back(edge);
      }
    }
  }
}

/// Adds one window, whose layers have the type `T`, to the partial results of its shard.
template <class T>
class ZonalMapper::Accumulator {
 public:
  Accumulator(const ZonalMapper& mapper, ZonePartials& partials)
      : mapper_(mapper), request_(mapper.request_), partials_(partials) {}

  /// Adds the cells of `window` to the zones that cover them. `bands` follow `ZonalRequest`'s
  /// order.
  void add_window(const Window& window, BandBuffers bands) {
    layers_ = bands.first(request_.layer_count);
    auto next_band = bands.begin() + std::ssize(layers_);
    const auto next = [&](bool is_present) {
      return is_present ? reinterpret_cast<const double*>(*next_band++) : nullptr;
    };
    weights_ = next(request_.has_weights);
    areas_ = next(request_.has_areas);
    if (const double* zones = next(request_.has_zone_raster)) {
      return add_zone_raster(zones, window.shape);
    }
    thread_local CoverageRasterizer rasterizer;
    const Index shard_row = window.row / request_.make_tiling().shard.rows;
    for (const auto& [zone, box, outline] : mapper_.slices_[shard_row]) {
      const Window part = box.intersect_with(window);
      if (part.empty()) continue;
      ZonePartial& partial = get_partial(static_cast<double>(zone));
      for (const CoverageRun& run :
           rasterizer.rasterize_edges(outline.edges, outline.is_exact, part)) {
        const Window cells = part.make_relative_to(window).translate_by(run.row, run.column);
        add_run(partial, cells.row * window.shape.columns + cells.column, run.length, run.fraction);
      }
    }
  }

 private:
  /// Returns the shard's partial result for `zone`, which is created on first use.
  ZonePartial& get_partial(double zone) {
    ZonePartial& partial = partials_[zone];
    partial.layers.resize(request_.layer_count);
    return partial;
  }

  /// Adds each row's runs of equal `zones` values to the partial results of those zones.
  void add_zone_raster(const double* zones, Shape shape) {
    for (Index start = 0; start < shape.count_cells(); start += shape.columns) {
      for (Index first = start, end = 0; first < start + shape.columns; first = end) {
        for (end = first + 1; end < start + shape.columns && zones[end] == zones[first];) ++end;
        if (!std::isnan(zones[first])) {
          add_run(get_partial(zones[first] + 0.0), first, end - first, 1);
        }
      }
    }
  }

  /// Adds `length` cells of each layer, from index `first` on, with the same `coverage` fraction.
  void add_run(ZonePartial& partial, Index first, Index length, double coverage) {
    partial.cells += coverage * static_cast<double>(length);
    const bool is_unweighted = weights_ == nullptr && areas_ == nullptr && !mapper_.needs_classes_;
    for (std::size_t layer = 0; layer < layers_.size(); ++layer) {
      const std::span cells(reinterpret_cast<const T*>(layers_[layer]) + first, length);
      if (is_unweighted && coverage == 1 && length > 4) {
        add_unweighted_cells(partial.layers[layer], cells);
      } else {
        add_weighted_cells(partial.layers[layer], cells, first, coverage);
      }
    }
  }

  /// Adds the valid `cells` to `partial`, each with a weight of 1. This is the fast path.
  void add_unweighted_cells(LayerPartial& partial, std::span<const T> cells) const {
    for (std::size_t start = 0; start < cells.size(); start += cpu::run_cells) {
      const auto run =
          cells.subspan(start, std::min<std::size_t>(cpu::run_cells, cells.size() - start));
      ZoneSums sums{cpu::compute_moments(run)};
      sums.cells = sums.moments.count;
      for (const T cell : run.first(mapper_.needs_product_ ? run.size() : 0)) {
        sums.product *= std::isnan(cell) ? 1 : cell;
      }
      if (mapper_.needs_values_) record_run_values(partial.values, run, sums.moments);
      partial.sums.add_sums(sums);
    }
  }

  /// Appends the valid `cells` to `entries` with a weight of 1 each. Values at small integer
  /// offsets from `moments.min` are counted first, which leaves fewer entries to sort.
  static void record_run_values(std::vector<WeightedValue>& entries, std::span<const T> cells,
                                const cpu::Moments& moments) {
    const auto min_value = static_cast<T>(moments.min);
    const bool has_small_range =
        moments.count > 0 && moments.max - moments.min < static_cast<double>(cells.size() - 1);
    std::array<std::uint16_t, cpu::run_cells> counts{};
    for (const T cell : cells) {
      if (std::isnan(cell)) continue;
      const int offset = has_small_range ? static_cast<int>(cell - min_value) : 0;
      if (min_value + static_cast<T>(offset) == cell) {
        ++counts[offset];
      } else {
        record_value(entries, cell, 1);
      }
    }
    const int last = has_small_range ? static_cast<int>(moments.max - moments.min) + 1 : 0;
    for (int offset = 0; offset <= last; ++offset) {
      if (counts[offset] > 0) {
        record_value(entries, min_value + static_cast<T>(offset), counts[offset]);
      }
    }
  }

  /// Appends a value, or adds `weight` to the last entry if that has the same value.
  static void record_value(std::vector<WeightedValue>& entries, double value, double weight) {
    if (!entries.empty() && entries.back().value == value) {
      entries.back().weight += weight;
    } else {
      entries.push_back({value, weight});
    }
  }

  /// Adds `cells` to `partial`, each weighted by `coverage` times its value in the weight raster,
  /// if there is one. `first` is the index of the first cell in the window.
  void add_weighted_cells(LayerPartial& partial, std::span<const T> cells, Index first,
                          double coverage) const {
    const auto get_weight = [&](Index i) {
      return coverage * (weights_ != nullptr ? weights_[first + i] : 1);
    };
    ZoneSums sums;
    cpu::Moments& moments = sums.moments;
    for (Index i = 0; i < std::ssize(cells); ++i) {
      const double value = cells[i];
      const double weight = get_weight(i);
      if (std::isnan(value) || std::isnan(weight)) continue;
      if (weight < 0) {
        throw Error("zonal weights must not be negative, but one is {}", weight / coverage);
      }
      const double area = areas_ != nullptr ? coverage * areas_[first + i] : 0;
      sums.cells += coverage;
      sums.area += area;
      if (mapper_.needs_classes_) record_value(partial.classes, value, area);
      if (weight == 0) continue;
      moments = {moments.count + weight, moments.sum + weight * value, 0,
                 std::min(moments.min, value), std::max(moments.max, value)};
      if (mapper_.needs_product_) sums.product *= std::pow(value, weight);
      if (mapper_.needs_values_) record_value(partial.values, value, weight);
    }
    const double mean = moments.get_mean();
    for (Index i = 0; moments.min < moments.max && i < std::ssize(cells); ++i) {
      if (!std::isnan(cells[i]) && get_weight(i) > 0) {
        moments.squared_deviations += get_weight(i) * (cells[i] - mean) * (cells[i] - mean);
      }
    }
    partial.sums.add_sums(sums);
  }

  const ZonalMapper& mapper_;
  const ZonalRequest& request_;
  ZonePartials& partials_;
  BandBuffers layers_;
  const double* weights_ = nullptr;
  const double* areas_ = nullptr;
};

raster::Tiling ZonalRequest::make_tiling() const {
  const Index side = layer_count > 16 ? 256 : 512;
  return {.area = {0, 0, area},
          .shard = {std::min(side, area.rows), std::min(side, area.columns)},
          .output_block = {16, side}};
}

std::unique_ptr<Sink> ZonalMapper::make_mapper(std::string_view serialized_config) {
  auto mapper = std::make_unique<ZonalMapper>(deserialize_as<ZonalRequest>(serialized_config));
  mapper->request_.outlines.clear();  // A replica needs only the slices.
  return mapper;
}

Sink::MapperConfig ZonalMapper::get_mapper_config() const {
  return {kind, serialize_values(request_)};
}

void ZonalMapper::map_window(const Window& window, BandBuffers bands, PartialResult& result) {
  if (!result.value.has_value()) result.value.emplace<ZonePartials>();
  raster::visit_floating_type(request_.type, [&]<class T>(T) {
    Accumulator<T>(*this, std::any_cast<ZonePartials&>(result.value)).add_window(window, bands);
  });
}

void ZonalMapper::finish_shard(PartialResult& result) {
  for (auto& [zone, partial] : std::any_cast<ZonePartials&>(result.value)) {
    for (LayerPartial& layer : partial.layers) {
      if (needs_values_) compact_entries(layer.values);
      if (needs_classes_) compact_entries(layer.classes);
    }
  }
}

void ZonalMapper::serialize_result(PartialResult& result) {
  result.parts.push_back(serialize_values(std::any_cast<const ZonePartials&>(result.value)));
}

void ZonalMapper::deserialize_result(PartialResult& result) {
  result.value = deserialize_as<ZonePartials>(result.parts.at(0));
}

}  // namespace tessar::zonal
