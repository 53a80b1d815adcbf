#include "raster/commands/calc_command.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include "core/parallel.hpp"
#include "io/gdal/table_writer.hpp"
#include "io/tables/text_table.hpp"
#include "raster/blocks/block_directory.hpp"
#include "raster/commands/domains.hpp"
#include "raster/commands/raster_outputs.hpp"
#include "raster/commands/scalar_outputs.hpp"
#include "raster/commands/script_inputs.hpp"
#include "raster/commands/zonal_table.hpp"
#include "raster/engine/scheduled_pass.hpp"

namespace tessar::calc {
namespace {

/// Decides which outputs are block directories, and ends only their paths with a slash.
void mark_block_directories(CalcOptions& options) {
  const bool requested =
      to_lower_case(options.format) == "blocks" || options.mode == CalcMode::split;
  const auto& [shape, size, halo] = options.block_layout;
  const bool has_layout = shape || size || halo;
  for (auto& [name, path] : options.outputs) {
    const bool slash = path.ends_with('/');
    while (path.size() > 1 && path.ends_with('/')) path.pop_back();
    const std::string extension = io::get_extension(path);
    const bool no_format = options.format.empty() && extension != ".zarr";
    if (requested ||
        (no_format &&
         (slash || (extension.empty() && (has_layout || blocks::find_block_directory(path)))))) {
      path += '/';
    }
  }
  check_block_layout(options);
}

/// Returns `options` with the expression and the inputs that `options.mode` implies.
CalcOptions complete_options(CalcOptions options) {
  if (options.mode == CalcMode::zonal) add_zonal_inputs(options);
  if (options.mode == CalcMode::split || options.mode == CalcMode::merge) {
    options.expressions = {options.inputs.at(0).name};
  }
  return options;
}

/// Parses each expression, and then the script file if there is one.
std::vector<expr::Script> parse_scripts(const CalcOptions& options) {
  std::vector<std::string> texts = options.expressions;
  if (!options.script_file.empty()) {
    texts.push_back(add_error_context(options.script_file, [&] {
      return io::read_text(io::LocalFile(options.script_file).get_path(),
                           MemoryLimit(64.0 * expr::max_script_bytes));
    }));
  }
  const auto parse = [&](const auto& text) { return expr::parse_script(text, options.dialect); };
  return texts | std::views::transform(parse) | std::ranges::to<std::vector>();
}

/// Treats NAME=FILE as one path if no result has that name and a directory matches, as for
/// year=2024/x.tif.
void restore_paths_with_equals_sign(CalcOptions& options,
                                    const std::vector<expr::Script>& scripts) {
  for (auto& [name, path] : options.outputs) {
    const auto assigns_name = [&](const expr::Script& script) {
      return std::ranges::contains(script.statements, name, &expr::AstNode::label);
    };
    if (name.empty() || std::ranges::any_of(scripts, assigns_name) ||
        std::ranges::contains(options.inputs, name, &InputOptions::name) || !path.contains('/') ||
        !io::exists(fmt::format("{}={}/", name, path.substr(0, path.find('/'))))) {
      continue;
    }
    path = fmt::format("{}={}", std::exchange(name, ""), path);
  }
}

/// Returns the files that no output may replace. As in gdal_calc.py, the NumPy dialect may replace
/// an input that is named explicitly.
std::vector<std::string> list_protected_files(const std::vector<ResolvedInput>& inputs,
                                              const CalcOptions& options) {
  std::vector<std::string> paths{options.script_file, options.clip, options.colour_table,
                                 options.processed_directory, options.zonal.zones};
  for (const TimesOptions& times : options.times) paths.push_back(times.dates);
  for (const ResolvedInput& input : inputs) {
    paths.append_range(input.list_files);
    for (const InputFile& file : input.files) {
      if (!file.source && (options.dialect == expr::Dialect::native ||
                           !std::ranges::contains(input.options->paths, file.name.file))) {
        paths.push_back(file.name.file);
      }
    }
  }
  return paths;
}

/// Lets the outputs replace the inputs that `list_protected_files` omits.
void allow_in_place_outputs(const CalcOptions& options, io::OutputTransaction& outputs) {
  if (options.dialect != expr::Dialect::numpy) return;
  for (const OutputOptions& output : options.outputs) {
    const auto is_output = [&](const std::string& path) {
      return io::resolve_path(path) == io::resolve_path(output.path);
    };
    for (const InputOptions& input : options.inputs) {
      if (std::ranges::any_of(input.paths, is_output)) outputs.allow_replacing_input(output.path);
    }
  }
}

/// Returns the size of GDAL's block cache: 64 MiB per thread, up to an eighth of the memory limit.
double compute_cache_bytes(const CalcOptions& options) {
  return std::min(options.common.memory.get_total_bytes() / 8,
                  (64 << 20) * static_cast<double>(get_thread_count()));
}

geo::OutputFormat choose_output_format(const std::string& path, const CalcOptions& options,
                                       Progress& progress) {
  if (options.mode == CalcMode::zonal) {
    return geo::choose_table_format(path, options.format, options.creation_options, progress);
  }
  return geo::choose_format(path, path.ends_with('/') ? "GTiff" : options.format,
                            options.creation_options, options.dialect == expr::Dialect::numpy,
                            progress);
}

/// Compiles `scripts`, writes the outputs, and returns the result without its report.
CalcResult evaluate_scripts(const std::vector<expr::Script>& scripts, const CalcJob& calc) {
  const auto& [options, inputs, formats, calculation, job] = calc;
  expr::Compiler& compiler = calculation.get_compiler();
  if (!options.constants_script.empty()) {
    compiler.compile_script(expr::parse_script(options.constants_script));
  }
  expr::ScriptValue values{expr::ScriptValue::Kind::stack};
  for (const auto& script : scripts) {
    values.layers.append_range(compiler.compile_script(script).layers);
  }
  const std::optional<expr::Value> weights = compile_weights(options.zonal, compiler);
  if (!options.explain) job.register_inputs(inputs.list_dependencies);
  job.record_time(runtime::Phase::read);

  const bool no_output = options.mode != CalcMode::zonal && options.outputs.empty() &&
                         options.common.preview.empty() && !options.explain;
  if (no_output && std::ranges::all_of(values.layers, [&](const expr::Layer& layer) {
        return is_uniform(calculation.get_graph(), layer.value);
      })) {
    return {format_scalar_results(values, calc)};
  }
  if (!inputs.has_grid) throw UsageError("there is no grid; bind a raster as NAME=FILE");
  if (no_output && !options.stats) {
    throw UsageError("the result is a raster; give {}, {} or {}",
                     option_reference("output", "FILE"), option_reference("stats"),
                     option_reference("preview", "FILE.png"));
  }
  if (options.mode == CalcMode::zonal) return write_zonal_table(values, weights, calc);
  return {write_rasters(values, scripts.back().text, calc)};
}

}  // namespace

void check_block_layout(const CalcOptions& options) {
  const auto& [shape, size, halo] = options.block_layout;
  const auto is_directory = [](const OutputOptions& output) { return output.path.ends_with('/'); };
  if ((shape || size || halo) && std::ranges::none_of(options.outputs, is_directory)) {
    throw UsageError("{}, {} and {} apply to a block directory; give {}", option_reference("shape"),
                     option_reference("size"), option_reference("halo"),
                     option_reference("output", "DIR/"));
  }
}

CalcResult run_calc(const CalcOptions& options, const runtime::JobContext& context) {
  CalcOptions complete = complete_options(options);
  std::vector<expr::Script> scripts = parse_scripts(complete);
  restore_paths_with_equals_sign(complete, scripts);
  if (options.mode != CalcMode::zonal) mark_block_directories(complete);
  std::vector<ResolvedInput> resolved = resolve_inputs(complete, context.progress);
  const auto paths = complete.outputs | std::views::transform(&OutputOptions::path) |
                     std::ranges::to<std::vector>();
  runtime::Job job(options.common, context, options.explain ? std::vector<std::string>{} : paths,
                   list_protected_files(resolved, complete));
  allow_in_place_outputs(complete, job.get_outputs());
  // These files have been read completely, and users edit them while a job runs.
  job.get_outputs().ignore_changes({options.script_file});
  for (const ResolvedInput& input : resolved) job.get_outputs().ignore_changes(input.list_files);
  const auto choose = [&](const auto& path) { return choose_output_format(path, options, job); };
  const auto formats = paths | std::views::transform(choose) | std::ranges::to<std::vector>();
  const double cache_bytes = compute_cache_bytes(options);
  const geo::ReadContext read_context(cache_bytes, job.get_scratch_directory());
  const AlignedInputs inputs =
      bind_script_inputs(std::move(resolved), scripts, complete, read_context, job);
  runtime::StageExecutor& executor = job.open_executor(cache_bytes);
  raster::Calculation calculation(inputs.config, inputs.bindings,
                                  {executor, options.common.memory.subtract_bytes(cache_bytes), job,
                                   job.get_scratch_directory(), get_domains()});
  // Ranks and zones read scattered parts of the area.
  if (!executor.is_distributed() && options.mode != CalcMode::zonal) inputs.announce_area();
  CalcResult result = evaluate_scripts(scripts, {complete, inputs, formats, calculation, job});
  if (options.explain) return result;
  warn_about_cell_exceptions(calculation.get_exception_counts(), options, job);
  job.get_report()["passes"] = calculation.get_pass_count();
  result.report = job.finish_job();
  return result;
}

runtime::StageFactories make_calc_services(const CalcOptions& options) {
  std::error_code ignored;
  const geo::ReadContext read_context(compute_cache_bytes(options),
                                      std::filesystem::temp_directory_path(ignored));
  auto sources = std::make_shared<raster::SourceList>();
  decltype(raster::CalculationConfig::prepare_sources) prepare_sources;
  try {
    static Progress silent;
    const CalcOptions complete = complete_options(options);
    std::vector<expr::Script> scripts = parse_scripts(complete);
    const AlignedInputs inputs = bind_script_inputs(resolve_inputs(complete, silent), scripts,
                                                    complete, read_context, silent);
    *sources = {inputs.config, inputs.bindings};
    prepare_sources = inputs.config.prepare_sources;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the coordinator then sends the cells
  }
  runtime::StageFactories services = get_domains().stage_factories;
  // Capturing `read_context` keeps GDAL's cache size set while this rank writes blocks.
  services[raster::pass_kind] = [sources, prepare_sources, read_context](
                                    const Payload& config, const runtime::WorkerContext& worker) {
    if (prepare_sources) prepare_sources(worker.progress);
    return raster::serve_pass(config, worker, *sources, get_domains().mapper_factories);
  };
  return services;
}

}  // namespace tessar::calc
