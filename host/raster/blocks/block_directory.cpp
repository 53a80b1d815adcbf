#include "raster/blocks/block_directory.hpp"

#include <fmt/ranges.h>

#include <list>
#include <mutex>
#include <set>

#include "core/error.hpp"
#include "io/files/block_names.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/date_metadata.hpp"
#include "io/gdal/inputs.hpp"
#include "raster/blocks/checksums.hpp"

namespace tessar::blocks {
namespace {

namespace fs = std::filesystem;

/// Returns the layout's bands followed by its masks, as GDAL reports them for a block.
std::vector<Band> list_source_bands(const geo::RasterLayout& layout) {
  std::vector<Band> bands = layout.bands;
  const auto count = static_cast<int>(bands.size());
  const bool alpha = count > 1 && bands.back().colour == "Alpha";
  if (alpha) bands.back().role = Band::Role::alpha;
  for (int band = 0; band < count - (alpha ? 1 : 0); ++band) {
    if (alpha) bands[band].mask = count - 1;
    if (layout.mask_count > 0) bands[band].mask = count + (layout.mask_count > 1 ? band : 0);
  }
  bands.resize(count + layout.mask_count, {.role = Band::Role::mask});
  return bands;
}

/// Returns whether the file is a readable TIFF that stores a block's metadata checksum.
bool has_block_checksum(const std::string& path) {
  try {
    return !read_metadata_checksum(path).stored.empty();
  } catch (const Error&) {
    return false;
  }
}

/// Reads a directory of GeoTIFF blocks as one raster, and verifies each block on its first read. A
/// block has a core, which it alone owns, and a halo that overlaps its neighbours.
class BlockDirectory final : public Source {
 public:
  BlockDirectory(std::string path, geo::ReadContext context)
      : path_(std::move(path)),
        context_(std::move(context)),
        manifest_(read_manifest(path_)),
        tiling_(manifest_.make_tiling()),
        checks_(tiling_.get_shard_count()) {
    grid = manifest_.layout.grid;
    bands = list_source_bands(manifest_.layout);
    geo::read_dates(manifest_.layout.metadata, *this);
    // Splits blocks of over 4 Mi cells into strips, which are read separately after verification.
    const Shape size = manifest_.partition.size;
    const Index rows = std::max<Index>(1, (4 << 20) / size.columns / 256) * 256;
    blocks = {.shape = {size.count_cells() > 4 << 20 ? std::min(rows, size.rows) : size.rows,
                        size.columns},
              .is_striped = tiling_.get_column_count() == 1,
              .has_file_per_block = true};
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    read_into_region(window, requested, window);
  }

  bool read_into_region(const Window& window, std::span<const BandCells> requested,
                        const Window& region) override {
    for (const auto& [block, part] : split_by_block(window)) {
      add_error_context(get_block_path(block), [&] { read_part(block, part, requested, region); });
    }
    return true;
  }

  bool has_window_files(const Window& window) override {
    return std::ranges::all_of(split_by_block(window),
                               [&](const auto& part) { return has_block_file(part.first); });
  }

  std::vector<Metadata> read_metadata() override { return manifest_.layout.metadata; }

  [[nodiscard]] const Partition& get_partition() const { return manifest_.partition; }

  /// Throws an IoError for an unlisted block file or, with `require_all`, for a missing one.
  void check_files(bool require_all) {
    std::set<std::string> unlisted(list_files().begin(), list_files().end());
    std::vector<std::string> missing;
    for (Index block = 0; block < tiling_.get_shard_count(); ++block) {
      if (unlisted.erase(manifest_.format_block_name(block)) == 0) {
        missing.push_back(manifest_.format_block_name(block));
      }
    }
    if (const std::size_t count = missing.size(); require_all && count > 0) {
      missing.resize(std::min<std::size_t>(count, 5));
      throw IoError(
          "{}: {}{} {} missing", path_, fmt::join(missing, ", "),
          count > missing.size() ? fmt::format(" and {} more", count - missing.size()) : "",
          count > 1 ? "are" : "is");
    }
    for (const std::string& name : unlisted) {
      const std::string file = fs::path(path_) / name;
      if (io::get_extension(name) != ".tif") continue;
      if (name.starts_with(io::block_file_prefix) || has_block_checksum(file)) {
        throw IoError(
            "{}: a foreign block, which the manifest does not list; move it out of the directory",
            file);
      }
    }
  }

 private:
  /// Whether one block's cell checksum has been verified. The mutex is held during verification.
  struct BlockCheck {
    std::mutex mutex;
    bool passed = false;
  };

  [[nodiscard]] std::string get_block_path(Index block) const {
    return fs::path(path_) / manifest_.format_block_name(block);
  }

  /// Returns the sorted file names in the directory, which is listed only once.
  const std::vector<std::string>& list_files() {
    std::call_once(listed_, [&] { names_ = io::list_directory(path_); });
    return names_;
  }

  // Returns whether the block's file exists. Without a directory listing, as on some HTTP servers,
  // every block is assumed to exist.
  bool has_block_file(Index block) {
    return list_files().empty() ||
           std::ranges::binary_search(list_files(), manifest_.format_block_name(block));
  }

  /// Returns the blocks to read for `window`, each with its part: one block if its halo covers the
  /// window, and otherwise the cores of several.
  [[nodiscard]] std::vector<std::pair<Index, Window>> split_by_block(const Window& window) const {
    const auto block_at = [&](Index row, Index column) {
      return row / tiling_.shard.rows * tiling_.get_column_count() + column / tiling_.shard.columns;
    };
    const Index middle =
        block_at(window.row + window.shape.rows / 2, window.column + window.shape.columns / 2);
    if (tiling_.get_extent(middle).intersect_with(window) == window) return {{middle, window}};
    std::vector<std::pair<Index, Window>> parts;
    for (Index row = window.row; row < window.get_end_row();
         row = parts.back().second.get_end_row()) {
      for (Index column = window.column; column < window.get_end_column();
           column = parts.back().second.get_end_column()) {
        parts.emplace_back(block_at(row, column),
                           tiling_.get_core(block_at(row, column)).intersect_with(window));
      }
    }
    return parts;
  }

  /// Throws an IoError unless the block's metadata checksum matches its file and the manifest.
  void check_metadata(Index block) const {
    const Checksums& listed = manifest_.blocks[block];
    const auto [stored, actual] = read_metadata_checksum(get_block_path(block));
    if (stored.empty()) {
      throw IoError(
          "a foreign file without a block's checksums; use merge with {} for blocks that another "
          "program has written",
          option_reference("from"));
    }
    if (stored != listed.metadata) {
      const auto other = std::ranges::find(manifest_.blocks, stored, &Checksums::metadata);
      if (other == manifest_.blocks.end()) {
        throw IoError("a foreign block, from another raster or block size");
      }
      throw IoError("swapped: it is the block {}",
                    manifest_.format_block_name(other - manifest_.blocks.begin()));
    }
    if (actual != stored) {
      throw IoError("its georeferencing or metadata have changed since it was written");
    }
  }

  /// Opens a block and verifies its metadata. The most recent blocks stay open for later shards.
  std::shared_ptr<Source> open_block(Index block) {
    constexpr std::size_t max_open_blocks = 64;
    {
      const std::scoped_lock lock(mutex_);
      const auto found =
          std::ranges::find(open_blocks_, block, &decltype(open_blocks_)::value_type::first);
      if (found != open_blocks_.end()) return found->second;
    }
    if (!has_block_file(block)) throw IoError("the block is missing");
    check_metadata(block);
    std::shared_ptr<Source> file =
        geo::open_tiff_cells(get_block_path(block), manifest_.layout.mask_count > 1, context_);
    const auto same_type = [](const Band& a, const Band& b) { return a.format == b.format; };
    if (file->grid.shape != tiling_.get_extent(block).shape ||
        !std::ranges::equal(file->bands, bands, same_type)) {
      throw IoError("its bands or masks have changed since it was written");
    }
    const std::scoped_lock lock(mutex_);
    open_blocks_.emplace_front(block, file);
    if (open_blocks_.size() > max_open_blocks) open_blocks_.pop_back();
    return file;
  }

  /// Reads `part` of a block in strips of rows, into buffers that hold `region`. The first call
  /// reads all bands of the entire block, to verify its cell checksum.
  void read_part(Index block, const Window& part, std::span<const BandCells> requested,
                 const Window& region) {
    std::unique_lock lock(checks_[block].mutex);
    const std::shared_ptr<Source> file = open_block(block);
    std::optional<CellChecksum> checksum;
    std::vector<BandCells> planes;
    if (checks_[block].passed) {
      lock.unlock();
      planes.assign_range(requested);
    } else {
      checksum.emplace(manifest_.layout);
      for (int band = 0; band < std::ssize(bands); ++band) planes.push_back({band});
    }
    const Window extent = tiling_.get_extent(block);
    const Window window = checksum ? extent : part;
    const auto get_cell_bytes = [&](const BandCells& plane) {
      return bands[plane.band].format.get_cell_bytes();
    };
    Index row_bytes = 0;
    for (const BandCells& plane : planes) row_bytes += window.shape.columns * get_cell_bytes(plane);
    const Index unit = file->blocks.shape.rows;
    const Index rows = std::max<Index>(1, (1 << 19) / row_bytes / unit) * unit;
    const Index strip_cells = std::min(rows, window.shape.rows) * window.shape.columns;
    thread_local std::vector<std::vector<std::byte>> buffers;
    buffers.resize(std::max(buffers.size(), planes.size()));
    std::vector<std::byte*> cells;
    for (auto [plane, buffer] : std::views::zip(planes, buffers)) {
      buffer.resize(std::max<std::size_t>(buffer.size(), strip_cells * get_cell_bytes(plane)));
      cells.push_back(plane.cells = buffer.data());
    }

    for (Index top = window.row - (window.row - extent.row) % rows; top < window.get_end_row();
         top += rows) {
      const Window strip =
          window.intersect_with({top, window.column, {rows, window.shape.columns}});
      file->read_window(strip.make_relative_to(extent), planes);
      if (checksum) checksum->add_rows(strip.shape, cells);
      const Window overlap = strip.intersect_with(part);
      for (std::size_t i = 0; i < requested.size(); ++i) {
        const std::byte* source = cells[checksum ? requested[i].band : i];
        const int bytes = get_cell_bytes(requested[i]);
        for (Index row = overlap.row; row < overlap.get_end_row(); ++row) {
          const Index start =
              (row - strip.row) * strip.shape.columns + overlap.column - strip.column;
          copy_overlap(source + start * bytes, {row, overlap.column, {1, overlap.shape.columns}},
                       requested[i].cells, region, bytes);
        }
      }
    }
    if (!checksum) return;
    if (checksum->format_hash() != manifest_.blocks[block].cells) {
      throw IoError(
          "its cells have changed since it was written; use merge with {} for blocks that were "
          "changed on purpose",
          option_reference("from"));
    }
    checks_[block].passed = true;
  }

  std::string path_;
  geo::ReadContext context_;
  Manifest manifest_;
  raster::Tiling tiling_;
  std::vector<BlockCheck> checks_;
  std::once_flag listed_;
  std::vector<std::string> names_;
  std::mutex mutex_;
  std::list<std::pair<Index, std::shared_ptr<Source>>> open_blocks_;
};

}  // namespace

std::optional<std::string> find_block_directory(const std::string& path) {
  const bool is_manifest = fs::path(path).filename() == io::manifest_file_name;
  if (!is_manifest && !geo::is_directory(path)) return std::nullopt;
  std::string directory = is_manifest ? fs::path(path).parent_path().string() : path;
  if (directory.empty()) directory = ".";
  // An upload that has not finished leaves the old blocks in the backup.
  std::string backup = fs::path(directory) / io::backup_directory_name;
  if (io::exists(get_manifest_path(backup))) return backup;
  return is_manifest || io::exists(get_manifest_path(directory)) ? std::optional(directory)
                                                                 : std::nullopt;
}

std::shared_ptr<Source> open_block_directory(const std::string& directory,
                                             const geo::ReadContext& context) {
  return std::make_shared<BlockDirectory>(directory, context);
}

std::optional<Partition> get_partition(const Source& source) {
  const auto* directory = dynamic_cast<const BlockDirectory*>(&source);
  return directory != nullptr ? std::optional(directory->get_partition()) : std::nullopt;
}

void check_files(Source& source, bool require_all) {
  if (auto* directory = dynamic_cast<BlockDirectory*>(&source)) directory->check_files(require_all);
}

}  // namespace tessar::blocks
