// Adds points and raster footprints to a catalogue, in one transaction.
#pragma once

#include <deque>
#include <functional>

#include "raster/catalogue/database.hpp"
#include "raster/catalogue/geohash.hpp"
#include "raster/catalogue/search.hpp"

namespace tessar::catalogue {

/// A batch of one file's points that fits in the memory limit.
struct PointBatch {
  /// One point, with its row in the file and its time in seconds since 1970.
  struct Entry {
    Geohash key = 0;
    Index row = 0;
    Point point;
    std::optional<std::int64_t> time;
    std::string_view fields;  ///< Each field is terminated by a zero byte.
  };

  std::vector<Entry> entries;
  std::deque<std::string> texts;  ///< Owns the bytes that `Entry::fields` refer to.

  /// Returns the entry for `point`, with its geohash and a longitude from -180 to 180. Throws Error
  /// if `point` is not valid in degrees.
  static Entry make_entry(Index row, Point point);
};

/// A function that passes a file's points to `consume_batch`, and returns the file's columns.
using PointReader =
    std::function<std::vector<io::Column>(const std::function<void(PointBatch&)>& consume_batch)>;

/// Writes to one catalogue. No change takes effect before `commit_transaction`.
class Indexer {
 public:
  /// Creates or opens `path`. Files under `base_directory`, the catalogue's final directory, are
  /// stored with relative paths.
  Indexer(const std::filesystem::path& path, bool is_new, std::filesystem::path base_directory,
          Progress& progress);

  /// Returns `file` relative to the base directory if it is inside, and otherwise absolute.
  [[nodiscard]] std::string to_stored_path(const std::string& file) const;

  /// Returns whether `name` is already indexed with `fingerprint`, which must change whenever the
  /// file or its read options change.
  [[nodiscard]] bool contains_file(const geo::InputName& name,
                                   const std::string& fingerprint) const;

  /// Replaces the entries of `name` with the points from `read`, and returns their number.
  Index add_points(const geo::InputName& name, const std::string& fingerprint,
                   const PointReader& read);
  /// Replaces the entry of the scene's file. `cells` must cover the scene's footprint.
  void add_scene(const Scene& scene, const std::string& fingerprint,
                 std::span<const GeohashCell> cells);

  /// Removes the entries of files that no longer exist, and returns the number of those files.
  Index prune_missing_files();

  void commit_transaction();

 private:
  /// Removes the file's row of the `sources` table, inserts a new one, and returns its id.
  std::int64_t replace_source(const geo::InputName& name, const std::string& fingerprint);
  /// Deletes the indexed file with the id `source`. Its points are deleted at the commit.
  void remove_source(std::int64_t source);

  std::unique_ptr<Database> database_;
  std::filesystem::path base_directory_;
  Progress& progress_;
  std::vector<std::int64_t> removed_point_sources_;
  std::int64_t last_source_id_ = 0;
};

}  // namespace tessar::catalogue
