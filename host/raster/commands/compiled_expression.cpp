#include "raster/commands/compiled_expression.hpp"

#include <ranges>
#include <set>
#include <stdexcept>

#include "core/error.hpp"
#include "cpu/cpu_backend.hpp"
#include "cpu/raster/plan_runner.hpp"
#include "raster/commands/domains.hpp"
#include "raster/commands/output_layout.hpp"
#include "raster/commands/result_labels.hpp"
#include "raster/commands/script_inputs.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::calc {
namespace {

using expr::AstNode;

/// Returns whether the script's result is Boolean, judged by its syntax: a comparison, a logical
/// operation or a Boolean input. A bitwise operation with an integer literal does not count.
bool is_condition(const expr::Script& script, const expr::Environment& environment) {
  const AstNode* last = &script.statements.back();
  for (const AstNode& earlier : std::views::reverse(script.statements)) {
    if (last->kind == AstNode::Kind::name && &earlier != last && earlier.label == last->text) {
      last = &earlier;
    }
  }
  const auto is_among = [](std::string_view text, std::initializer_list<std::string_view> choices) {
    return std::ranges::contains(choices, text);
  };
  const auto input = environment.inputs.find(last->text);
  switch (last->kind) {
    case AstNode::Kind::comparisons:
      return true;
    case AstNode::Kind::unary:
      return is_among(last->text, {"not", "~"});
    case AstNode::Kind::call:
      return is_among(last->text, {"defined", "undefined", "isin", "xor"});
    case AstNode::Kind::chain:
      return is_among(last->children.back().label, {"and", "or", "&", "|", "xor"}) &&
             !std::ranges::contains(last->children, AstNode::Kind::integer, &AstNode::kind);
    default:
      return last->kind == AstNode::Kind::name && input != environment.inputs.end() &&
             !input->second.layers.empty() &&
             input->second.layers[0].band.role == Band::Role::boolean;
  }
}

/// Returns whether `script` uses only operators and functions that treat each layer of a stack
/// separately and alike.
bool is_layer_wise(const expr::Script& script, const expr::Environment& environment) {
  static const std::set<std::string> categories{"Unary",   "Binary",   "Casts",       "Choice",
                                                "Complex", "Position", "Shapes",      "Window",
                                                "Terrain", "Speckle",  "Whole raster"};
  std::vector<const AstNode*> pending;
  pending.reserve(script.statements.size());
  for (const AstNode& statement : script.statements) pending.push_back(&statement);
  while (!pending.empty()) {
    const AstNode& node = *pending.back();
    pending.pop_back();
    if (node.kind == AstNode::Kind::index || node.kind == AstNode::Kind::slice ||
        node.kind == AstNode::Kind::list) {
      return false;
    }
    if (node.kind == AstNode::Kind::call) {
      const expr::Function* function = expr::find_function(node.text, environment.dialect);
      // isin() compares a layer with all layers of its other arguments.
      if (function == nullptr || !categories.contains(function->category) || node.text == "isin") {
        return false;
      }
    }
    for (const AstNode& child : node.children) pending.push_back(&child);
  }
  return true;
}

/// Appends the number, the band and the date of a result layer to `result`. `origin` is the input
/// layer that it comes from, or null.
void describe_layer(const expr::InputLayer* origin, CompiledExpression::ResultInfo& result) {
  result.layer_numbers.push_back(origin != nullptr ? origin->number : 0);
  result.bands.push_back(origin != nullptr ? &origin->band : nullptr);
  result.dates.push_back(origin != nullptr && !origin->is_colour_band ? origin->date
                                                                      : std::nullopt);
}

/// Opens the inputs that `scripts` use, and aligns them to one grid. `reads_kernel_file` is
/// set later, if the compiler reads one.
AlignedInputs open_aligned_inputs(std::vector<expr::Script>& scripts, const CalcOptions& options,
                                  Progress& progress, bool& reads_kernel_file) {
  AlignedInputs inputs =
      bind_script_inputs(resolve_inputs(options, progress), scripts, options,
                         geo::ReadContext(std::filesystem::temp_directory_path()), progress);
  inputs.announce_area();
  inputs.config.read_kernel = [&reads_kernel_file,
                               read_kernel = inputs.config.read_kernel](const std::string& path) {
    reads_kernel_file = true;
    return read_kernel(path);
  };
  return inputs;
}

}  // namespace

CellFormat parse_numpy_type(const std::string& name) {
  const auto format = name == "bool" ? CellFormat{CellType::u8} : expr::parse_cell_format(name);
  if (!format) {
    throw UsageError(
        "an array of {} is not a raster; expected an integer, floating-point or complex type",
        name);
  }
  return *format;
}

std::string format_numpy_type(CellFormat format) {
  const char* kind = format.complex                   ? "complex"
                     : is_floating_point(format.type) ? "float"
                     : get_type_min(format.type) < 0  ? "int"
                                                      : "uint";
  return fmt::format("{}{}", kind, 8 * format.get_cell_bytes());
}

ArrayInputs::ArrayInputs(const Grid& grid, std::vector<ArrayInput> inputs)
    : inputs_(std::move(inputs)) {
  for (const ArrayInput& input : inputs_) {
    const auto& source = sources_.emplace_back(std::make_shared<raster::ArraySource>(grid.shape));
    source->grid = grid;
    source->bands_are_times = true;
    const auto layers = static_cast<int>(std::max<Index>(1, input.layers));
    for (int layer = 0; layer < layers; ++layer) {
      source->add_band({.format = input.format,
                        .role = input.boolean ? Band::Role::boolean : Band::Role::data,
                        .mask = input.masked ? std::optional(layers + layer) : std::nullopt},
                       nullptr);
    }
    for (int layer = 0; input.masked && layer < layers; ++layer) {
      source->add_band({.role = Band::Role::mask}, nullptr);
    }
  }
}

void ArrayInputs::bind_inputs(CalcOptions& options) const {
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    auto existing = std::ranges::find(options.inputs, inputs_[i].name, &InputOptions::name);
    InputOptions& input = existing != options.inputs.end()
                              ? *existing
                              : options.inputs.emplace_back(InputOptions{inputs_[i].name});
    input.source = sources_[i];
    input.is_stack = inputs_[i].layers > 0;
    input.overrides.apply_to(*input.source);
  }
}

void ArrayInputs::set_arrays(std::span<const LayerStrides> arrays, const Window& extent,
                             std::optional<DeviceLocation> device) const {
  auto next = arrays.begin();
  for (std::size_t i = 0; i < inputs_.size(); ++i) {
    const auto layers = static_cast<int>(std::max<Index>(1, inputs_[i].layers));
    for (int band = 0; band < std::ssize(sources_[i]->bands);
         next += ++band % layers == 0 ? 1 : 0) {
      raster::StridedArray cells = next->first_layer;
      cells.origin += band % layers * next->layer_stride;
      cells.device = device;
      sources_[i]->set_band_array(band, cells, extent);
    }
  }
}

CompiledExpression::CompiledExpression(CalcOptions options, NodataMode nodata_mode,
                                       Progress& progress, runtime::GpuDriver driver)
    : options_(std::move(options)),
      scripts_{expr::parse_script(options_.expressions.at(0))},
      aligned_inputs_(open_aligned_inputs(scripts_, options_, progress, result_.reads_kernel_file)),
      executor_(
          {options_.common.device, cpu::make_device(options_.common.memory), std::move(driver)},
          options_.common.memory),
      calculation_(aligned_inputs_.config, aligned_inputs_.bindings,
                   {executor_, options_.common.memory, relay_,
                    std::filesystem::temp_directory_path(), get_domains()}) {
  choose_outputs(scripts_[0], nodata_mode);
  if (!aligned_inputs_.has_grid && !result_.uniform) {
    throw UsageError("there is no grid; give an array or a raster");
  }
  const expr::Compiler& compiler = calculation_.get_compiler();
  const bool is_single_pass =
      compiler.get_statistics().empty() && compiler.get_requirements().empty() &&
      calculation_.get_global_layer_count() == 0 && !aligned_inputs_.config.prepare_sources;
  if (!is_single_pass || result_.uniform) return;
  const raster::Pass& pass = pass_.emplace(calculation_.plan_pass(request_));
  Shape radius;
  for (const auto& [format, geometry] : pass.plan.planes) {
    if (geometry.raster_shape != compiler.get_environment().grid.shape) return;
    radius = {std::max(radius.rows, geometry.halo.rows),
              std::max(radius.columns, geometry.halo.columns)};
  }
  result_.radius = radius;
}

void CompiledExpression::choose_outputs(const expr::Script& script, NodataMode nodata_mode) {
  expr::Compiler& compiler = calculation_.get_compiler();
  expr::Graph& graph = calculation_.get_graph();
  if (!options_.constants_script.empty()) {
    compiler.compile_script(expr::parse_script(options_.constants_script));
  }
  const expr::ScriptValue object = compiler.compile_script(script);
  std::vector<expr::Value> values;
  const std::string& name = script.statements.back().label;
  for (const expr::Layer& layer : object.layers) {
    values.push_back(compiler.apply_output_mask(layer.value));
    describe_layer(layer.origin, result_);
    result_.units.push_back(get_layer_unit(layer, name, options_));
  }
  result_.band_names = make_band_names(object.layers, "");
  // The operands of warp() have been removed from the script, and may combine layers.
  result_.is_layer_wise =
      !aligned_inputs_.config.prepare_sources && is_layer_wise(script, compiler.get_environment());
  result_.uniform =
      std::ranges::all_of(object.collect_layers(),
                          [&](const auto& layer) { return is_uniform(graph, layer.value); }) &&
      (!compiler.get_statistics().empty() || !aligned_inputs_.has_grid);
  if (result_.uniform) values = expr::get_values(object.collect_layers());

  expr::StorageRequest request = options_.storage;
  request.no_nodata = !request.nodata;
  // NumPy has no complex integer types.
  if (const CellFormat format = expr::plan_storage(graph, values, request).format;
      format.complex && !is_floating_point(format.type)) {
    request.format = {get_type_size(format.type) > 2 ? CellType::f64 : CellType::f32, true};
  }
  const bool condition = is_condition(script, compiler.get_environment());
  // Widens an integer scalar to int64, so that the caller's later arithmetic does not overflow.
  if (result_.uniform && !condition && !request.format && !expr::has_float(graph, values) &&
      expr::get_value_range(graph, values).is_representable(CellType::i64)) {
    request.format = {CellType::i64};
  }
  expr::Storage storage = expr::plan_storage(graph, values, request);
  if (nodata_mode == NodataMode::nan && !storage.masks.empty()) {
    request.format = {expr::select_float_type(graph, values)};
    storage = expr::plan_storage(graph, values, request);
  }
  request_ = {storage.bands, storage.values};
  result_.format = storage.format;
  result_.masked = nodata_mode == NodataMode::mask || result_.uniform || !storage.masks.empty();
  for (const expr::Value& value : result_.masked ? storage.values : std::vector<expr::Value>{}) {
    request_.outputs.push_back(
        {graph.add_cast(graph.add_not(expr::compute_validity(graph, value)), CellType::u8)});
  }
  result_.boolean = storage.format == CellFormat{CellType::u8} && !options_.storage.format &&
                    !request.nodata && expr::get_value_range(graph, values).high <= 1 && condition;
  result_.stack = object.kind == expr::ScriptValue::Kind::stack || values.size() > 1;
  const Shape looks = expr::get_looks(graph, expr::combine_operands(graph, values, values[0].real));
  const Grid& grid = compiler.get_environment().grid;
  result_.grid = result_.uniform
                     ? Grid{{1, 1}}
                     : grid.to_coarser_grid(looks).crop_to(calculation_.get_area(looks));
}

std::vector<std::pair<CellFormat, std::byte*>> CompiledExpression::locate_outputs(
    std::byte* cells, std::byte* mask) const {
  const Index cell_count = result_.grid.shape.count_cells();
  const auto layers = std::ssize(result_.dates);
  std::vector<std::pair<CellFormat, std::byte*>> outputs;
  outputs.reserve(request_.outputs.size());
  for (Index layer = 0; layer < layers; ++layer) {
    outputs.emplace_back(result_.format,
                         cells + layer * cell_count * result_.format.get_cell_bytes());
  }
  for (Index layer = 0; result_.masked && layer < layers; ++layer) {
    outputs.emplace_back(CellFormat{CellType::u8}, mask + layer * cell_count);
  }
  return outputs;
}

void CompiledExpression::evaluate_into(std::byte* cells, std::byte* mask, Progress& progress) {
  const auto relay_guard = relay_.forward_to(progress);
  const Shape shape = result_.grid.shape;
  raster::ArraySink sink(shape);
  for (const auto& [format, first_cell] : locate_outputs(cells, mask)) {
    sink.add_band(format, first_cell);
  }
  const std::array targets{raster::Target{&sink, request_.outputs.size()}};

  ExceptionCounts counts{};
  if (result_.uniform) {
    calculation_.resolve_dependencies(request_);
    pass_ = calculation_.plan_pass(request_);
    pass_->tiling.area = {0, 0, shape};
  }
  if (pass_ && (result_.uniform || !calculation_.choose_device(*pass_).use_gpu)) {
    if (!kernel_) kernel_ = cpu::make_cell_kernel(pass_->plan);
    counts = run_pass(*pass_, *kernel_, targets, progress).exception_counts;
  } else {
    calculation_.run_request(request_, [&](const raster::Pass& /*pass*/) {
      return std::vector(targets.begin(), targets.end());
    });
  }
  std::ranges::transform(counts, calculation_.get_exception_counts(), counts.begin(),
                         std::ranges::max);
  warn_about_cell_exceptions(counts, options_, progress);
}

bool CompiledExpression::compile_for_gpu_arrays() {
  if (resident_kernel_) return true;
  ResidentKernels* kernels = executor_.get_devices().get_active_device().get_resident_kernels();
  if (kernels == nullptr) throw std::logic_error("arrays on a GPU require the device option cuda");
  std::optional<ResidentJob> job = calculation_.plan_resident_job(request_);
  if (!job) return false;
  if (result_.uniform) job->result.area = {0, 0, result_.grid.shape};
  resident_kernel_ = kernels->compile_job(*job);
  return true;
}

void CompiledExpression::evaluate_on_gpu(std::byte* cells, std::byte* mask, std::uintptr_t stream,
                                         Progress& progress) {
  std::vector<ConstPlaneView> arrays;
  arrays.reserve(calculation_.get_source_bands().size());
  for (const auto& [source, band] : calculation_.get_source_bands()) {
    arrays.push_back(source->get_view(band));
  }
  std::vector<PlaneView> outputs;
  outputs.reserve(request_.outputs.size());
  for (const auto& [format, first_cell] : locate_outputs(cells, mask)) {
    outputs.push_back({.cells = first_cell,
                       .row_stride = result_.grid.shape.columns * format.get_cell_bytes(),
                       .column_stride = format.get_cell_bytes()});
  }
  const ExceptionCounts counts = resident_kernel_->evaluate_job(arrays, outputs, stream);
  raster::reject_overflow(counts);
  warn_about_cell_exceptions(counts, options_, progress);
}

}  // namespace tessar::calc
