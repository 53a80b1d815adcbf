// Computes each operand of warp() as a job of its own, whose result is an input of the outer job.
#include "raster/commands/script_inputs.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <memory>
#include <optional>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "raster/commands/computed_source.hpp"
#include "raster/commands/domains.hpp"
#include "raster/commands/grid_functions.hpp"
#include "raster/commands/tile_packing.hpp"
#include "raster/commands/zonal_table.hpp"
#include "raster/expr/functions.hpp"

// NOLINTBEGIN(misc-no-recursion): as deep as calls of warp() are nested
namespace tessar::calc {
namespace {

/// Returns the names that the outputs and the zonal weights refer to.
std::set<std::string> collect_result_names(const CalcOptions& options) {
  std::set<std::string> names;
  for (const OutputOptions& output : options.outputs) names.insert(output.name);
  if (!options.zonal.weights.empty() &&
      !std::ranges::contains(options.inputs, get_weights_name(), &InputOptions::name)) {
    names.merge(expr::parse_script(options.zonal.weights).find_free_names());
  }
  names.erase("");
  return names;
}

/// Returns whether `scripts` compute each layer from the layers at the same index alone.
bool is_layerwise(std::span<const expr::Script> scripts) {
  std::vector<const expr::AstNode*> pending;
  for (const expr::Script& script : scripts) {
    for (const expr::AstNode& statement : script.statements) pending.push_back(&statement);
  }
  while (!pending.empty()) {
    const expr::AstNode& node = *pending.back();
    pending.pop_back();
    using enum expr::AstNode::Kind;
    const expr::Function* function =
        node.kind == call && node.text != "band"
            ? expr::find_function(node.text, expr::Dialect::native, get_domains().functions)
            : nullptr;
    if (node.kind == index || node.kind == slice || (node.kind == call && node.text == "mosaic") ||
        (function != nullptr && (function->category == "Stack" || function->category == "Time"))) {
      return false;
    }
    for (const expr::AstNode& child : node.children) pending.push_back(&child);
  }
  return true;
}

/// Returns whether the open files of `input` lack a common grid under the option `extent`.
bool has_several_grids(const ResolvedInput& input, ExtentMode extent) {
  return std::ranges::any_of(input.files, [&](const InputFile& file) {
    if (!file.source || !input.files[0].source) return false;
    const auto [window, difference] =
        regrid::compare_grids(file.source->grid, input.files[0].source->grid);
    const bool is_shifted = window && (file.mosaic_index || extent != ExtentMode::same);
    return !difference.empty() && !is_shifted;
  });
}

/// Returns the indices of the open `files`, sorted by date, or none if one has no date.
std::vector<std::size_t> sort_files_by_date(const std::vector<InputFile>& files) {
  std::vector<std::optional<Date>> dates;
  dates.reserve(files.size());
  for (const InputFile& file : files) {
    dates.push_back(file.source ? get_band_dates(file, *file.source, true)[0] : std::nullopt);
  }
  std::vector indices(std::from_range, std::views::iota(std::size_t{0}, files.size()));
  if (std::ranges::contains(dates, std::optional<Date>{})) return {};
  std::ranges::stable_sort(indices, {}, [&](std::size_t index) { return dates[index]; });
  return indices;
}

/// Reorders `files`, which are as many as `lead`, so that those at one index pair by date. They
/// keep their order unless all have dates.
void pair_files_by_date(std::vector<InputFile>& files, const std::vector<InputFile>& lead) {
  const std::vector<InputFile> unpaired = files;
  for (const auto [to, from] :
       std::views::zip(sort_files_by_date(lead), sort_files_by_date(unpaired))) {
    files[to] = unpaired[from];
  }
}

/// Returns the options of the job that computes the operand of warp() from `inputs`.
std::shared_ptr<CalcOptions> make_operand_options(const CalcOptions& outer,
                                                  std::span<const ResolvedInput> inputs) {
  const auto has_input = [&](const std::string& name) {
    return std::ranges::any_of(inputs, [&](const ResolvedInput& input) {
      if (!name.empty()) return input.options->name == name;
      const auto& source = input.files[0].source;
      return input.is_stack || (source && source->bands.size() > 1);
    });
  };
  auto options =
      std::make_shared<CalcOptions>(CalcOptions{.constants_script = outer.constants_script,
                                                .dialect = outer.dialect,
                                                .force_float64 = outer.force_float64,
                                                .hide_nodata = outer.hide_nodata,
                                                .times = outer.times,
                                                .extent = outer.extent,
                                                .time_range = outer.time_range,
                                                .forbid_file_names = outer.forbid_file_names,
                                                .common = outer.common});
  if (!outer.like.empty() && has_input(outer.like)) options->like = outer.like;
  std::erase_if(options->times, [&](const TimesOptions& times) { return !has_input(times.input); });
  return options;
}

/// Binds the inputs of one job, which is the user's or that of an operand of warp().
class ScriptBinder {
 public:
  ScriptBinder(const CalcOptions& options, const geo::ReadContext& read_context, Progress& progress)
      : options_(std::make_shared<CalcOptions>(options)),
        read_context_(read_context),
        progress_(progress) {}

  AlignedInputs bind_inputs(std::vector<ResolvedInput> inputs, std::vector<expr::Script>& scripts) {
    const std::set<std::string> result_names = collect_result_names(*options_);
    const std::vector<WarpCall> calls = extract_warp_calls(scripts, result_names);
    std::set<std::string> used_names = collect_free_names(scripts);
    used_names.insert_range(result_names);
    for (const WarpCall& call : calls) add_warp_input(call, inputs);
    remove_consumed_times(inputs, used_names);
    const std::set<std::string> mosaicked_names = collect_mosaicked_names(scripts);
    for (ResolvedInput& input : inputs) {
      input.is_mosaicked = mosaicked_names.contains(input.options->name);
    }
    AlignedInputs aligned =
        open_and_align_inputs(std::move(inputs), used_names, *options_, read_context_, progress_);
    pack_tile_stacks(aligned, scripts, result_names);
    // The wrapped function refers to `options_`.
    aligned.list_dependencies = [list_files = std::move(aligned.list_dependencies),
                                 options = options_, sources = sources_] {
      std::vector<std::string> files = list_files();
      for (const auto& source : sources) {
        files.append_range(source->get_inputs().list_dependencies());
      }
      return files;
    };
    if (sources_.empty()) return aligned;
    aligned.config.prepare_sources = [sources = sources_](Progress& progress) {
      for (const auto& source : sources) source->resolve_dependencies(progress);
    };
    return aligned;
  }

 private:
  /// Returns the result of `call` on the grid of `inputs`.
  std::shared_ptr<ComputedSource> compute_operand(const WarpCall& call,
                                                  std::vector<ResolvedInput> inputs,
                                                  const CalcOptions& options) {
    if (!resources_) {
      resources_ =
          std::make_shared<ComputeResources>(options.common, read_context_.get_scratch_directory());
    }
    std::vector<expr::Script> scripts = call.scripts;
    AlignedInputs aligned =
        ScriptBinder(options, read_context_, progress_).bind_inputs(std::move(inputs), scripts);
    if (!options.constants_script.empty()) {
      scripts.insert(scripts.begin(), expr::parse_script(options.constants_script));
    }
    return sources_.emplace_back(
        std::make_shared<ComputedSource>(std::move(aligned), scripts, resources_));
  }

  /// Returns the files of `lead`, which is one of `inputs`, each replaced with the result of `call`
  /// on it and on its partner in every other stack.
  std::vector<InputFile> compute_each_file(const WarpCall& call, std::vector<ResolvedInput> inputs,
                                           std::vector<InputFile> lead,
                                           const CalcOptions& options) {
    std::vector<std::vector<InputFile>> all_files;
    all_files.reserve(inputs.size());
    for (ResolvedInput& input : inputs) {
      if (input.files.size() > 1) pair_files_by_date(input.files, lead);
      all_files.push_back(std::exchange(input.files, {}));
    }
    for (std::size_t index = 0; index < lead.size(); ++index) {
      for (auto [input, files] : std::views::zip(inputs, all_files)) {
        input.files = {files[index % files.size()]};
        input.files[0].mosaic_index.reset();
      }
      InputFile& file = lead[index];
      file = {.name = file.name,
              .listed_time = file.listed_time,
              .source = compute_operand(call, inputs, options),
              .mosaic_index = file.mosaic_index};
    }
    return lead;
  }

  /// Adds the input that holds the operand of `call` to `inputs`.
  void add_warp_input(const WarpCall& call, std::vector<ResolvedInput>& inputs) {
    const std::set<std::string> names = collect_free_names(call.scripts);
    const auto is_operand = [&](const ResolvedInput& input) {
      return names.contains(input.options->name);
    };
    std::vector operands(std::from_range, inputs | std::views::filter(is_operand));
    open_files({std::from_range, operands | std::views::transform([](auto& one) { return &one; })},
               *options_, read_context_, progress_);
    const std::shared_ptr<CalcOptions> options = make_operand_options(*options_, operands);
    const auto input_options = std::make_shared<const InputOptions>(
        InputOptions{.name = call.input_name, .resample = call.method, .always_warp = true});
    ResolvedInput result{
        .options = input_options.get(), .implicit_options = input_options, .is_warp_result = true};
    const auto lead = std::ranges::find_if(
        operands, [&](const auto& input) { return has_several_grids(input, options->extent); });
    // The option `times` dates whole stacks, so it cannot pair the files of two.
    const auto pairs_with_lead = [&](const ResolvedInput& input) {
      return &input == &*lead || input.files.size() == 1 ||
             (input.files.size() == lead->files.size() && options->times.empty());
    };
    if (lead != operands.end() && is_layerwise(call.scripts) &&
        std::ranges::all_of(operands, pairs_with_lead)) {
      // The dates of a stack apply to the stack of the results.
      for (const TimesOptions& times : std::exchange(options->times, {})) {
        if (times.input.empty()) continue;
        consumed_times_.insert(times.input);
        options_->times.push_back({call.input_name, times.dates});
      }
      result.is_stack = lead->is_stack;
      result.files = compute_each_file(call, operands, lead->files, *options);
    } else {
      for (const TimesOptions& times : options->times) consumed_times_.insert(times.input);
      const auto source = compute_operand(call, operands, *options);
      result.is_stack = source->is_stack();
      result.files = {
          {.name = {fmt::format("warp({})", fmt::join(names, ", "))}, .source = source}};
    }
    // The first input defines the grid. Without a target grid, that should be one that is not
    // warped.
    inputs.insert(
        options_->target_grid.is_set() ? std::ranges::find_if(inputs, is_operand) : inputs.end(),
        std::move(result));
  }

  /// Removes the values of the option `times` that apply only to operands of warp().
  void remove_consumed_times(std::span<const ResolvedInput> inputs,
                             const std::set<std::string>& used_names) {
    const bool uses_stack = std::ranges::any_of(inputs, [&](const ResolvedInput& input) {
      return input.is_stack && !input.is_warp_result && used_names.contains(input.options->name);
    });
    std::erase_if(options_->times, [&](const TimesOptions& times) {
      return consumed_times_.contains(times.input) &&
             !(times.input.empty() ? uses_stack : used_names.contains(times.input));
    });
  }

  std::shared_ptr<CalcOptions> options_;
  const geo::ReadContext& read_context_;
  Progress& progress_;
  std::shared_ptr<ComputeResources> resources_;
  std::vector<std::shared_ptr<ComputedSource>> sources_;
  std::set<std::string> consumed_times_;  ///< The `TimesOptions::input` that operands have applied.
};

/// Throws a UsageError if `options` name a resampling method, but no input may be warped.
void require_resampling_target(std::span<const ResolvedInput> inputs,
                               std::span<const expr::Script> scripts, const CalcOptions& options) {
  const auto requests_resampling = [](const InputOptions& input) {
    return !input.always_warp && !input.resample.empty();
  };
  const auto has_scenes = [](const ResolvedInput& input) {
    return !input.files.empty() && input.files[0].mosaic_index;
  };
  if ((options.resample.empty() && std::ranges::none_of(options.inputs, requests_resampling)) ||
      !options.like.empty() || options.target_grid.is_set() || contains_call(scripts, "mosaic") ||
      std::ranges::any_of(inputs, has_scenes)) {
    return;
  }
  throw UsageError("resampling needs a target grid: {}, {}, {} or {}", option_reference("like"),
                   option_reference("target-crs"), option_reference("resolution"),
                   option_reference("bounds"));
}

}  // namespace

AlignedInputs bind_script_inputs(std::vector<ResolvedInput> inputs,
                                 std::vector<expr::Script>& scripts, const CalcOptions& options,
                                 const geo::ReadContext& read_context, Progress& progress) {
  require_resampling_target(inputs, scripts, options);
  return ScriptBinder(options, read_context, progress).bind_inputs(std::move(inputs), scripts);
}

}  // namespace tessar::calc
// NOLINTEND(misc-no-recursion)
