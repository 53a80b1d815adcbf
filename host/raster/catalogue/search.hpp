// Finds a catalogue's points and rasters by region, time or distance.
#pragma once

#include <filesystem>
#include <limits>

#include "core/calendar.hpp"
#include "core/memory_limit.hpp"
#include "io/gdal/inputs.hpp"
#include "io/tables/table.hpp"

namespace tessar::stac {
struct Asset;
}

namespace tessar::catalogue {

/// Returns whether `path` is a file with a catalogue's SQLite header.
bool is_catalogue(const std::filesystem::path& path);

/// An inclusive range of seconds since 1970. The default is unbounded.
struct TimeRange {
  std::int64_t first = std::numeric_limits<std::int64_t>::min();
  std::int64_t last = std::numeric_limits<std::int64_t>::max();

  bool operator==(const TimeRange&) const = default;

  /// Returns whether the interval `from` to `to` overlaps this range. An interval with a missing
  /// end overlaps only the unbounded range.
  [[nodiscard]] bool has_overlap(std::optional<std::int64_t> from,
                                 std::optional<std::int64_t> to) const {
    return from && to ? *from <= last && *to >= first : *this == TimeRange{};
  }
};

/// The criteria of a catalogue search.
struct Query {
  std::string region;  ///< A Region's WKB, or empty for the entire Earth.
  TimeRange time_range;
  Point centre;
  Index nearest_count = 0;  ///< If not zero, finds only this many points, nearest to `centre`.
  Index max_records = std::numeric_limits<Index>::max();  ///< Further matches are only counted.
};

/// An indexed raster, with the times of its first and last layers.
struct Scene {
  geo::InputName name;
  std::optional<Time> first_time;
  std::optional<Time> last_time;
  std::string footprint;  ///< As WKB.
  /// With `offset`, the value that the scene's list gave in place of the file's own.
  std::optional<double> scale;
  std::optional<double> offset;
  std::shared_ptr<const stac::Asset> asset;  ///< Set if a STAC item lists the scene.
};

/// Returns the matching rasters, sorted by time and then by name.
std::vector<Scene> find_scenes(const std::string& path, const Query& query);

/// The matches of one query in one catalogue.
struct SearchResult {
  /// The source of a group of matches: one file of points, or all rasters if `name` is empty.
  struct Origin {
    std::string name;
    std::vector<io::Column> columns;
  };

  /// One matching point or raster. `SearchResult::text` holds its zero-terminated fields at
  /// `text_offset`, followed by a raster's WKB footprint. `metres` is its distance from
  /// `Query::centre` in a nearest-point search.
  struct Record {
    std::size_t origin = 0;
    Point point;
    double metres = 0;
    std::size_t text_offset = 0;
    std::uint32_t field_bytes = 0;
    std::uint32_t footprint_bytes = 0;
  };

  /// The numbers of geohash cells and rows that a search visited.
  struct Counts {
    std::vector<std::string> first_cells;  ///< The first scanned cells, for the explanation.
    Index inner_cells = 0;
    Index border_cells = 0;
    Index scanned = 0;
    Index tested = 0;
    Index kept = 0;
    Index undated = 0;  ///< Rows that were rejected only because they have no date.
  };

  std::vector<Origin> origins;
  std::vector<Record> records;  ///< Rasters, then points by geohash or distance.
  std::string text;
  Counts counts;

  [[nodiscard]] std::string_view get_fields(const Record& record) const {
    return std::string_view(text).substr(record.text_offset, record.field_bytes);
  }
  [[nodiscard]] std::string_view get_footprint(const Record& record) const {
    return std::string_view(text).substr(record.text_offset + record.field_bytes,
                                         record.footprint_bytes);
  }
};

/// Returns the points and rasters of the catalogue at `path` that match `query`. Throws IoError if
/// the catalogue cannot be read, and MemoryError if the matches exceed `memory`.
SearchResult search_catalogue(const std::string& path, const Query& query,
                              const MemoryLimit& memory, Progress& progress);

}  // namespace tessar::catalogue
