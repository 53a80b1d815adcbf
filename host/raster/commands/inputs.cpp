#include "raster/commands/inputs.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/files/paths.hpp"
#include "io/tables/dates.hpp"
#include "io/tables/layer_list.hpp"
#include "raster/blocks/block_directory.hpp"
#include "raster/blocks/processed.hpp"
#include "raster/commands/array_file_inputs.hpp"
#include "raster/commands/stac_inputs.hpp"

namespace tessar::calc {
namespace {

/// The maximum number of files in one input.
constexpr std::size_t max_file_count = 100'000;

/// If `name` is a CSV list of rasters, adds the listed files to `input` and returns true.
bool try_add_layer_list(ResolvedInput& input, const geo::InputName& name, Progress& progress) {
  const auto layers = io::has_table_extension(name.file) && name.part.empty()
                          ? io::read_layer_list(name.file, progress)
                          : std::nullopt;
  if (!layers) return false;
  input.is_stack = true;
  input.list_files.push_back(name.file);
  for (const io::ListedLayer& layer : *layers) {
    geo::InputOverrides overrides = input.options->overrides;
    if (!overrides.scale) overrides.scale = layer.scale;
    if (!overrides.offset) overrides.offset = layer.offset;
    for (const geo::InputName& file : geo::match_files(layer.path).names) {
      input.files.push_back({file, overrides, layer.time});
    }
  }
  return true;
}

/// Adds a catalogue or, if `is_stac`, a STAC document to `input`.
void add_catalogue(ResolvedInput& input, const geo::InputName& name, bool is_stac) {
  if (!input.catalogues.empty() && input.is_stac != is_stac) {
    throw UsageError("{} names both a catalogue and STAC items", input.options->name);
  }
  input.is_stac = is_stac;
  input.catalogues.push_back(name);
  if (!is_stac) input.list_files.push_back(name.file);
}

/// Adds the files, lists, catalogues or STAC documents that the argument `path` names to `input`.
void add_argument(ResolvedInput& input, const std::string& path, StacReader& stac_reader,
                  Progress& progress) {
  if (const auto name = stac_reader.parse_argument(path)) return add_catalogue(input, *name, true);
  if (const auto name = parse_catalogue_name(path)) return add_catalogue(input, *name, false);
  const geo::FileMatches matches = geo::match_files(path);
  input.is_stack = input.is_stack || matches.is_multi_file;
  for (const geo::InputName& name : matches.names) {
    if (stac_reader.is_document(name.file)) {
      add_catalogue(input, name, true);
    } else if (!try_add_layer_list(input, name, progress)) {
      input.files.push_back({name, input.options->overrides});
    }
  }
}

/// Expands one input's patterns and CSV lists into files, and records the catalogues that it names.
ResolvedInput resolve_input(const InputOptions& options, StacReader& stac_reader,
                            Progress& progress) {
  if (options.source) {
    return {&options, {{.name = {options.name}, .source = options.source}}, options.is_stack};
  }
  ResolvedInput input{&options, {}, options.paths.size() > 1};
  for (const std::string& path : options.paths) add_argument(input, path, stac_reader, progress);
  if (options.bands.size() > 1 && options.bands.size() != input.files.size()) {
    throw UsageError("{} has {} and {}", options.name, format_count(input.files.size(), "file"),
                     format_count(options.bands.size(), "band number"));
  }
  const auto get_path = [](const InputFile& file) { return file.name.file; };
  const auto paths = input.files | std::views::transform(get_path) | std::ranges::to<std::vector>();
  // A single file is not dated by its name, so that scenes of different dates can be subtracted.
  const auto dates =
      input.is_stack ? io::infer_file_dates(paths) : std::vector<std::optional<Time>>(1);
  for (std::size_t i = 0; i < input.files.size(); ++i) {
    InputFile& file = input.files[i];
    file.filename_time = dates[i];
    if (!options.bands.empty()) file.band = options.bands[i % options.bands.size()];
  }
  return input;
}

/// Returns the input for `path`, a value of the option `like` that names no input.
ResolvedInput resolve_like_file(const std::string& path, StacReader& stac_reader,
                                Progress& progress) {
  if (expr::is_name(path) && !io::exists(path)) {
    throw UsageError("{}: there is no such input or file", option_reference("like", path));
  }
  const auto options = std::make_shared<const InputOptions>(path, std::vector{path});
  ResolvedInput input = resolve_input(*options, stac_reader, progress);
  input.implicit_options = options;
  return input;
}

}  // namespace

std::vector<ResolvedInput> resolve_inputs(const CalcOptions& options, Progress& progress) {
  StacReader stac_reader;
  std::vector<ResolvedInput> inputs;
  for (const InputOptions& input : options.inputs) {
    if (std::ranges::contains(input.paths, "")) {
      throw UsageError("the input {} has an empty path", input.name);
    }
    if (input.paths.empty() && !input.source) {
      throw UsageError("settings are given for {0}, but no file; give {0}=FILE", input.name);
    }
    inputs.push_back(resolve_input(input, stac_reader, progress));
  }
  if (!options.like.empty() &&
      !std::ranges::contains(options.inputs, options.like, &InputOptions::name)) {
    inputs.push_back(resolve_like_file(options.like, stac_reader, progress));
  }
  stac_reader.read_assets(inputs, progress);
  add_scenes(inputs, options, progress);
  for (const ResolvedInput& input : inputs) {
    if (input.files.size() > max_file_count) {
      throw UsageError("{} has {} files, and the limit is {}", input.options->name,
                       input.files.size(), max_file_count);
    }
  }
  return inputs;
}

std::shared_ptr<Source> open_input(const InputFile& file, const CalcOptions& options,
                                   const geo::ReadContext& read_context, Progress& progress) {
  if (file.asset) return open_asset(*file.asset, file.overrides, read_context);
  const std::optional<std::string> directory = blocks::find_block_directory(file.name.file);
  if (!directory && options.mode == CalcMode::merge) {
    throw IoError("{}: {}", file.name.file,
                  io::exists(file.name.file) ? "not a block directory: it has no manifest.json"
                                             : "no such directory");
  }
  if (!directory && has_array_extension(file.name.file)) {
    std::shared_ptr<Source> image = open_array_file(file.name, options.common.memory);
    file.overrides.apply_to(*image);
    return image;
  }
  if (!directory) return geo::open_raster(file.name, file.overrides, read_context);
  if (!options.processed_directory.empty()) {
    return blocks::open_processed_blocks(*directory, options.processed_directory, progress,
                                         read_context);
  }
  std::shared_ptr<Source> source = blocks::open_block_directory(*directory, read_context);
  file.overrides.apply_to(*source);
  return source;
}

// A file that is bound several times without overrides shares one source, and is read once.
void open_files(const std::vector<ResolvedInput*>& inputs, const CalcOptions& options,
                const geo::ReadContext& read_context, Progress& progress) {
  std::map<std::string, std::vector<InputFile*>> files_by_key;
  for (ResolvedInput* input : inputs) {
    for (InputFile& file : input->files) {
      if (file.source) continue;
      const auto& [nodata, scale, offset, crs, unit, alpha_is_data] = file.overrides;
      // The option `times` may remove coordinates from the source's bands.
      const bool is_plain = options.times.empty() && !nodata && !scale && !offset && crs.empty() &&
                            !unit && !alpha_is_data && !file.asset;
      files_by_key[fmt::format("{} {}", file.name.to_string(),
                               is_plain ? nullptr : static_cast<void*>(&file))]
          .push_back(&file);
    }
  }
  const auto groups = files_by_key | std::views::values | std::ranges::to<std::vector>();
  // Each additional thread opens PROJ's database, which takes as long as dozens of files.
  constexpr Index cost_per_file = 1 << 10;
  for_each_index(std::ssize(groups), cost_per_file, [&](Index index) {
    const auto source = open_input(*groups[index].front(), options, read_context, progress);
    for (InputFile* file : groups[index]) file->source = source;
  });
}

}  // namespace tessar::calc
