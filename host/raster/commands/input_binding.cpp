// Selects and opens the inputs that an expression uses, and lists the files that it depends on.
#include <algorithm>
#include <ranges>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/arrays/array_file.hpp"
#include "io/files/block_names.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/dataset_files.hpp"
#include "io/gdal/remote_inputs.hpp"
#include "raster/blocks/block_directory.hpp"
#include "raster/commands/inputs.hpp"

namespace tessar::calc {
namespace {

/// Lists every file that a job reads: those of the datasets `names`, and the script, colour table
/// and processed blocks in `options`. For a block directory it lists only the manifest.
std::vector<std::string> list_file_dependencies(const std::vector<geo::InputName>& names,
                                                const CalcOptions& options) {
  std::vector<std::vector<std::string>> lists(names.size());
  const io::SidecarIndex sidecars(
      {std::from_range, names | std::views::transform(&geo::InputName::file)});
  for_each_index(std::ssize(names), 1 << 10, [&](Index i) {
    const std::optional<std::string> directory = blocks::find_block_directory(names[i].file);
    lists[i] = directory ? std::vector{blocks::get_manifest_path(*directory)}
                         : geo::list_dataset_files(names[i], sidecars);
  });
  std::vector<std::string> files{options.script_file, options.colour_table};
  for (const std::string& name : io::list_directory(options.processed_directory)) {
    if (name.contains(io::block_file_prefix)) {
      files.push_back(options.processed_directory + '/' + name);
    }
  }
  for (const auto& list : lists) files.append_range(list);
  return files;
}

/// Returns the rows of a convolution kernel, or nothing if `path` does not exist.
std::optional<std::vector<std::vector<double>>> read_kernel(const std::string& path) {
  if (!io::exists(path)) return std::nullopt;
  const Matrix<double> weights =
      io::read_array(path, io::ArrayKind::real_matrix, MemoryLimit(1 << 30)).to_real_matrix();
  std::vector<std::vector<double>> rows;
  rows.reserve(weights.get_row_count());
  for (Index row = 0; row < weights.get_row_count(); ++row) {
    rows.emplace_back(weights.get_row(row).begin(), weights.get_row(row).end());
  }
  return rows;
}

/// Returns the scene of `input` with the smallest cells among those in the CRS of `first`. For
/// STAC, the other assets in `inputs` count too, so that a coarse mask does not define the grid.
const InputFile* find_finest_scene(const InputFile& first, const ResolvedInput& input,
                                   const std::vector<ResolvedInput*>& inputs) {
  const auto is_candidate = [&](const ResolvedInput* other) {
    return other == &input || (input.is_stac && other->is_stac);
  };
  const auto get_files = [](const ResolvedInput* other) { return std::span(other->files); };
  const auto get_area = [](const InputFile& scene) {
    const auto terms = scene.source->grid.transform.value_or(Transform{}).coefficients;
    return std::abs(terms[1] * terms[5] - terms[2] * terms[4]);
  };
  const auto& first_crs = first.source->grid.crs;
  const InputFile* best = &first;
  for (const InputFile& scene : inputs | std::views::filter(is_candidate) |
                                    std::views::transform(get_files) | std::views::join) {
    if (!scene.source || get_area(scene) > 0.9 * get_area(*best)) continue;
    const auto& crs = scene.source->grid.crs;
    if (crs && first_crs && crs->is_equivalent_to(*first_crs)) best = &scene;
  }
  return best;
}

/// Returns the raster that defines the grid, preferring a georeferenced one, or null if none.
const InputFile* find_reference_raster(const std::vector<ResolvedInput*>& inputs) {
  const InputFile* fallback = nullptr;
  for (const ResolvedInput* input : inputs) {
    for (const InputFile& file : input->files) {
      if (!file.source) continue;
      if (file.source->grid.is_georeferenced()) {
        return file.mosaic_index ? find_finest_scene(file, *input, inputs) : &file;
      }
      if (fallback == nullptr) fallback = &file;
    }
  }
  return fallback;
}

/// The files of the inputs that a job uses.
struct UsedFiles {
  std::vector<geo::InputName> names;       ///< Of the lists and the files, except `remote_assets`.
  std::vector<std::string> remote_assets;  ///< They have no parts, and are not opened to find any.
  std::vector<std::shared_ptr<Source>> sources;
};

UsedFiles collect_used_files(const std::vector<ResolvedInput*>& inputs) {
  UsedFiles files;
  for (const ResolvedInput* input : inputs) {
    for (const InputFile& file : input->files) {
      if (file.source) files.sources.push_back(file.source);
      if (file.asset && io::is_virtual_path(file.name.file)) {
        files.remote_assets.push_back(file.name.file);
      } else {
        files.names.push_back(file.name);
      }
    }
    for (const std::string& list : input->list_files) files.names.push_back({list});
  }
  return files;
}

}  // namespace

AlignedInputs open_and_align_inputs(std::vector<ResolvedInput> inputs,
                                    const std::set<std::string>& used_names,
                                    const CalcOptions& options,
                                    const geo::ReadContext& read_context, Progress& progress) {
  std::vector<ResolvedInput*> used;
  std::vector<ResolvedInput*> unused;
  std::vector<ResolvedInput*> like;
  for (ResolvedInput& input : inputs) {
    const std::string& name = input.options->name;
    if (name == options.like) like.push_back(&input);
    const bool is_used = used_names.contains(name) || input.options->always_warp ||
                         name == options.like || options.dialect == expr::Dialect::numpy;
    (is_used ? used : unused).push_back(&input);
  }
  open_files(used, options, read_context, progress);
  if (find_reference_raster(used) == nullptr) {
    open_files(unused, options, read_context, progress);
    used.append_range(unused);
    unused.clear();
  }
  const InputFile* reference = find_reference_raster(like.empty() ? used : like);
  if (reference == nullptr && !used.empty()) {
    throw UsageError("vectors have no grid; bind a raster too, to define the grid");
  }
  AlignedInputs aligned = reference != nullptr ? align_inputs(used, *reference, options, progress)
                                               : AlignedInputs{{{{1, 1}}, {0, 0, {1, 1}}}};
  // Unused inputs get empty bindings, so that a mistyped name can get a suggestion.
  for (const ResolvedInput* input : unused) aligned.bindings.push_back({input->options->name});

  raster::CalculationConfig& config = aligned.config;
  config.cell_area = [grid = config.grid] { return geo::compute_cell_area(grid); };
  const UsedFiles used_files = collect_used_files(used);
  const auto names = std::make_shared<std::vector<geo::InputName>>(used_files.names);
  for (const std::string& path : {options.clip, options.zonal.zones}) {
    if (!path.empty()) names->push_back(geo::match_files(path).names[0]);
  }
  for (const TimesOptions& times : options.times) names->push_back({times.dates});
  config.read_kernel = [names, is_forbidden = options.forbid_file_names](const std::string& path) {
    if (is_forbidden) {
      throw UsageError(
          "an expression on the web map cannot name a file; give the kernel as a list of rows");
    }
    names->push_back({path});
    return read_kernel(path);
  };
  aligned.list_dependencies = [names, remote_assets = used_files.remote_assets, &options] {
    std::vector<std::string> files = list_file_dependencies(*names, options);
    files.append_range(remote_assets);
    return files;
  };
  aligned.announce_area = [sources = used_files.sources, grid = config.grid, window = config.area] {
    const Grid area = window == grid.get_full_extent() ? grid : grid.crop_to(window);
    for (const auto& source : sources) geo::announce_read_area(*source, area);
  };
  config.dialect = options.dialect;
  config.hide_nodata = options.hide_nodata;
  config.only_double = options.force_float64;
  return aligned;
}

}  // namespace tessar::calc
