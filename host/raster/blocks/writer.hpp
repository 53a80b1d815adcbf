// Writes a block directory. Workers write the blocks, and the coordinator collects their checksums.
#pragma once

#include <filesystem>

#include "raster/blocks/manifest.hpp"

namespace tessar::blocks {

/// Throws a UsageError unless blocks of `layout` can be stored losslessly in `format`.
void check_lossless(const geo::OutputFormat& format, const geo::RasterLayout& layout);

/// The sink for a block directory. A worker that can access the staging directory writes each block
/// there in a unique subdirectory, because two workers may run the same shard. Any other worker
/// sends the bytes of the block's files.
class BlockWriter final : public Sink {
 public:
  static constexpr const char* kind = "block";
  /// Creates a worker's copy of the sink from the result of `get_mapper_config`.
  static std::unique_ptr<Sink> make_mapper(std::string_view serialized_config);

  /// Creates `directory`. If it is inside `resume_directory`, the blocks are staged there until all
  /// are complete. `format` must have passed `check_lossless`.
  BlockWriter(std::filesystem::path directory, const std::filesystem::path& resume_directory,
              Manifest manifest, geo::OutputFormat format);

  /// Returns the tiling whose shards are the blocks.
  [[nodiscard]] raster::Tiling make_tiling() const;

  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override;
  void finish_shard(PartialResult& result) override;
  void merge_result(PartialResult& result) override;
  [[nodiscard]] bool requires_order() const override { return false; }

  [[nodiscard]] MapperConfig get_mapper_config() const override;
  void serialize_result(PartialResult& result) override;
  void deserialize_result(PartialResult& result) override;
  [[nodiscard]] bool is_result_valid(std::span<const std::string> parts) const override;

  /// Moves the staged blocks into the directory and writes the manifest.
  void commit_blocks();

 private:
  /// Creates a worker's copy of the sink, which writes blocks but does not merge results.
  BlockWriter(std::filesystem::path staging, Manifest manifest, geo::OutputFormat format)
      : staging_(std::move(staging)), manifest_(std::move(manifest)), format_(std::move(format)) {}

  std::filesystem::path directory_;
  std::filesystem::path staging_;  ///< The staging directory, or empty if it is inaccessible.
  /// The name of a file in the staging directory, by which a worker tests its access.
  std::string token_;
  Manifest manifest_;
  geo::OutputFormat format_;
  /// The staged files of each block.
  std::vector<std::vector<std::filesystem::path>> files_;
};

}  // namespace tessar::blocks
