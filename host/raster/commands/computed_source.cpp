// Plans a pass for each set of bands that is requested, and runs it on the reading thread.
#include "raster/commands/computed_source.hpp"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "cpu/cpu_backend.hpp"
#include "raster/commands/domains.hpp"
#include "raster/engine/arrays.hpp"
#include "raster/engine/shard_evaluator.hpp"

namespace tessar::calc {
namespace {

/// Forwards warnings and polls for cancellation, but does not advance the progress of `outer`.
class OperandProgress final : public Progress {
 public:
  explicit OperandProgress(Progress& outer) : outer_(outer) {}

  void report_warning(std::string_view text) override { outer_.report_warning(text); }
  void report_progress(double /*fraction*/) override { outer_.report_progress(0); }

 private:
  Progress& outer_;
};

}  // namespace

ComputeResources::ComputeResources(const runtime::CommonOptions& options,
                                   std::filesystem::path directory)
    : memory(options.memory.subtract_bytes(options.memory.get_free_bytes() / 2)),
      scratch_directory(directory.empty() ? std::filesystem::temp_directory_path()
                                          : std::move(directory)),
      executor({options.device, cpu::make_device(memory)}, memory) {}

ComputedSource::ComputedSource(AlignedInputs inputs, std::span<const expr::Script> scripts,
                               std::shared_ptr<ComputeResources> resources)
    : resources_(std::move(resources)),
      inputs_(std::move(inputs)),
      calculation_(inputs_.config, inputs_.bindings,
                   {resources_->executor, resources_->memory, resources_->relay,
                    resources_->scratch_directory, get_domains()}) {
  expr::ScriptValue result;
  for (const expr::Script& script : scripts) {
    result = calculation_.get_compiler().compile_script(script);
  }
  if (!inputs_.has_grid) throw UsageError("the operand of warp() must depend on a raster");
  is_stack_ = !result.is_layer();
  expr::Graph& graph = calculation_.get_graph();
  const std::vector<expr::Value> values = expr::get_values(result.layers);
  grid = inputs_.config.grid.to_coarser_grid(
      expr::get_looks(graph, expr::combine_operands(graph, values, values[0].real)));
  describe_bands(result.layers);
}

void ComputedSource::describe_bands(std::span<const expr::Layer> layers) {
  expr::Graph& graph = calculation_.get_graph();
  const bool is_boolean = std::ranges::all_of(layers, [&](const expr::Layer& layer) {
    return graph.get_type(layer.value.real) == CellType::u8;
  });
  storage_ = expr::plan_storage(graph, expr::get_values(layers), {.no_nodata = is_boolean});
  bands_are_times = layers[0].origin == nullptr || !layers[0].origin->is_colour_band;
  for (const auto& [value, origin, is_unmodified] : layers) {
    Band band{storage_.format, is_boolean ? Band::Role::boolean : Band::Role::data,
              storage_.nodata};
    if (!storage_.masks.empty()) {
      band.mask = static_cast<int>(layers.size() + bands.size() % storage_.masks.size());
    }
    if (const Band* stored = value.metadata.band) {
      band.unit = stored->unit;
      band.classes = stored->classes;
    }
    if (value.metadata.decibels) band.unit = "dB";
    if (origin != nullptr) {
      band.date = origin->date;
      band.labels = origin->band.labels;
      band.colour = origin->band.colour;
      if (is_unmodified || layers.size() > 1) band.name = origin->band.name;
    }
    bands.push_back(std::move(band));
  }
  bands.resize(layers.size() + storage_.masks.size(), {.role = Band::Role::mask});
}

raster::PassRequest ComputedSource::make_request(std::span<const int> indices) const {
  raster::PassRequest request;
  for (const int index : indices) {
    if (std::cmp_less(index, storage_.bands.size())) {
      request.outputs.push_back(storage_.bands[index]);
      request.checked_values.push_back(storage_.values[index]);
    } else {
      request.outputs.push_back({storage_.masks[index - storage_.bands.size()]});
    }
  }
  return request;
}

void ComputedSource::resolve_dependencies(Progress& progress) {
  if (is_resolved_) return;
  const auto relay_guard = resources_->relay.forward_to(progress);
  const std::vector indices(std::from_range, std::views::iota(0, static_cast<int>(bands.size())));
  calculation_.resolve_dependencies(make_request(indices));
  is_resolved_ = true;
}

std::shared_ptr<const ComputedSource::CompiledPass> ComputedSource::get_pass(
    const std::vector<int>& indices) {
  const std::scoped_lock lock(resources_->mutex);
  if (const auto found = passes_.find(indices); found != passes_.end()) return found->second;
  const auto compiled =
      std::make_shared<CompiledPass>(calculation_.plan_pass(make_request(indices)));
  Device& device = resources_->executor.get_devices().get_default_device();
  compiled->kernel = device.get_raster_kernels().compile_plan(compiled->pass.plan);
  return passes_[indices] = compiled;
}

void ComputedSource::read_window(const Window& window, std::span<const BandCells> requested) {
  const auto compiled =
      get_pass({std::from_range, requested | std::views::transform(&BandCells::band)});
  raster::Pass pass = compiled->pass;
  // Shards of full rows are computed in place, and one at a time on the calling thread.
  const Index row_count =
      std::max<Index>(1, pass.tiling.shard.count_cells() / window.shape.columns);
  const Index shard_count = std::max<Index>(1, window.shape.rows / row_count);
  pass.tiling = {window, {ceil_div(window.shape.rows, shard_count), window.shape.columns}};
  raster::ArraySink sink(window.shape);
  for (const auto& [band, cells] : requested) sink.add_band(bands[band].format, cells);
  OperandProgress progress(raster::get_shard_progress());
  const raster::PassStatistics statistics = run_pass(
      pass, *compiled->kernel, std::array{raster::Target{&sink, requested.size()}}, progress);
  if (statistics.exception_counts.get(CellException::saturation) == 0) return;
  // The windows overlap, so the cells cannot be counted.
  const std::scoped_lock lock(resources_->mutex);
  if (std::exchange(resources_->has_reported_saturation, true)) return;
  progress.report_warning(
      "cells in the operand of warp() saturated at the limits of the cell type");
}

}  // namespace tessar::calc
