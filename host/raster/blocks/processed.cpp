#include "raster/blocks/processed.hpp"

#include <fmt/ranges.h>

#include <cmath>
#include <regex>
#include <set>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/regrid/alignment.hpp"
#include "core/regrid/regridded_source.hpp"
#include "core/text.hpp"
#include "io/files/block_names.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/inputs.hpp"
#include "io/gdal/resample.hpp"
#include "raster/blocks/checksums.hpp"
#include "raster/engine/scratch.hpp"

namespace tessar::blocks {
namespace {

namespace fs = std::filesystem;

/// Returns a raster in which each cell is the number, from 1, of the block whose core contains it.
std::shared_ptr<Source> make_block_numbers(const Manifest& manifest) {
  const auto compute = [tiling = manifest.make_tiling()](const Window& window, std::byte* cells) {
    auto* next = reinterpret_cast<std::uint32_t*>(cells);
    const auto [rows, columns] = tiling.shard;
    for (Index row = window.row; row < window.get_end_row(); ++row) {
      for (Index column = window.column, run = 0; column < window.get_end_column(); column += run) {
        run = std::min(window.get_end_column() - column, columns - column % columns);
        next =
            std::fill_n(next, run, row / rows * tiling.get_column_count() + column / columns + 1);
      }
    }
  };
  auto source = raster::make_computed_layer({}, {CellType::u32}, compute);
  source->grid = manifest.layout.grid;
  source->blocks = {};
  return source;
}

/// The raster that another program has produced from one block.
struct ProcessedFile {
  std::string path;
  std::shared_ptr<Source> source;
};

/// Returns whether `name` is a sidecar, header or log file rather than a raster.
bool is_auxiliary_file(const std::string& name) {
  static const std::set<std::string> extensions{".hdr", ".prj", ".tfw",  ".wld",  ".pgw",
                                                ".jgw", ".xml", ".json", ".log",  ".txt",
                                                ".aux", ".rrd", ".sgrd", ".mgrd", ".qml"};
  return geo::is_sidecar(name) || extensions.contains(io::get_extension(name));
}

/// Opens the one file in `directory` that matches each block of `manifest`, in block order.
std::vector<ProcessedFile> open_processed_files(const Manifest& manifest,
                                                const std::string& directory,
                                                const geo::ReadContext& context) {
  if (!geo::is_directory(directory)) {
    throw IoError("{}: no such directory", option_reference("from", directory));
  }
  const std::regex stem(std::string(io::block_file_prefix) + "[0-9]{4,9}_[0-9]{4,9}");
  std::map<std::string, std::vector<std::string>> by_block;
  for (const std::string& name : io::list_directory(directory)) {
    std::smatch match;
    if (!name.starts_with('.') && !is_auxiliary_file(name) &&
        std::regex_search(name, match, stem)) {
      by_block[match.str() + ".tif"].push_back(name);
    }
  }
  std::vector<ProcessedFile> files;
  for (Index block = 0; block < std::ssize(manifest.blocks); ++block) {
    const std::string name = manifest.format_block_name(block);
    const auto entry = by_block.extract(name);
    if (!entry) {
      throw IoError("{}: {} is missing, and no other file has that in its name", directory, name);
    }
    if (entry.mapped().size() > 1) {
      throw IoError("{}: {} all match the same block; keep only one", directory,
                    fmt::join(entry.mapped(), ", "));
    }
    files.push_back({fs::path(directory) / entry.mapped()[0]});
  }
  if (!by_block.empty()) {
    throw IoError("{}: {} is a foreign block, which the manifest does not list", directory,
                  by_block.begin()->second[0]);
  }
  for_each_index(std::ssize(files), 1 << 10, [&](Index i) {
    files[i].source = geo::open_raster({files[i].path}, {}, context);
    if (!files[i].source) throw IoError("{}: it holds vectors, and no raster", files[i].path);
  });
  return files;
}

/// Returns the band count, types, NoData values and scales as text. All blocks must agree in it.
std::string describe_bands(const Source& source) {
  std::vector<std::string> bands;
  for (const Band& band : source.bands) {
    if (band.role == Band::Role::mask) continue;
    bands.push_back(
        band.format.get_name() +
        (band.nodata ? fmt::format(" with NoData {}", static_cast<double>(*band.nodata)) : "") +
        (band.scale != 1 || band.offset != 0
             ? fmt::format(" scaled by {} and {}", band.scale, band.offset)
             : ""));
  }
  const std::size_t count = bands.size();
  bands.erase(std::ranges::unique(bands).begin(), bands.end());
  return fmt::format("{} of {}", format_count(count, "band"), fmt::join(bands, ", "));
}

/// Returns the window that a processed block's `block_grid` occupies in `full_grid`, or nothing if
/// their cells no longer coincide. `extent` is the block's original window, including its halo.
std::optional<Window> locate_in_raster(const Grid& full_grid, const Window& extent,
                                       const Grid& block_grid) {
  if (block_grid.transform && full_grid.transform) {
    return regrid::compare_grids(block_grid, full_grid).window;
  }
  return regrid::compare_grids(block_grid, full_grid.crop_to(extent)).difference.empty()
             ? std::optional(extent)
             : std::nullopt;
}

/// Returns the output grid for blocks that were resampled or reprojected: `reference`, resized to
/// cover the original `full_grid` or, if the CRS differs or a grid is rotated, all `files`.
Grid compute_changed_grid(const Grid& full_grid, const Grid& reference,
                          const std::vector<ProcessedFile>& files) {
  if (full_grid.transform && reference.transform && !full_grid.transform->is_rotated() &&
      !reference.transform->is_rotated() &&
      (!full_grid.crs || !reference.crs || full_grid.crs->is_equivalent_to(*reference.crs))) {
    const auto locate_cell = [&](Index row, Index column) {
      const Point position = reference.transform->to_cell_coordinates(
          (*full_grid.transform)({static_cast<double>(column), static_cast<double>(row)}));
      return Window{std::llround(position.y), std::llround(position.x), {}};
    };
    return reference.crop_to(locate_cell(0, 0).extend_to_cover(
        locate_cell(full_grid.shape.rows, full_grid.shape.columns)));
  }
  Window bounds = reference.get_full_extent();
  for (const ProcessedFile& file : files) {
    bounds = bounds.extend_to_cover(geo::compute_footprint(file.source->grid, reference));
  }
  return reference.crop_to(bounds);
}

/// Joins the processed blocks into one raster without their halos. Each cell comes from the file
/// whose block's core (the block without its halo) contains that cell.
class ProcessedMosaic final : public Source {
 public:
  ProcessedMosaic(const Manifest& manifest, std::vector<ProcessedFile> files, Progress& progress)
      : files_(std::move(files)), owners_(make_block_numbers(manifest)) {
    const Source& first = *files_[0].source;
    for (const ProcessedFile& file : files_) {
      if (describe_bands(*file.source) == describe_bands(first)) continue;
      throw IoError("{} has {}, and {} has {}", file.path, describe_bands(*file.source),
                    files_[0].path, describe_bands(first));
    }
    metadata_ = select_portable_metadata(files_[0].source->read_metadata());
    std::ranges::copy_if(first.bands, std::back_inserter(bands),
                         [](const Band& band) { return band.role != Band::Role::mask; });
    const auto count_masks = [&] {
      const auto count_bands = [](const ProcessedFile& file) { return file.source->bands.size(); };
      return count_bands(*std::ranges::max_element(files_, {}, count_bands)) - bands.size();
    };
    const bool is_masked = count_masks() > 0;  // Aligning the files adds masks.
    const bool is_incomplete = align_files(manifest, progress);
    const std::optional<ScalarValue> nodata = bands[0].nodata;
    const bool can_mark_nodata = bands.back().role == Band::Role::alpha ||
                                 (nodata && try_convert_value(bands[0].format.type, *nodata));
    blocks = {.shape = {512, 512}};
    if (!is_masked && (!is_incomplete || can_mark_nodata)) return;
    const bool has_mask_per_band = count_masks() > 1;
    for (int index = 0; Band& band : bands) {
      band.mask = static_cast<int>(bands.size()) + (has_mask_per_band ? index++ : 0);
    }
    bands.resize(bands.size() + (has_mask_per_band ? bands.size() : 1), {.role = Band::Role::mask});
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    Matrix<std::uint32_t> owners(window.shape);
    owners_->read_window(window,
                         std::array{BandCells{0, reinterpret_cast<std::byte*>(owners.data())}});
    std::map<std::uint32_t, std::vector<Window>> runs;
    for (Index row = 0; row < owners.get_row_count(); ++row) {
      const auto line = owners.get_row(row);
      for (auto start = line.begin(), end = start; start != line.end(); start = end) {
        end = std::find_if(start, line.end(), [&](std::uint32_t owner) { return owner != *start; });
        runs[*start].push_back(
            {window.row + row, window.column + (start - line.begin()), {1, end - start}});
      }
    }
    if (runs.erase(0) > 0) regrid::fill_with_nodata(bands, window, requested);
    for (const auto& [owner, owner_runs] : runs) {
      copy_runs(*files_[owner - 1].source, owner_runs, window, requested);
    }
  }

  std::vector<Metadata> read_metadata() override { return metadata_; }

 private:
  /// Sets `grid`, and aligns `files_` to it. Returns whether some cells may be covered by no file.
  bool align_files(const Manifest& manifest, Progress& progress) {
    const raster::Tiling tiling = manifest.make_tiling();
    const Grid& full_grid = manifest.layout.grid;
    std::vector<std::optional<Window>> windows;
    windows.reserve(files_.size());
    for (Index block = 0; block < tiling.get_shard_count(); ++block) {
      const ProcessedFile& file = files_[block];
      windows.push_back(locate_in_raster(full_grid, tiling.get_extent(block), file.source->grid));
      add_error_context(file.path, [&] {
        check_position(file.source->grid, windows.back(), full_grid, tiling.get_core(block));
      });
    }
    const bool unchanged = !std::ranges::contains(windows, std::optional<Window>{});
    grid = unchanged ? full_grid : compute_changed_grid(full_grid, files_[0].source->grid, files_);
    if (!unchanged) owners_ = geo::resample_nearest(owners_, grid);
    bool is_incomplete =
        !unchanged && full_grid.crs && grid.crs && !full_grid.crs->is_equivalent_to(*grid.crs);
    std::size_t warped = 0;
    for (Index block = 0; block < tiling.get_shard_count(); ++block) {
      std::shared_ptr<Source>& source = files_[block].source;
      const auto footprint =
          unchanged ? windows[block] : regrid::compare_grids(source->grid, grid).window;
      const Window core = unchanged ? tiling.get_core(block)
                                    : compute_changed_core(full_grid, tiling.get_core(block));
      is_incomplete = is_incomplete || !footprint || footprint->intersect_with(core) != core;
      warped += footprint ? 0 : 1;
      source = footprint ? regrid::make_shifted_source(source, grid, *footprint, false)
                         : geo::resample_nearest(source, grid);
    }
    if (!unchanged) {
      progress.report_note(fmt::format("the blocks' grid has changed; the result has {} x {} cells",
                                       grid.shape.columns, grid.shape.rows));
    }
    if (warped > 0) {
      progress.report_warning(fmt::format(
          "{} not aligned with the first block, and resampled by nearest neighbour; gdalwarp "
          "-tr with -tap aligns all blocks",
          format_count(warped, "block") + (warped > 1 ? " are" : " is")));
    }
    return is_incomplete;
  }

  /// Converts a block's `core` from the original `full_grid` to this source's grid.
  [[nodiscard]] Window compute_changed_core(const Grid& full_grid, const Window& core) const {
    return regrid::compare_grids(compute_changed_grid(full_grid.crop_to(core), grid, {}), grid)
        .window.value_or(grid.get_full_extent());
  }

  /// Throws an IoError unless a processed file lies where its block's `core` is. `position` is its
  /// window in `full_grid`, or empty if its grid has changed.
  static void check_position(const Grid& block_grid, std::optional<Window> position,
                             const Grid& full_grid, const Window& core) {
    if (!position && (!block_grid.transform || !full_grid.is_georeferenced())) {
      throw IoError("its size or control points have changed, and it has no geotransform");
    }
    const Window middle{
        core.row + core.shape.rows / 2, core.column + core.shape.columns / 2, {1, 1}};
    // The file must cover most of the core or, if its grid has changed, the core's central cell.
    const Window expected = position ? core : middle;
    const Window actual = position ? *position : geo::compute_footprint(block_grid, full_grid);
    if (2 * actual.intersect_with(expected).shape.count_cells() <= expected.shape.count_cells()) {
      throw IoError("it does not lie where that block does; is it swapped, or of another raster?");
    }
  }

  /// Copies the row segments `runs` from `file` into the `requested` buffers, which hold `window`.
  void copy_runs(Source& file, const std::vector<Window>& runs, const Window& window,
                 std::span<const BandCells> requested) const {
    Window box = runs[0];
    for (const Window& run : runs) box = box.extend_to_cover(run);
    std::vector<AlignedBuffer> buffers;
    std::vector<BandCells> file_bands;
    for (const BandCells& request : requested) {
      const auto owner = std::ranges::find(bands, request.band, &Band::mask);
      buffers.emplace_back(box.shape.count_cells() * bands[request.band].format.get_cell_bytes());
      file_bands.push_back(
          {owner != bands.end() ? file.bands[owner - bands.begin()].mask.value_or(0) : request.band,
           buffers.back().get_pointer<std::byte>()});
    }
    file.read_window(box, file_bands);
    for (std::size_t i = 0; i < requested.size(); ++i) {
      const int bytes = bands[requested[i].band].format.get_cell_bytes();
      for (const Window& run : runs) {
        const Index start = (run.row - box.row) * box.shape.columns + run.column - box.column;
        copy_overlap(file_bands[i].cells + start * bytes, run, requested[i].cells, window, bytes);
      }
    }
  }

  std::vector<ProcessedFile> files_;
  /// A raster of the number, from 1, of the block that supplies each cell.
  std::shared_ptr<Source> owners_;
  std::vector<Metadata> metadata_;
};

}  // namespace

std::shared_ptr<Source> open_processed_blocks(const std::string& directory,
                                              const std::string& processed, Progress& progress,
                                              const geo::ReadContext& context) {
  const Manifest manifest = read_manifest(directory);
  return std::make_shared<ProcessedMosaic>(
      manifest, open_processed_files(manifest, processed, context), progress);
}

}  // namespace tessar::blocks
