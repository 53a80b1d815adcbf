#include "raster/view/tile_renderer.hpp"

#include <bit>
#include <cmath>

#include "core/payload.hpp"
#include "cpu/raster/plan_runner.hpp"
#include "raster/commands/domains.hpp"
#include "raster/commands/grid_functions.hpp"
#include "raster/commands/preview.hpp"
#include "raster/commands/progress_relay.hpp"
#include "raster/commands/script_inputs.hpp"
#include "raster/commands/zonal_table.hpp"
#include "raster/engine/arrays.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::view {
namespace {

using runtime::Json;

/// Returns the name of the first function whose result depends on the cell size, or "".
std::string find_scale_dependent_function(const expr::Script& script) {
  std::vector<const expr::AstNode*> pending;
  pending.reserve(script.statements.size());
  for (const expr::AstNode& statement : script.statements) pending.push_back(&statement);
  for (std::size_t i = 0; i < pending.size(); ++i) {
    for (const expr::AstNode& part : pending[i]->children) pending.push_back(&part);
    const std::string& name = pending[i]->text;
    const expr::Function* function =
        pending[i]->kind == expr::AstNode::Kind::call
            ? expr::find_function(name, expr::Dialect::native, calc::get_domains().functions)
            : nullptr;
    constexpr std::array kinds{"Position", "Whole raster", "Window",    "Terrain",
                               "Speckle",  "Zones",        "Distances", "Water"};
    if (function != nullptr && std::ranges::contains(kinds, function->category) && name != "x" &&
        name != "y") {
      return name;
    }
  }
  return "";
}

/// Returns the 1 x 1 window at `point`, which is outside every grid if `point` is NaN or invalid.
Window to_cell_window(Point point) {
  const auto index = [](double at) { return at >= 0 && at < 0x1p40 ? static_cast<Index>(at) : -1; };
  return {index(point.y), index(point.x), {1, 1}};
}

/// Replaces each raster of `inputs` with its overview, downsampled by `factor`.
std::vector<calc::ResolvedInput> to_overviews(std::vector<calc::ResolvedInput> inputs,
                                              Index factor) {
  std::map<Source*, std::shared_ptr<Source>> overviews;
  for (calc::ResolvedInput& input : inputs) {
    for (calc::InputFile& file : input.files) {
      if (!file.source) continue;
      std::shared_ptr<Source>& coarse = overviews[file.source.get()];
      if (!coarse) coarse = geo::make_overview(file.source, factor);
      file.source = coarse;
    }
  }
  return inputs;
}

}  // namespace

/// The expression, compiled for the inputs at one downsampling factor.
class TileRenderer::OverviewLevel {
 public:
  static constexpr Index all_layers = -1;

  OverviewLevel(const expr::Script& script, const std::vector<calc::ResolvedInput>& inputs,
                const calc::CalcOptions& options, Index factor)
      : options_(set_like_input(options, script, inputs, factor)),
        job_(options_.common, {relay_}, {}, {}),
        scripts_{script},
        aligned_(
            calc::bind_script_inputs(to_overviews(inputs, factor), scripts_, options_, {}, relay_)),
        calculation_(aligned_.config, aligned_.bindings,
                     {job_.open_executor(0), options_.common.memory, relay_,
                      job_.get_scratch_directory(), calc::get_domains()}) {
    if (!aligned_.has_grid) throw UsageError("there is no raster among the inputs");
    expr::Compiler& compiler = calculation_.get_compiler();
    layers_ = compiler.compile_script(scripts_[0]).collect_layers();
    for (expr::Layer& layer : layers_) {
      layer.value = compiler.apply_output_mask(calc::convert_to_real(layer.value, "db", compiler));
    }
    const std::vector<expr::Value> values = expr::get_values(layers_);
    expr::Graph& graph = calculation_.get_graph();
    looks_ = expr::get_looks(graph, expr::combine_operands(graph, values, values[0].real));
    area_ = calculation_.get_area(looks_);
    for (const auto& value : values) is_integer_.push_back(!expr::has_float(graph, {&value, 1}));
  }

  [[nodiscard]] const std::vector<expr::Layer>& get_layers() const { return layers_; }
  /// Returns whether the result's `layer` has an integer cell type.
  [[nodiscard]] bool is_integer(Index layer) const { return is_integer_[layer]; }
  /// Returns the window of this level's grid that can be computed.
  [[nodiscard]] const Window& get_area() const { return area_; }
  /// Returns whether a whole-raster pass failed or was cancelled, so the level must be rebuilt.
  [[nodiscard]] bool has_failed() const { return has_failed_; }

  [[nodiscard]] MapProjection get_projection() const {
    const auto& files = aligned_.bindings[0].files;
    const bool lacks_crs = !aligned_.config.grid.crs && !files.empty();
    const std::vector<Metadata> metadata =
        lacks_crs ? files[0].source->read_metadata() : std::vector<Metadata>{};
    return {aligned_.config.grid, aligned_.config.area,
            metadata.empty() ? Metadata{} : metadata[0]};
  }

  /// Returns the transform from (column, row) of the `finest` grid to those of this level.
  [[nodiscard]] Transform get_transform_from(const Grid& finest) const {
    const Grid grid = aligned_.config.grid.to_coarser_grid(looks_);
    if (!finest.transform || !grid.transform) {
      const auto scale = [](Index fine, Index coarse) {
        return 1 / std::floor(static_cast<double>(fine) / static_cast<double>(coarse));
      };
      return {{0, scale(finest.shape.columns, grid.shape.columns), 0, 0, 0,
               scale(finest.shape.rows, grid.shape.rows)}};
    }
    const auto to_cell = [&](Point cell) {
      return grid.transform->to_cell_coordinates((*finest.transform)(cell));
    };
    constexpr double baseline = 1 << 20;
    const std::array at{to_cell({0, 0}), to_cell({baseline, 0}), to_cell({0, baseline})};
    return {{at[0].x, (at[1].x - at[0].x) / baseline, (at[2].x - at[0].x) / baseline, at[0].y,
             (at[1].y - at[0].y) / baseline, (at[2].y - at[0].y) / baseline}};
  }

  /// Evaluates the expression in `window`, and returns the cells of `layer` with NaN for NoData.
  /// With `all_layers`, it returns those of each layer in turn.
  std::vector<double> compute_window(Index layer, const Window& window, Progress& progress) {
    const auto prepared_pass = prepare_pass(layer, progress);
    raster::Pass pass = prepared_pass->pass;
    pass.tiling.area = window;
    const std::size_t count = pass.plan.get_outputs().size();
    std::vector<double> cells(window.shape.count_cells() * count);
    raster::ArraySink sink(window.shape);
    for (std::size_t i = 0; i < count; ++i) {
      sink.add_band({CellType::f64}, &cells[i * window.shape.count_cells()]);
    }
    run_pass(pass, *prepared_pass->kernel, std::array{raster::Target{&sink, count}}, progress);
    return cells;
  }

  /// Returns zonal statistics of `layer` within the polygons in the vector file `zones`.
  io::Table compute_statistics(Index layer, const std::string& zones, Progress& progress) {
    calc::ZonalOptions request{zones, "", {"count", "min", "mean", "median", "max", "std"}};
    const Grid& grid = aligned_.config.grid;
    const bool has_areas =
        grid.crs && (grid.transform || grid.geolocation) && looks_ == Shape{1, 1};
    if (has_areas) request.statistics.emplace_back("area");
    const expr::ScriptValue values = expr::ScriptValue::make_layer(layers_[layer].value);
    return run_exclusively(progress, [&] {
      return compute_zonal_table(values, std::nullopt, request, false, calculation_, relay_).table;
    });
  }

 private:
  /// A planned pass and its CPU kernel, which are reused for every tile.
  struct PreparedPass {
    raster::Pass pass;
    std::unique_ptr<CellKernel> kernel;
  };

  /// Returns `options` with `like` defaulting to the first used raster if `factor` exceeds 1, so
  /// that the other inputs' overviews, which may be slightly misaligned, are warped onto its grid.
  static calc::CalcOptions set_like_input(calc::CalcOptions options, const expr::Script& script,
                                          const std::vector<calc::ResolvedInput>& inputs,
                                          Index factor) {
    // An input that only warp() reads does not have the output's grid.
    std::vector outer{script};
    calc::extract_warp_calls(outer, {});
    const std::set<std::string> used_names = outer[0].find_free_names();
    for (const calc::ResolvedInput& input : inputs) {
      if (factor > 1 && options.like.empty() && input.files[0].source &&
          used_names.contains(input.options->name)) {
        options.like = input.options->name;
      }
    }
    return options;
  }

  /// Calls `function` with exclusive access to the calculation. Waiting for it can be cancelled.
  template <class Function>
  std::invoke_result_t<Function> run_exclusively(Progress& progress, const Function& function) {
    std::unique_lock lock(mutex_, std::defer_lock);
    while (!lock.try_lock_for(std::chrono::milliseconds(50))) progress.report_progress(0);
    const auto forwarding = relay_.forward_to(progress);
    return function();
  }

  /// Returns the cached pass for `layer`. The first call also runs the passes that it depends on.
  std::shared_ptr<PreparedPass> prepare_pass(Index layer, Progress& progress) {
    return run_exclusively(progress, [&] {
      if (const auto found = passes_.find(layer); found != passes_.end()) return found->second;
      if (has_failed_) throw Error("an earlier request for this expression failed; try again");
      raster::PassRequest request;
      for (const expr::Layer& entry :
           layer == all_layers ? std::span(layers_) : std::span(layers_).subspan(layer, 1)) {
        request.outputs.push_back(
            {expr::to_nan_masked(calculation_.get_graph(), entry.value, CellType::f64)});
        request.checked_values.push_back(entry.value);
      }
      try {
        calculation_.resolve_dependencies(request);
      } catch (...) {
        has_failed_ = true;
        throw;
      }
      auto prepared = std::make_shared<PreparedPass>(PreparedPass{calculation_.plan_pass(request)});
      prepared->kernel = cpu::make_cell_kernel(prepared->pass.plan);
      constexpr std::size_t max_cached_passes = 32;
      if (passes_.size() == max_cached_passes) passes_.clear();
      return passes_[layer] = prepared;
    });
  }

  calc::CalcOptions options_;
  calc::ProgressRelay relay_;
  runtime::Job job_;
  std::vector<expr::Script>
      scripts_;  ///< The expression, as `bind_script_inputs` has rewritten it.
  calc::AlignedInputs aligned_;
  raster::Calculation calculation_;
  std::vector<expr::Layer> layers_;
  std::vector<bool> is_integer_;
  Shape looks_;
  Window area_;
  std::timed_mutex mutex_;
  std::map<Index, std::shared_ptr<PreparedPass>> passes_;
  std::atomic<bool> has_failed_ = false;
};

TileRenderer::TileRenderer(const std::string& expression,
                           const std::vector<calc::ResolvedInput>& inputs,
                           const calc::CalcOptions& options)
    : script_(expr::parse_script(expression)),
      inputs_(inputs),
      options_(options),
      projection_(get_level(1, 0)->get_projection()) {}

std::shared_ptr<TileRenderer::OverviewLevel> TileRenderer::get_level(Index factor, Index layer) {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<OverviewLevel>& level = levels_[factor];
  if (!level || level->has_failed()) {
    level = std::make_shared<OverviewLevel>(script_, inputs_, options_, factor);
  }
  if (layer < 0 || layer >= std::ssize(level->get_layers())) {
    throw UsageError("the result has no layer {}", layer);
  }
  return level;
}

Json TileRenderer::describe_layer(Index layer, Progress& progress) {
  const auto finest = get_level(1, layer);
  const expr::ValueMetadata& metadata = finest->get_layers()[layer].value.metadata;
  const Shape shape = finest->get_area().shape;
  const auto blocks = static_cast<std::uint64_t>(
      std::sqrt(static_cast<double>(shape.count_cells())) / (metadata.decibels ? 1024 : 384));
  const auto coarse =
      get_level(std::max<Index>(1, static_cast<Index>(std::bit_floor(blocks))), layer);
  const std::vector<double> cells = coarse->compute_window(layer, coarse->get_area(), progress);
  const std::vector<float> values(cells.begin(), cells.end());
  const auto interval = [&](double tail) {
    const io::Interval found = calc::compute_stretch(values, tail);
    return Json{found.low, found.high};
  };
  Json json{{"frame", projection_.to_json()},
            {"approximate", find_scale_dependent_function(script_)},
            {"unit", metadata.decibels          ? "dB"
                     : metadata.band != nullptr ? metadata.band->unit
                                                : ""},
            {"whole", finest->is_integer(layer)},
            {"stretches", {{"middle", interval(0.02)}, {"all", interval(0)}}}};
  std::vector<Band> bands;
  for (const expr::Layer& entry : finest->get_layers()) {
    const expr::InputLayer* origin = entry.origin;
    bands.push_back(origin != nullptr ? origin->band : Band{});
    json["layers"].push_back(
        {{"date", origin != nullptr && origin->date ? origin->date->format_iso() : ""},
         {"name", origin != nullptr ? origin->band.name : ""}});
  }
  if (const auto composite = calc::find_composite(bands)) {
    json["composite"] = {{"layers", composite->bands}, {"true_colour", composite->is_true_colour}};
  }
  if (metadata.band != nullptr && metadata.band->classes && finest->is_integer(layer)) {
    json["classes"] = {{"colours", metadata.band->classes->colours},
                       {"names", metadata.band->classes->names}};
    std::set<float> seen;
    std::ranges::copy_if(values, std::inserter(seen, seen.end()),
                         [](float value) { return !std::isnan(value); });
    json["classes"]["seen"] = seen;
  }
  return json;
}

std::string TileRenderer::render_tile(Index layer, int zoom, Index x, Index y, Progress& progress) {
  const auto overview = get_level(projection_.get_overview_factor(zoom), layer);
  const Transform to_level = overview->get_transform_from(projection_.get_grid());
  std::vector<Window> cells;
  cells.reserve(tile_size * tile_size);
  std::optional<Window> hull;
  for (const Point point : projection_.compute_tile_cells(zoom, x, y)) {
    const Window& cell =
        cells.emplace_back(to_cell_window(to_level(point)).intersect_with(overview->get_area()));
    if (!cell.empty()) hull = hull.value_or(cell).extend_to_cover(cell);
  }
  std::vector<float> pixels(cells.size(), std::nanf(""));
  // Works in bands of rows, because one tile may contain opposite edges of a global raster.
  const Window bounds = hull.value_or(Window{0, 0, {0, 1}});
  const Index rows = std::max<Index>(1, (1 << 22) / bounds.shape.columns);
  for (Index row = bounds.row; row < bounds.get_end_row(); row += rows) {
    const Window window = bounds.intersect_with({row, bounds.column, {rows, bounds.shape.columns}});
    const std::vector<double> values = overview->compute_window(layer, window, progress);
    for (std::size_t i = 0; i < cells.size(); ++i) {
      const Window at = cells[i].intersect_with(window).make_relative_to(window);
      if (!at.empty()) {
        pixels[i] = static_cast<float>(values[at.row * window.shape.columns + at.column]);
      }
    }
  }
  return to_payload_part(pixels);
}

Json TileRenderer::query_cell(Point point, Progress& progress) {
  const auto finest = get_level(1, 0);
  projection_.to_cells({&point, 1});
  const Window cell = to_cell_window(finest->get_transform_from(projection_.get_grid())(point))
                          .intersect_with(finest->get_area());
  if (cell.empty()) return {{"values", Json::array()}};
  return {{"row", cell.row},
          {"column", cell.column},
          {"values", finest->compute_window(OverviewLevel::all_layers, cell, progress)}};
}

io::Table TileRenderer::compute_statistics(Index layer, const std::string& zones,
                                           Progress& progress) {
  return get_level(1, layer)->compute_statistics(layer, zones, progress);
}

}  // namespace tessar::view
