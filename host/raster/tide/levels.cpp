#include "raster/tide/levels.hpp"

#include <cmath>

#include "core/error.hpp"
#include "core/serialization.hpp"
#include "core/text.hpp"
#include "raster/engine/calculation.hpp"

namespace tessar::tide {
namespace {

/// Returns the serialized TideLevels of a batch of locations. `input` holds the reading times, and
/// then one series of water levels per location.
Payload run_levels_task(std::string_view serialized_config, const Payload& input) {
  const auto parameters = deserialize_as<TideParameters>(serialized_config);
  const auto times = to_value_span<double>(input.at(0));
  const double max_step = compute_max_step(times);
  std::vector<TideLevels> results;
  for (auto remaining = to_value_span<double>(input.at(1)); !remaining.empty();
       remaining = remaining.subspan(times.size())) {
    results.push_back(compute_tide_levels(
        parameters, LevelCurve(times, remaining.first(times.size()), max_step)));
  }
  return {serialize_values(results)};
}

/// The whole-raster operation that implements `tide_level`: it computes each cell's tide-riding
/// level. Each operand is a layer of water levels at one of `times`.
struct TideLevel {
  TideParameters parameters;  ///< It has one duration and one assurance.
  std::vector<double> times;  ///< In seconds.

  bool operator==(const TideLevel&) const = default;
  std::shared_ptr<Source> compute(const expr::GlobalOperands& operands,
                                  raster::Calculation& calculation) const;
};
TESSAR_SERIALIZABLE(TideLevel, parameters, times)

/// The riding level of each cell of one shard, and the counts for the warnings.
struct ShardLevels {
  std::vector<float> levels;
  std::size_t short_record_count = 0;  ///< The cells with too few complete tides.
  std::size_t gap_count = 0;           ///< The cells in which gaps interrupt a tide.
};
TESSAR_SERIALIZABLE(ShardLevels, levels, short_record_count, gap_count)

/// Returns the riding level of each of `cells` cells. `layers` has one buffer per reading time.
template <class T>
ShardLevels compute_shard_levels(const TideLevel& operation, Index cells, BandBuffers layers) {
  const auto& [parameters, times] = operation;
  constexpr Index group = 16;  // Cells are transposed one cache line of each layer at a time.
  const double max_step = compute_max_step(times);
  ShardLevels result{std::vector<float>(cells)};
  std::vector<double> readings(group * times.size());
  for (Index cell = 0; cell < cells; ++cell) {
    for (std::size_t layer = 0; cell % group == 0 && layer < times.size(); ++layer) {
      for (Index i = 0; i < std::min(group, cells - cell); ++i) {
        readings[i * times.size() + layer] = reinterpret_cast<const T*>(layers[layer])[cell + i];
      }
    }
    const LevelCurve curve(
        times, std::span(readings).subspan(cell % group * times.size(), times.size()), max_step);
    const TideLevels tides = compute_tide_levels(parameters, curve);
    const double level = tides.levels[0];
    result.levels[cell] = std::isfinite(level) ? static_cast<float>(level) : std::nanf("");
    result.short_record_count += std::isnan(level) && !curve.get_runs().empty() ? 1 : 0;
    result.gap_count += tides.interrupted_count > 0 ? 1 : 0;
  }
  return result;
}

/// Computes each cell's riding level from its time series, and writes it into the raster `levels`.
/// That pointer is null in a worker's copy of the sink.
class LevelSink final : public Sink {
 public:
  static constexpr const char* kind = "tide";

  LevelSink(TideLevel operation, CellType type, raster::ScratchRaster* levels)
      : operation_(std::move(operation)), type_(type), levels_(levels) {}

  /// Creates a sink from `serialized_config` that runs only `map_window` and has no output raster.
  static std::unique_ptr<Sink> make_mapper(std::string_view serialized_config) {
    auto [operation, type] = deserialize_as<std::pair<TideLevel, CellType>>(serialized_config);
    return std::make_unique<LevelSink>(std::move(operation), type, nullptr);
  }

  void map_window(const Window& window, BandBuffers layers, PartialResult& result) override {
    result.value = raster::visit_floating_type(type_, [&]<class T>(T) {
      return compute_shard_levels<T>(operation_, window.shape.count_cells(), layers);
    });
  }

  void merge_result(PartialResult& result) override {
    const auto& shard = std::any_cast<const ShardLevels&>(result.value);
    levels_->write_cells(result.window, shard.levels.data());
    short_record_count_ += shard.short_record_count;
    gap_count_ += shard.gap_count;
  }

  [[nodiscard]] bool requires_order() const override { return false; }
  [[nodiscard]] MapperConfig get_mapper_config() const override {
    return {kind, serialize_values(operation_, type_)};
  }
  void serialize_result(PartialResult& result) override {
    result.parts.push_back(serialize_values(std::any_cast<const ShardLevels&>(result.value)));
  }
  void deserialize_result(PartialResult& result) override {
    result.value = deserialize_as<ShardLevels>(result.parts.at(0));
  }

  /// Warns about the cells whose record is too short or has gaps.
  void report_warnings(Progress& progress) const {
    if (short_record_count_ > 0) {
      progress.report_warning(fmt::format(
          "tide_level: the record is too short in {}, with fewer than {} complete tides; those "
          "cells are NoData",
          format_count(short_record_count_, "cell"),
          compute_min_tide_count(operation_.parameters.assurances[0])));
    }
    if (gap_count_ > 0) {
      progress.report_warning(fmt::format("tide_level: tides with a gap in them are left out in {}",
                                          format_count(gap_count_, "cell")));
    }
  }

 private:
  TideLevel operation_;
  CellType type_;
  raster::ScratchRaster* levels_;
  std::size_t short_record_count_ = 0;
  std::size_t gap_count_ = 0;
};

std::shared_ptr<Source> TideLevel::compute(const expr::GlobalOperands& operands,
                                           raster::Calculation& calculation) const {
  parameters.validate_ranges();
  check_sampling_interval(times, parameters);
  const std::size_t min_tide_count = compute_min_tide_count(parameters.assurances[0]);
  const double hours = (times.back() - times.front()) / 3600;
  if (hours * 3600 < static_cast<double>(min_tide_count) * parameters.separation) {
    throw Error("a record of {:g} hours is too short for a rate of {:g}%, which needs {}", hours,
                parameters.assurances[0], format_count(min_tide_count, "complete tide"));
  }
  const raster::GlobalOperationContext context = calculation.make_operation_context();
  const Shape shape = context.grid.shape;
  // The shards are small, because each cell has many layers and takes long to compute.
  raster::PassRequest readings{
      .checked_values = {{.exceptions = operands.exceptions}},
      .fixed_tiling = raster::Tiling{.shard = {std::min<Index>(shape.rows, 16),
                                               std::min<Index>(shape.columns, 256)},
                                     .output_block = {16, 256}},
      .covers_full_grid = true};
  for (const InstructionId layer : operands.steps) readings.outputs.push_back({layer});
  auto levels = context.make_scratch(CellType::f32);
  const CellType type = calculation.get_graph().get_type(operands.steps[0]);
  std::optional<LevelSink> sink;
  const auto open_targets = [&](const raster::Pass& /*pass*/) -> std::vector<raster::Target> {
    return {{&sink.emplace(*this, type, levels.get()), times.size()}};
  };
  calculation.run_request(readings, open_targets, "tide levels");
  sink->report_warnings(context.progress);  // NOLINT(*-optional-access): the pass has opened it
  return levels;
}

/// Compiles `tide_level(s, duration, assurance, separation)` to one layer of riding levels.
expr::ScriptValue compile_tide_level(const expr::Call& call) {
  const std::vector<expr::DatedLayer> layers = build_timeline(call);
  const auto parse_argument = [&](std::size_t index) {
    return parse_duration_seconds(expr::Call::get_duration_text(call.leading[index]));
  };
  TideLevel operation{{{parse_argument(1)}, {call.get_number(call.leading[2])}, parse_argument(3)}};
  std::vector<expr::Value> values;
  for (const auto& [date, layer] : layers) {
    values.push_back(layer.value);
    operation.times.push_back(static_cast<double>(date.time.time_since_epoch().count()));
  }
  return expr::ScriptValue::make_layer(apply_global(call, operation, values, Band{{CellType::f32}},
                                                    get_operand_type(call.get_graph(), values)));
}

}  // namespace

const runtime::TaskFunction tide_levels_task{"tide levels", run_levels_task};

raster::Domain make_domain() {
  return {{{"Time", "tide_level(s, duration, assurance, separation='8 hours')",
            "The level that `assurance` percent of the tides stay at or above for a duration such "
            "as '2 hours'",
            compile_tide_level}},
          {{LevelSink::kind, LevelSink::make_mapper}},
          runtime::make_stage_factories({&tide_levels_task, 1})};
}

}  // namespace tessar::tide
