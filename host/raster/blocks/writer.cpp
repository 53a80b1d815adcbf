#include "raster/blocks/writer.hpp"

#include <cereal/types/map.hpp>
#include <random>
#include <set>

#include "core/error.hpp"
#include "core/serialization.hpp"
#include "io/files/paths.hpp"
#include "raster/blocks/checksums.hpp"

namespace tessar::blocks {
namespace {

namespace fs = std::filesystem;

/// A worker's result for one block: its checksums and its files. These are in the staging
/// subdirectory `staging_name` or, if that is empty, in the parts of the PartialResult.
struct WrittenBlock {
  std::string cells;
  std::string metadata;
  std::string staging_name;
  std::vector<std::pair<std::string, std::uintmax_t>> files;  ///< Names and sizes.
};
TESSAR_SERIALIZABLE(WrittenBlock, cells, metadata, staging_name, files)

/// Returns `format` with a default TIFF layout. It selects strips unless the user has requested
/// tiles, because a block with a halo would leave its last tiles mostly empty.
geo::OutputFormat add_layout_defaults(geo::OutputFormat format, Shape max_shape) {
  if (!format.options.contains("BLOCKXSIZE")) format.options.try_emplace("TILED", "NO");
  const Index strip_rows = std::clamp<Index>((1 << 17) / max_shape.columns, 1, 256);
  format.options.try_emplace("BLOCKYSIZE", std::to_string(format.has_strips() ? strip_rows : 256));
  return format;
}

/// Returns the shape of the TIFF tiles or strips in a block file of shape `block`.
Shape get_storage_block(const geo::OutputFormat& format, Shape block) {
  return format.get_requested_block_shape(block).value_or(block);
}

/// Returns the raster's portable metadata plus the TESSAR_* items of `block`, with zero checksums.
std::vector<Metadata> build_block_metadata(const Manifest& manifest, Index block) {
  std::vector<Metadata> metadata = select_portable_metadata(manifest.layout.metadata);
  if (metadata.empty()) metadata.emplace_back();
  const auto [rows, columns] = manifest.layout.grid.shape;
  const Window core = manifest.make_tiling().get_core(block);
  const Window extent = manifest.make_tiling().get_extent(block);
  std::vector<std::string>& lines = metadata[0][""];
  lines.insert(lines.end(),
               {fmt::format("TESSAR_BLOCK_VERSION={}", format_version),
                fmt::format("TESSAR_RASTER_SIZE={},{}", columns, rows),
                fmt::format("TESSAR_CORE={},{},{},{}", core.column, core.row, core.shape.columns,
                            core.shape.rows),
                fmt::format("TESSAR_HALO={},{},{},{}", core.column - extent.column,
                            core.row - extent.row, extent.get_end_column() - core.get_end_column(),
                            extent.get_end_row() - core.get_end_row())});
  std::ranges::copy(make_checksum_placeholders(), std::back_inserter(lines));
  return metadata;
}

/// A block that is being written, in its own temporary directory under `parent`.
struct StagedBlock {
  StagedBlock(const fs::path& parent, const Manifest& manifest, const geo::OutputFormat& format,
              Index block)
      : directory(parent),
        path(directory.get_path() / manifest.format_block_name(block)),
        checksum(manifest.layout) {
    const Window extent = manifest.make_tiling().get_extent(block);
    const geo::RasterLayout layout{manifest.layout.grid.crop_to(extent), manifest.layout.bands,
                                   manifest.layout.mask_count, false,
                                   build_block_metadata(manifest, block)};
    file = add_error_context(path.filename().string(), [&] {
      return geo::create_raster(path, format, layout, get_storage_block(format, extent.shape));
    });
  }

  io::TemporaryDirectory directory;
  fs::path path;
  CellChecksum checksum;
  std::unique_ptr<geo::RasterWriter> file;
};

}  // namespace

void check_lossless(const geo::OutputFormat& format, const geo::RasterLayout& layout) {
  static const std::set<std::string> lossy{"NBITS", "DISCARD_LSB", "PHOTOMETRIC", "PIXELTYPE",
                                           "ALPHA", "PROFILE",     "ENDIANNESS"};
  for (const auto& [key, value] : format.options) {
    if (lossy.contains(key) || (key == "COMPRESS" && !geo::is_general_lossless_codec(value))) {
      throw UsageError("blocks must be stored losslessly, and {} may change their cells",
                       option_reference("co", fmt::format("{}={}", key, value)));
    }
  }
  if (layout.is_float16) throw UsageError("blocks cannot be Float16; use Float32");
  if (layout.mask_count > 1 && layout.bands.back().colour == "Alpha") {
    throw UsageError("blocks cannot have both an alpha band and a mask for each band");
  }
}

std::unique_ptr<Sink> BlockWriter::make_mapper(std::string_view serialized_config) {
  std::string manifest;
  geo::OutputFormat format{"GTiff"};
  std::string staging;
  std::string token;
  deserialize_into(serialized_config, manifest, format.options, staging, token);
  std::error_code ignored;
  return std::unique_ptr<Sink>(
      new BlockWriter(fs::exists(fs::path(staging) / token, ignored) ? staging : "",
                      Manifest::parse_json(manifest), format));
}

BlockWriter::BlockWriter(fs::path directory, const fs::path& resume_directory, Manifest manifest,
                         geo::OutputFormat format)
    : directory_(std::move(directory)),
      manifest_(std::move(manifest)),
      format_(
          add_layout_defaults(std::move(format), manifest_.make_tiling().get_max_piece_shape())) {
  files_.resize(make_tiling().get_shard_count());
  manifest_.blocks.resize(files_.size());
  const fs::path parent = directory_.parent_path();
  staging_ = (parent.parent_path() == resume_directory ? resume_directory : parent) /
             ("drafts-" + format_hex(compute_hash(directory_.filename().native())));
  fs::create_directory(directory_);
  fs::create_directory(staging_);
  // A resumed job reuses the token file's name, which is part of its stage's key in the journal.
  const std::vector<std::string> names = io::list_directory(staging_);
  const auto token =
      std::ranges::find_if(names, [](const auto& name) { return name.starts_with("token"); });
  token_ = token != names.end() ? *token : fmt::format("token-{:x}", std::random_device{}());
  io::write_bytes(staging_ / token_, {});
}

raster::Tiling BlockWriter::make_tiling() const {
  raster::Tiling tiling = manifest_.make_tiling();
  tiling.output_block = get_storage_block(format_, tiling.get_max_piece_shape());
  return tiling;
}

Sink::MapperConfig BlockWriter::get_mapper_config() const {
  return {kind, serialize_values(Manifest{manifest_.layout, manifest_.partition}.to_json(),
                                 format_.options, staging_.string(), token_)};
}

void BlockWriter::map_window(const Window& window, BandBuffers bands, PartialResult& result) {
  if (!result.value.has_value()) {
    result.value = std::make_shared<StagedBlock>(
        staging_.empty() ? fs::temp_directory_path() : staging_, manifest_, format_, result.shard);
  }
  StagedBlock& block = *std::any_cast<std::shared_ptr<StagedBlock>&>(result.value);
  block.checksum.add_rows(window.shape, bands);
  PartialResult piece{.window = window.make_relative_to(result.window), .bands = bands};
  block.file->map_window(piece.window, bands, piece);
  block.file->merge_result(piece);
}

void BlockWriter::finish_shard(PartialResult& result) {
  const auto block = std::any_cast<std::shared_ptr<StagedBlock>>(result.value);
  const Checksums checksums = add_error_context(block->path.filename().string(), [&] {
    Progress silent;
    block->file->finish_file(silent);
    return write_checksums(block->path, block->checksum.format_hash());
  });
  WrittenBlock written{checksums.cells, checksums.metadata};
  for (const std::string& name : io::list_directory(block->directory.get_path())) {
    written.files.emplace_back(name, fs::file_size(block->directory.get_path() / name));
    if (staging_.empty()) {
      result.parts.push_back(io::read_bytes(block->directory.get_path() / name));
    }
  }
  if (!staging_.empty()) written.staging_name = block->directory.release().filename();
  result.value = std::move(written);
}

void BlockWriter::serialize_result(PartialResult& result) {
  result.parts.push_back(serialize_values(std::any_cast<const WrittenBlock&>(result.value)));
}

void BlockWriter::deserialize_result(PartialResult& result) {
  result.value = deserialize_as<WrittenBlock>(result.parts.back());
}

void BlockWriter::merge_result(PartialResult& result) {
  const auto& written = std::any_cast<const WrittenBlock&>(result.value);
  const Index shard = result.shard;
  manifest_.blocks[shard] = {written.cells, written.metadata};
  files_[shard].clear();  // A pass that restarts on the CPU merges its blocks again.
  for (std::size_t i = 0; i < written.files.size(); ++i) {
    const fs::path name = fs::path(written.files[i].first).filename();
    if (written.staging_name.empty()) {
      add_error_context(name.string(),
                        [&] { io::write_bytes(directory_ / name, {result.parts[i]}); });
    } else {
      files_[shard].push_back(staging_ / fs::path(written.staging_name).filename() / name);
    }
  }
}

bool BlockWriter::is_result_valid(std::span<const std::string> parts) const {
  const auto written = deserialize_as<WrittenBlock>(parts.back());
  return written.staging_name.empty() || std::ranges::all_of(written.files, [&](const auto& file) {
           std::error_code missing;
           return fs::file_size(staging_ / written.staging_name / file.first, missing) ==
                  file.second;
         });
}

void BlockWriter::commit_blocks() {
  for (const auto& files : files_) {
    for (const fs::path& file : files) fs::rename(file, directory_ / file.filename());
  }
  io::write_bytes(get_manifest_path(directory_), {manifest_.to_json()});
  // Renaming the staging directory prevents a late worker from creating more files in it.
  const io::TemporaryDirectory trash(directory_.parent_path().parent_path());
  fs::rename(staging_, trash.get_path() / "drafts");
}

}  // namespace tessar::blocks
