// Resolves a job's inputs to files, opens them, and aligns them to one grid.
#pragma once

#include <map>
#include <set>

#include "raster/commands/options.hpp"
#include "raster/engine/calculation.hpp"
#include "raster/engine/mosaic.hpp"

namespace tessar::calc {

using AssetPointer = std::shared_ptr<const stac::Asset>;

/// One file of an input.
struct InputFile {
  geo::InputName name;
  geo::InputOverrides overrides;
  std::optional<Time> listed_time;    ///< From a CSV list or a catalogue.
  std::optional<int> band;            ///< Counted from 1. Empty for all bands.
  std::shared_ptr<Source> source;     ///< Null until the file is open, and for vectors.
  std::optional<Time> filename_time;  ///< Parsed from the file name.
  std::optional<int> mosaic_index;    ///< For a catalogue's scene: the index of its layer.
  AssetPointer asset;                 ///< Set if a STAC item lists the file.
};

/// An input whose patterns, lists and catalogues have been expanded into files.
struct ResolvedInput {
  const InputOptions* options = nullptr;
  std::vector<InputFile> files;
  bool is_stack = false;
  std::vector<std::string> list_files;  ///< The CSV lists and catalogues that named the files.
  std::vector<geo::InputName> catalogues;
  /// Owns `options` if the job has added the input: for the file of `like`, or a call of warp().
  std::shared_ptr<const InputOptions> implicit_options;
  bool is_warp_result = false;  ///< Its files are computed from the operand of warp().
  bool is_mosaicked = false;    ///< It occurs in an operand of mosaic().
  bool is_stac = false;         ///< `catalogues` are STAC documents with their asset names.
  std::vector<AssetPointer> stac_assets;
};

/// Expands patterns, CSV lists and catalogues. The returned files are not yet open.
std::vector<ResolvedInput> resolve_inputs(const CalcOptions& options, Progress& progress);

/// Splits CATALOGUE[:PATTERN] into `file` and `part`. Returns nothing if no catalogue is named.
std::optional<geo::InputName> parse_catalogue_name(const std::string& argument);

/// Adds to each catalogue input the scenes that intersect the job's area and time range. The other
/// inputs must already be resolved, because one of them may define the area.
void add_scenes(std::vector<ResolvedInput>& inputs, const CalcOptions& options, Progress& progress);

/// Opens a raster file or a block directory. Returns null for a vector file.
std::shared_ptr<Source> open_input(const InputFile& file, const CalcOptions& options,
                                   const geo::ReadContext& read_context, Progress& progress);

/// Opens, in parallel, each file of `inputs` that has no source yet.
void open_files(const std::vector<ResolvedInput*>& inputs, const CalcOptions& options,
                const geo::ReadContext& read_context, Progress& progress);

/// Returns a date for each band of `source`. In order of priority, a date comes from the CSV list,
/// the band, and, only in a stack, the file's metadata or the file name.
std::vector<std::optional<Date>> get_band_dates(const InputFile& file, const Source& source,
                                                bool is_stack);

/// Replaces the layer dates in `bindings` with the dates that `times` give. Throws UsageError if no
/// stack matches, or if the numbers of dates and layers differ.
void apply_times(std::span<const TimesOptions> times, std::vector<raster::Binding>& bindings);

/// The inputs on their common grid, from which a Calculation is constructed.
struct AlignedInputs {
  raster::CalculationConfig config;
  std::vector<raster::Binding> bindings;
  bool has_grid = false;

  /// Lists all files that the results depend on. Each call reopens every input.
  std::function<std::vector<std::string>()> list_dependencies;

  /// Tells remote files that this process will read all of the area, which saves requests.
  std::function<void()> announce_area;

  /// For the source of each layer of an input of several files, the part of the grid that it
  /// covers.
  std::map<const Source*, raster::MosaicPart> covered_parts;
};

/// Opens and aligns the inputs in `used_names`. If none of them is a raster, the unused inputs are
/// opened too, to define the grid.
AlignedInputs open_and_align_inputs(std::vector<ResolvedInput> inputs,
                                    const std::set<std::string>& used_names,
                                    const CalcOptions& options,
                                    const geo::ReadContext& read_context, Progress& progress);

/// Shifts, warps, mosaics or rasterizes the open `inputs` onto the grid of `reference`, and chooses
/// the area to compute. Throws if an input needs a warp that `options` do not allow.
AlignedInputs align_inputs(std::vector<ResolvedInput*> inputs, const InputFile& reference,
                           const CalcOptions& options, Progress& progress);

}  // namespace tessar::calc
