// Expands an input of the form CATALOGUE[:PATTERN] or STAC:ASSET into the scenes that it lists.
#include <fnmatch.h>

#include <map>

#include "core/error.hpp"
#include "core/regrid/alignment.hpp"
#include "io/files/paths.hpp"
#include "io/stac/asset.hpp"
#include "raster/catalogue/region.hpp"
#include "raster/commands/inputs.hpp"
#include "raster/commands/overpasses.hpp"
#include "raster/commands/stac_inputs.hpp"

namespace tessar::calc {
namespace {

using catalogue::Scene;

auto get_first_and_last_time(const Scene& scene) {
  return std::tie(scene.first_time, scene.last_time);
}

/// Tests the scene's path against the glob `pattern`, or its file name if `pattern` has no slash.
bool match_pattern(const Scene& scene, const std::string& pattern) {
  const std::string path = scene.name.to_string();
  const bool has_directory = pattern.contains('/');
  return pattern.empty() ||
         fnmatch(pattern.c_str(),
                 path.c_str() + (has_directory ? 0 : scene.name.file.rfind('/') + 1), 0) == 0;
}

/// Returns the scenes of the input's catalogues that match `query` and the pattern, sorted by time.
std::vector<Scene> find_input_scenes(const ResolvedInput& input, const catalogue::Query& query) {
  std::vector<Scene> scenes = find_asset_scenes(input.stac_assets, query);
  for (const geo::InputName& name : input.catalogues) {
    if (input.is_stac) break;
    for (Scene& scene : catalogue::find_scenes(name.file, query)) {
      if (match_pattern(scene, name.part)) scenes.push_back(std::move(scene));
    }
  }
  std::ranges::stable_sort(scenes, {}, get_first_and_last_time);
  return scenes;
}

/// Returns the grid of the first of `scenes`, or else of the first file of `input`. It has no CRS
/// if there is no raster. A STAC asset is opened only if its item does not state the grid.
Grid read_first_grid(const ResolvedInput& input, std::span<const Scene> scenes,
                     const CalcOptions& options, Progress& progress) {
  if (scenes.empty() && input.files.empty()) return {};
  const InputFile file{.name = scenes.empty() ? input.files[0].name : scenes[0].name,
                       .overrides = input.options->overrides,
                       .asset = scenes.empty() ? nullptr : scenes[0].asset};
  if (file.asset && file.overrides.crs.empty()) {
    if (const auto grid = find_stated_grid(*file.asset)) return *grid;
  }
  const auto source = open_input(file, options, {}, progress);
  return source ? source->grid : Grid{};
}

/// Throws a UsageError if a box is given in the CRS of the first scene of `input`, but the first of
/// the `selected` scenes, which defines the grid, has another CRS.
void check_box_crs(const ResolvedInput& input, std::span<const Scene> selected,
                   const CalcOptions& options, Progress& progress) {
  if ((!options.projwin && !options.target_grid.bounds) || !options.target_grid.crs.empty() ||
      !options.clip.empty()) {
    return;
  }
  const std::vector<Scene> all = find_input_scenes(input, {"", options.time_range});
  if (all[0].name.to_string() == selected[0].name.to_string()) return;
  const auto first = read_first_grid(input, all, options, progress).crs;
  const auto used = read_first_grid(input, selected, options, progress).crs;
  if (!first || !used || first->is_equivalent_to(*used)) return;
  throw UsageError("the scenes of {} are in {} and in {}; give the CRS of the area with {}",
                   input.options->name, first->get_name(), used->get_name(),
                   option_reference("target-crs"));
}

/// Returns the input in whose CRS the job's area is given.
const ResolvedInput& find_area_input(const std::vector<ResolvedInput>& inputs,
                                     const CalcOptions& options) {
  const auto like = std::ranges::find(inputs, options.like,
                                      [](const auto& input) { return input.options->name; });
  return like != inputs.end() ? *like : inputs[0];
}

/// Returns the region in which to search catalogues, as WKB: the `clip` polygons, the `projwin` box
/// or the outline of `bounds` or of the `like` input. Returns an empty string for the whole Earth.
std::string compute_search_region(const std::vector<ResolvedInput>& inputs,
                                  const CalcOptions& options, Progress& progress) {
  if (!options.clip.empty()) {
    return add_error_context(option_reference("clip", options.clip), [&] {
      return catalogue::Region(geo::read_polygons(options.clip, true, progress), true).to_wkb();
    });
  }
  const ResolvedInput& reference = find_area_input(inputs, options);
  const bool has_fixed_grid =
      options.target_grid.bounds ||
      (!options.like.empty() && reference.catalogues.empty() && options.extent == ExtentMode::same);
  if (!has_fixed_grid && !options.projwin) return "";
  Grid grid = read_first_grid(reference, find_input_scenes(reference, {"", options.time_range}),
                              options, progress);
  if (!grid.crs) return "";
  if (options.target_grid.is_set()) grid = geo::make_target_grid(grid, options.target_grid);
  const Grid part =
      grid.crop_to(options.projwin ? regrid::compute_box_window(grid, *options.projwin)
                                   : grid.get_full_extent());
  return catalogue::Region(geo::GeographicTransform(part).compute_outline()).to_wkb();
}

/// Appends the time-sorted `scenes` to `input.files`. Those of one overpass share a mosaic index.
void add_scene_files(ResolvedInput& input, const std::vector<Scene>& scenes) {
  std::map<std::string_view, const Scene*> by_footprint;
  const std::vector<int> layers = group_overpasses(scenes);
  for (std::size_t i = 0; i < scenes.size(); ++i) {
    const Scene& scene = scenes[i];
    if (i > 0 && get_first_and_last_time(scene) != get_first_and_last_time(scenes[i - 1])) {
      by_footprint.clear();
    }
    // Such STAC assets are versions of one scene, and are mosaicked.
    if (const auto [other, inserted] = by_footprint.emplace(scene.footprint, &scene);
        !inserted && !scene.asset) {
      throw UsageError(
          "{} and {} have the same footprint and time; select one with a pattern, as in "
          "{}={}:*_B04*",
          other->second->name.to_string(), scene.name.to_string(), input.options->name,
          input.catalogues[0].file);
    }
    geo::InputOverrides overrides = input.options->overrides;
    if (!overrides.scale) overrides.scale = scene.scale;
    if (!overrides.offset) overrides.offset = scene.offset;
    input.files.push_back(
        {.name = scene.name,
         .overrides = std::move(overrides),
         .listed_time = scene.first_time == scene.last_time ? scene.first_time : std::nullopt,
         .band = scene.asset ? scene.asset->band : std::nullopt,
         .mosaic_index = layers[i],
         .asset = scene.asset});
  }
  // A single item is not a stack, so that items of different dates can be subtracted.
  input.is_stack = scenes.back().first_time && input.stac_assets.size() != 1;
}

}  // namespace

std::optional<geo::InputName> parse_catalogue_name(const std::string& argument) {
  for (const auto& [file, part] : io::list_file_part_splits(argument)) {
    if (catalogue::is_catalogue(file)) return geo::InputName{file, part};
  }
  return std::nullopt;
}

void add_scenes(std::vector<ResolvedInput>& inputs, const CalcOptions& options,
                Progress& progress) {
  const bool has_time_range = options.time_range != catalogue::TimeRange{};
  if (std::ranges::all_of(inputs, [](const auto& input) { return input.catalogues.empty(); })) {
    if (has_time_range) {
      throw UsageError(
          "{} and {} select the scenes of a catalogue or of STAC; for other stacks, use select(s, "
          "start=, end=)",
          option_reference("from"), option_reference("to"));
    }
    return;
  }
  const catalogue::Query query{compute_search_region(inputs, options, progress),
                               options.time_range};
  for (ResolvedInput& input : inputs) {
    if (input.catalogues.empty()) continue;
    if (!input.files.empty()) {
      throw UsageError("{} names both a catalogue and other files", input.options->name);
    }
    const std::vector<Scene> scenes = find_input_scenes(input, query);
    if (scenes.empty()) {
      const std::size_t total_count = find_input_scenes(input, {}).size();
      throw Error("{}: {}", input.catalogues[0].to_string(),
                  total_count == 0 ? "the catalogue has no such raster"
                                   : fmt::format("none of its {} is in that area{}",
                                                 format_count(total_count, "raster"),
                                                 has_time_range ? " and time" : ""));
    }
    const auto at_any_time =
        has_time_range ? find_input_scenes(input, {query.region}) : std::vector<Scene>{};
    const auto undated_count =
        std::ranges::count(at_any_time, std::optional<Time>{}, &Scene::first_time);
    if (undated_count > 0) {
      progress.report_warning(fmt::format("{}: skipped {} without a date", input.options->name,
                                          format_count(undated_count, "scene")));
    }
    if (&input == &find_area_input(inputs, options)) {
      check_box_crs(input, scenes, options, progress);
    }
    add_scene_files(input, scenes);
    progress.report_note(
        fmt::format("{}: {}, in {}", input.options->name, format_count(scenes.size(), "scene"),
                    format_count(input.files.back().mosaic_index.value_or(0) + 1, "layer")));
  }
}

}  // namespace tessar::calc
