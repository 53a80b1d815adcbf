#include "raster/engine/calculation.hpp"

#include <algorithm>
#include <map>
#include <utility>

#include "core/parallel.hpp"
#include "cpu/raster/plan_runner.hpp"
#include "raster/engine/global_statistics.hpp"

namespace tessar::raster {
namespace {

/// Appends the bands of `source` to `planes` unless they are there already, so that it is read
/// once. Returns the index of its first band.
int register_source_planes(Source& source, std::vector<SourceBand>& planes) {
  const auto first =
      static_cast<int>(std::ranges::find(planes, &source, &SourceBand::source) - planes.begin());
  for (int band = 0; first + band == std::ssize(planes) && band < std::ssize(source.bands);
       ++band) {
    planes.push_back({&source, band});
  }
  return first;
}

/// Sets the NoData value and the mask plane of `layer`. `first` is the plane index of the first
/// band of `file`.
void configure_nodata(expr::InputLayer& layer, const BoundFile& file, int first, bool hide_nodata) {
  if (file.band && layer.band.role == Band::Role::alpha) layer.band.role = Band::Role::data;
  if (hide_nodata) layer.band.nodata = layer.band.mask = std::nullopt;
  if (const auto mask = layer.band.mask) {
    layer.mask_plane = first + *mask;
    layer.mask_type = file.source->bands[*mask].format.type;
  }
}

/// Groups the `indices` of `statistics` by the value of `get_key(statistic)`.
template <class GetKey>
auto partition_statistics(std::span<const expr::Statistic> statistics, std::span<const int> indices,
                          const GetKey& get_key) {
  std::map<decltype(get_key(statistics[0])), std::vector<int>> groups;
  for (const int index : indices) groups[get_key(statistics[index])].push_back(index);
  return groups;
}

/// The global operation whose result is its stored operand.
struct OperandCopy {
  bool operator==(const OperandCopy&) const = default;

  [[nodiscard]] static regions::RegionOperation to_region_operation() {
    return {regions::RegionOperation::Kind::copy};
  }
  static std::shared_ptr<Source> compute_raster(const GlobalOperationContext& context) {
    return context.operands[0];
  }
};

}  // namespace

void PassRequest::add_statistic_outputs(const expr::Statistic& statistic) {
  for (const InstructionId plane : statistic.planes) outputs.push_back({plane});
  checked_values.push_back({.exceptions = statistic.exceptions});
}

Calculation::Calculation(CalculationConfig config, const std::vector<Binding>& bindings,
                         const ExecutionContext& context)
    : config_(std::move(config)),
      context_(context),
      source_list_(config_, bindings),
      environment_{{}, config_.grid, config_.area, config_.dialect, config_.hide_nodata},
      graph_(config_.only_double),
      compiler_(graph_, environment_) {
  for (const Binding& binding : bindings) bind_input(binding);
  environment_.read_kernel = config_.read_kernel;
  environment_.domain_functions = context.domains.functions;
  environment_.add_global_layer = std::bind_front(&Calculation::add_global_layer, this);
  environment_.add_stored_layer =
      std::bind_front(environment_.add_global_layer, StoredOperation{OperandCopy{}});
  environment_.memory_bytes = context.memory.get_free_bytes();
  spill_budget_ = std::make_shared<SpillBudget>(
      SpillBudget{context.memory.get_free_bytes() / 4, context.scratch_directory});
  if (config_.clip) environment_.clip = add_layer(config_.clip);
  environment_.get_cell_area = [this] {
    if (!cell_area_) {
      const auto area = config_.cell_area();
      const auto* source = std::get_if<std::shared_ptr<Source>>(&area);
      if (source != nullptr) cell_area_ = add_layer(*source);
      if (source == nullptr) cell_area_ = std::get<double>(area);
    }
    return *cell_area_;
  };
}

void Calculation::bind_input(const Binding& binding) {
  expr::Input& input = environment_.inputs[binding.name];
  input.is_stack = binding.stack;
  for (const BoundFile& file : binding.files) {
    const std::vector<Band>& bands = file.source->bands;

    const int first = register_source_planes(*file.source, planes_);
    const auto layer_count = std::ranges::count_if(
        bands, [](const Band& band) { return band.role <= Band::Role::boolean; });
    const auto stored_band_count = std::ranges::count_if(
        bands, [](const Band& band) { return band.role != Band::Role::mask; });
    if (file.band && *file.band > stored_band_count) {
      throw UsageError("{} has no band {}: it has {}", file.label, *file.band, stored_band_count);
    }
    for (int index = 0; index < stored_band_count; ++index) {
      if (file.band && file.band != index + 1) continue;
      expr::InputLayer& layer = input.layers.emplace_back(expr::InputLayer{
          layer_count > 1 ? fmt::format("{} band {}", file.label, index + 1) : file.label,
          file.dates.empty() ? std::nullopt : file.dates[index], static_cast<int>(sources_.size()),
          index + 1, layer_count > 1 && !file.source->bands_are_times && !file.bands_are_times,
          bands[index], first + index});
      configure_nodata(layer, file, first, config_.hide_nodata);
    }
    sources_.push_back(file.source);
  }
}

const expr::InputLayer* Calculation::add_layer(std::shared_ptr<Source> source) {
  internal_layers_.push_back({.band = source->bands[0], .plane = static_cast<int>(planes_.size())});
  planes_.push_back({source.get(), 0});
  sources_.push_back(std::move(source));
  return &internal_layers_.back();
}

const expr::InputLayer* Calculation::add_global_layer(const expr::GlobalOperation& operation,
                                                      const expr::GlobalOperands& operands) {
  for (const GlobalLayer& existing : global_layers_) {
    if (existing.operation == operation && existing.operands.steps == operands.steps) {
      return existing.layer;
    }
  }
  auto placeholder = make_computed_layer(config_.grid.shape, operands.result.format, nullptr);
  placeholder->bands = {operands.result};
  return global_layers_.emplace_back(operation, operands, add_layer(std::move(placeholder))).layer;
}

GlobalOperationContext Calculation::make_operation_context() const {
  return {context_.executor, context_.progress,
          context_.memory.subtract_bytes(context_.memory.get_free_bytes() / 2), spill_budget_,
          config_.grid};
}

expr::PlannedPass Calculation::extract_plan(const PassRequest& request) const {
  Program roots{.outputs = request.outputs};
  for (const expr::Value& value : request.checked_values) {
    for (std::size_t kind = 0; kind < value.exceptions.size(); ++kind) {
      roots.exception_flags.at(kind).push_back(value.exceptions.at(kind));
    }
  }
  return expr::build_plan(graph_, std::move(roots), config_.grid.shape);
}

Window Calculation::get_area(Shape looks) const {
  const Window cells = config_.area.to_coarser_window(looks, config_.grid.shape);
  if (cells.empty()) throw UsageError("the area holds no block of {} looks", looks.to_string());
  return cells;
}

Pass Calculation::plan_pass(const PassRequest& request) const {
  expr::PlannedPass planned = extract_plan(request);
  Pass pass{std::move(planned.plan)};
  pass.tiling = request.fixed_tiling.value_or(Tiling{});
  pass.tiling.area =
      request.covers_full_grid ? config_.grid.get_full_extent() : get_area(planned.looks);
  const bool is_distributed = context_.executor.is_distributed();
  TilingConstraints constraints{
      .area = pass.tiling.area,
      .writes_files = request.writes_files,
      .output_block = request.output_block,
      .requires_tiles = request.requires_tiles,
      .on_gpu = choose_device(pass).use_gpu && (!is_distributed || context_.executor.has_gpus()),
      .thread_count = get_thread_count(),
      .is_distributed = is_distributed};
  for (const int number : planned.planes) {
    if (environment_.clip != nullptr && number == environment_.clip->plane &&
        !request.covers_full_grid) {
      pass.clip = pass.inputs.size();
    }
    BlockLayout blocks = pass.inputs.emplace_back(planes_[number]).source->blocks;
    const auto [rows, columns] = planned.looks;
    blocks.shape = {ceil_div(blocks.shape.rows, rows), ceil_div(blocks.shape.columns, columns)};
    blocks.row /= rows;
    blocks.column /= columns;
    if (blocks.shape.count_cells() > 1) constraints.inputs.push_back(blocks);
  }
  for (std::size_t i = 0; i < pass.plan.planes.size(); ++i) {
    const auto& [format, geometry] = pass.plan.planes[i];
    const bool is_in_place = i < pass.inputs.size() && pass.inputs[i].source->blocks.is_in_memory &&
                             !constraints.on_gpu && geometry.halo == Shape{};
    const bool is_output = i + pass.plan.output_count >= pass.plan.planes.size();
    if (!is_in_place) {
      (is_output ? constraints.output_bytes : constraints.input_bytes) +=
          static_cast<double>(format.get_cell_bytes() * geometry.scale.count_cells());
    }
    const auto& [halo, scale, raster_shape] = geometry;
    constraints.halo = {std::max(constraints.halo.rows, ceil_div(halo.rows, scale.rows)),
                        std::max(constraints.halo.columns, ceil_div(halo.columns, scale.columns))};
  }
  pass.tiling = request.fixed_tiling ? plan_pieces(pass.tiling, constraints, context_.memory)
                                     : plan_tiling(constraints, context_.memory);
  return pass;
}

// NOLINTBEGIN(misc-no-recursion): a statistic's cells may use earlier ones
void Calculation::resolve_dependencies(const PassRequest& request) {
  if (config_.prepare_sources) config_.prepare_sources(context_.progress);
  const auto requirements = std::span(compiler_.get_requirements());
  const auto new_requirements =
      requirements.subspan(std::exchange(checked_requirement_count_, requirements.size()));
  PassRequest conditions;
  for (const expr::Requirement& requirement : new_requirements) {
    conditions.outputs.push_back({requirement.condition.real});
  }
  if (!new_requirements.empty()) resolve_dependencies(conditions);
  for (const auto& [condition, message] : new_requirements) {
    if (const Scalar flag = evaluate_scalars({&condition, 1})[0]; flag && (*flag)[0] == 0) {
      throw Error("{}", message);
    }
  }

  compute_global_layers(request);
  const auto& statistics = compiler_.get_statistics();
  if (statistics.empty()) return;
  // Group the missing statistics by their multilook factors, since a pass covers only one grid.
  const auto find_unresolved = [&] {
    return partition_statistics(statistics, extract_plan(request).parameters, [](auto& item) {
      return std::pair(item.looks.rows, item.looks.columns);
    });
  };
  const auto unresolved = find_unresolved();
  if (unresolved.empty()) return;
  const int earlier_pass_count = pass_count_;
  for (const auto& [looks, indices] : unresolved) {
    PassRequest inputs;
    for (const int index : indices) inputs.add_statistic_outputs(statistics[index]);
    resolve_dependencies(inputs);
  }
  // The passes for the inputs may have computed some of the statistics.
  for (const auto& [looks, indices] :
       pass_count_ == earlier_pass_count ? unresolved : find_unresolved()) {
    get_devices().run_with_fallback(context_.progress, [&] { compute_statistics(indices); });
  }
}

void Calculation::compute_global_layers(const PassRequest& request) {
  if (std::ranges::all_of(global_layers_, &GlobalLayer::is_computed)) return;
  const std::vector<int> planes = extract_plan(request).planes;
  for (GlobalLayer& pending : global_layers_) {
    const int plane = pending.layer->plane;
    if (pending.is_computed || !std::ranges::contains(planes, plane)) continue;
    const std::shared_ptr<Source> source = pending.operation.compute(pending.operands, *this);
    planes_[plane].source = source.get();
    source_list_.add_local_source(source);
    pending.is_computed = true;
  }
}

std::shared_ptr<ScratchRaster> Calculation::store_cells(
    InstructionId cells, const PerException<InstructionId>& exceptions) {
  if (auto existing = stored_steps_[cells].lock()) return existing;
  const PassRequest request{
      .outputs = {{cells}},
      .checked_values = {{.exceptions = exceptions}},
      .writes_files = true,
      .output_block = Shape{ScratchRaster::tile_side, ScratchRaster::tile_side},
      .covers_full_grid = true};
  resolve_dependencies(request);
  auto scratch = make_operation_context().make_scratch(graph_.get_type(cells));
  run_request(request,
              [&](const Pass& /*pass*/) { return std::vector<Target>{{scratch.get(), 1}}; });
  stored_steps_[cells] = scratch;
  return scratch;
}

void Calculation::compute_statistics(const std::vector<int>& indices) {
  const auto& statistics = compiler_.get_statistics();
  // Statistics of the same planes share one accumulator, and all accumulators share their passes.
  const auto groups =
      partition_statistics(statistics, indices, [](auto& item) { return item.planes; });
  std::list<std::pair<std::vector<int>, GlobalStatistics>> pending;
  for (const auto& [planes, members] : groups) {
    const expr::Statistic& first = statistics[members[0]];
    const GlobalStatistics::Config config{first.range,
                                          get_area(first.looks).shape.columns,
                                          statistics::get_bin_bits(groups.size()),
                                          graph_.get_type(planes[0]),
                                          first.is_integer,
                                          cpu::MomentDetail::min_max};
    GlobalStatistics& accumulator = pending.emplace_back(members, config).second;
    for (const int index : members) accumulator.request_statistic(statistics[index]);
  }

  while (!pending.empty()) {
    PassRequest request;
    std::vector<Target> targets;
    for (auto& [members, accumulator] : pending) {
      request.add_statistic_outputs(statistics[members[0]]);
      targets.push_back({&accumulator, statistics[members[0]].planes.size()});
    }
    context_.progress.begin_stage("whole-raster statistics");
    execute_pass(plan_pass(request), targets);
    pending.remove_if([&](auto& group) {
      if (group.second.finish_pass()) return false;
      for (const int index : group.first) {
        graph_.set_parameter(index, group.second.get_value(statistics[index]));
      }
      return true;
    });
  }
}

void Calculation::execute_pass(const Pass& pass, std::span<const Target> targets) {
  runtime::StageExecutor& executor = context_.executor;
  Progress& progress = context_.progress;
  Device* device = executor.find_direct_device(choose_device(pass), progress);
  const PassStatistics statistics =
      device != nullptr
          ? run_pass(pass, *device->get_raster_kernels().compile_plan(pass.plan), targets, progress)
          : run_scheduled_pass(pass, targets, executor, source_list_,
                               context_.domains.mapper_factories, progress);
  std::ranges::transform(exception_counts_, statistics.exception_counts, exception_counts_.begin(),
                         std::ranges::max);
  busy_seconds_.add_seconds(statistics.busy);
  ++pass_count_;
}

ProgramOutput Calculation::make_stored_output(const Source& source, int band) {
  const auto first = std::ranges::find(planes_, &source, &SourceBand::source) - planes_.begin();
  const int plane = static_cast<int>(first) + band;
  const CellFormat format = source.bands[band].format;
  return {graph_.add_input(plane, format),
          format.complex ? graph_.add_input(plane, format, Op::imaginary) : no_instruction};
}

void Calculation::run_request(const PassRequest& request,
                              const std::function<std::vector<Target>(const Pass&)>& open_targets,
                              std::string_view stage_name) {
  resolve_dependencies(request);
  get_devices().run_with_fallback(context_.progress, [&] {
    const Pass pass = plan_pass(request);
    const std::vector<Target> targets = open_targets(pass);
    context_.progress.begin_stage(stage_name);
    execute_pass(pass, targets);
  });
}

std::vector<Calculation::Scalar> Calculation::evaluate_scalars(expr::Values values) {
  PassRequest request{.checked_values{std::from_range, values}};
  for (const expr::Value& value : values) {
    request.outputs.push_back({expr::compute_validity(graph_, value)});
    request.outputs.push_back({value.real});
    if (value.is_complex()) request.outputs.push_back({value.imaginary});
  }
  resolve_dependencies(request);
  const Plan plan = extract_plan(request).plan;
  std::vector<std::uint64_t> bits(plan.output_count);
  std::vector<PlaneView> outputs(plan.output_count);
  std::ranges::transform(bits, outputs.begin(), [](std::uint64_t& cell) {
    return PlaneView{reinterpret_cast<std::byte*>(&cell)};
  });
  const auto counts = cpu::make_cell_kernel(plan)->make_worker({1, 1})->evaluate_window(
      {0, 0, {1, 1}}, {}, outputs, context_.progress);
  reject_overflow(counts);
  std::ranges::transform(exception_counts_, counts, exception_counts_.begin(), std::ranges::max);
  std::size_t next = 0;
  const auto read_output = [&] {
    const std::size_t index = next++;
    return decode_cell(plan.get_outputs()[index].format.type, bits[index]);
  };
  std::vector<Scalar> scalars;
  scalars.reserve(values.size());
  for (const expr::Value& value : values) {
    const bool is_valid = read_output() != 0;
    const std::array parts{read_output(), value.is_complex() ? read_output() : ScalarValue{0}};
    scalars.push_back(is_valid ? Scalar(parts) : std::nullopt);
  }
  return scalars;
}
// NOLINTEND(misc-no-recursion)

}  // namespace tessar::raster
