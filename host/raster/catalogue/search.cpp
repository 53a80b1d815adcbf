// Searches the tree of geohash cells. A cell outside the region is skipped, one inside it is
// accepted without tests, and one on its boundary is split while it has many rows.
#include "raster/catalogue/search.hpp"

#include <map>
#include <queue>
#include <set>

#include "core/error.hpp"
#include "core/regrid/sphere.hpp"
#include "io/files/paths.hpp"
#include "raster/catalogue/database.hpp"
#include "raster/catalogue/region.hpp"

namespace tessar::catalogue {
namespace {

using Coverage = Region::Coverage;

/// The row count above which a geohash cell on the region's boundary is split. Testing this many
/// points costs about as much as classifying the cell's children.
constexpr int split_threshold = 256;

/// Runs one query on one catalogue.
class Searcher {
 public:
  Searcher(const std::string& path, const Query& query, Progress& progress)
      : path_(path),
        database_(path, Database::OpenMode::read),
        query_(query),
        progress_(progress),
        region_(query.region.empty() ? nullptr : std::make_unique<Region>(query.region)) {}

  /// Returns the indexed rasters that match the query's region and time, sorted by time and name.
  std::vector<Scene> collect_scenes() {
    std::set<std::int64_t> candidate_ids;
    Statement in_cell = database_.prepare_sql(
        "SELECT source FROM footprint_cells WHERE geohash BETWEEN ?1 AND ?2 AND length BETWEEN ?3 "
        "AND ?4");
    const auto add = [&](const GeohashCell& cell, bool with_descendants) {
      in_cell.bind_values(cell.first_key, with_descendants ? cell.get_last_key() : cell.first_key,
                          cell.length, with_descendants ? GeohashCell::max_length : cell.length);
      while (in_cell.fetch_row()) candidate_ids.insert(in_cell.get_integer(0));
    };
    visit_cells(
        "SELECT 1 FROM footprint_cells WHERE geohash BETWEEN ?1 AND ?2 LIMIT 1 OFFSET ?3",
        [&](const GeohashCell& cell, bool /*is_interior*/) { add(cell, true); },
        [&](const GeohashCell& cell) { add(cell, false); });

    std::vector<Scene> found;
    Statement source = database_.prepare_sql(
        fmt::format(
            "SELECT file, part, first_time, last_time, footprint, {} FROM sources WHERE id = ?1",
            database_.has_scale_columns() ? "scale, offset" : "NULL, NULL")
            .c_str());
    const auto to_time = [](std::int64_t seconds) { return Time(std::chrono::seconds(seconds)); };
    const auto is_inside = [&] { return region_->test_intersection(source.get_bytes(4)); };
    for (const std::int64_t id : candidate_ids) {
      if (!source.bind_values(id).fetch_row()) continue;
      const auto first = source.get_optional_integer(2);
      const auto last = source.get_optional_integer(3);
      if (!accept_row(first, last, !region_, is_inside)) continue;
      found.push_back({read_name(source), first.transform(to_time), last.transform(to_time),
                       std::string(source.get_bytes(4)), source.get_optional_double(5),
                       source.get_optional_double(6)});
    }
    std::ranges::sort(found, {}, [](const Scene& scene) {
      return std::tie(scene.first_time, scene.name.file, scene.name.part);
    });
    return found;
  }

  /// Returns all rasters and points that match the query. Throws if they exceed `memory`.
  SearchResult collect_matches(const MemoryLimit& memory) && {
    memory_ = memory;
    if (query_.nearest_count == 0 &&
        database_.prepare_sql("SELECT 1 FROM footprint_cells").fetch_row()) {
      add_scenes();
    }
    Statement sources = database_.prepare_sql(
        "SELECT file, part, id, columns FROM sources WHERE columns NOT NULL ORDER BY id");
    while (sources.fetch_row()) {
      origins_[sources.get_integer(2)] = matches_.origins.size();
      matches_.origins.push_back(
          {read_name(sources).to_string(), parse_columns(sources.get_bytes(3))});
    }
    if (query_.nearest_count > 0) {
      add_nearest();
    } else if (!origins_.empty()) {
      visit_cells(
          dense_cell_sql,
          [&](const GeohashCell& cell, bool is_interior) {
            scan_points(cell, is_interior, [&](Point point) {
              add_record(get_origin_index(), point, 0, points_.get_bytes(4));
            });
          },
          [](const GeohashCell& /*cell*/) {});
    }
    return std::move(matches_);
  }

 private:
  static constexpr const char* dense_cell_sql =
      "SELECT 1 FROM points WHERE geohash BETWEEN ?1 AND ?2 LIMIT 1 OFFSET ?3";

  /// Returns the file and part in the first two columns of `row`, with a relative path resolved.
  [[nodiscard]] geo::InputName read_name(const Statement& row) const {
    geo::InputName name{std::string(row.get_bytes(0)), std::string(row.get_bytes(1))};
    if (name.file.starts_with('/') || io::is_gdal_name(name.file)) return name;
    const std::filesystem::path path(path_);
    name.file = (is_symlink(path) ? io::resolve_path(path_) : path).parent_path() / name.file;
    return name;
  }

  /// Returns whether none, some or all of `cell` lies in the query's region.
  [[nodiscard]] Coverage classify_cell(const GeohashCell& cell) const {
    return region_ ? region_->classify_box(cell.get_box()) : Coverage::all;
  }

  /// Returns whether `cell` has children and more than `split_threshold` rows, which the SQL
  /// statement `dense_cell` tests.
  static bool should_split(Statement& dense_cell, const GeohashCell& cell) {
    return cell.length < GeohashCell::max_length &&
           dense_cell.bind_values(cell.first_key, cell.get_last_key(), split_threshold).fetch_row();
  }

  /// Walks the geohash cells that intersect the region, in key order. Calls `visit_parent` for each
  /// cell that is split, and `visit_leaf` for each of the others.
  template <class VisitLeaf, class VisitParent>
  void visit_cells(const char* density_sql, const VisitLeaf& visit_leaf,
                   const VisitParent& visit_parent) {
    Statement dense_cell = database_.prepare_sql(density_sql);
    for (std::vector<GeohashCell> pending{{}}; !pending.empty();) {
      const GeohashCell cell = pending.back();
      pending.pop_back();
      const Coverage coverage = classify_cell(cell);
      if (coverage == Coverage::none) continue;
      if (coverage == Coverage::all || !should_split(dense_cell, cell)) {
        count_cell(cell, coverage);
        visit_leaf(cell, coverage == Coverage::all);
        continue;
      }
      visit_parent(cell);
      for (int digit = GeohashCell::child_count - 1; digit >= 0; --digit) {
        pending.push_back(cell.get_child(digit));
      }
    }
  }

  /// Records a scanned geohash cell for the `explain` option.
  void count_cell(const GeohashCell& cell, Coverage coverage) {
    constexpr std::size_t max_listed = 12;
    SearchResult::Counts& counts = matches_.counts;
    ++(coverage == Coverage::all ? counts.inner_cells : counts.border_cells);
    if (counts.first_cells.size() < max_listed) {
      counts.first_cells.push_back(cell.to_string() + '*');
    }
  }

  /// Returns whether a row with the times `first` to `last` matches, and updates the counts.
  /// `inside` tests the row against the region, and is skipped if `is_interior` is set.
  template <class Test>
  bool accept_row(std::optional<std::int64_t> first, std::optional<std::int64_t> last,
                  bool is_interior, const Test& inside) {
    SearchResult::Counts& counts = matches_.counts;
    if (++counts.scanned % 4096 == 0) progress_.report_progress(0);
    const bool in_time = query_.time_range.has_overlap(first, last);
    if (!in_time && first) return false;
    counts.tested += is_interior ? 0 : 1;
    if (!is_interior && !inside()) return false;
    counts.undated += in_time ? 0 : 1;
    return in_time;
  }

  /// Calls `visit_leaf` for each accepted point of `cell`, while `points_` is at that row.
  template <class VisitLeaf>
  void scan_points(const GeohashCell& cell, bool is_interior, const VisitLeaf& visit_leaf) {
    for (points_.bind_values(cell.first_key, cell.get_last_key()); points_.fetch_row();) {
      const Point point{points_.get_double(1), points_.get_double(2)};
      const auto time = points_.get_optional_integer(3);
      if (accept_row(time, time, is_interior, [&] { return region_->contains_point(point); })) {
        visit_leaf(point);
      }
    }
  }

  /// Returns the index in `matches_.origins` of the file that the current point came from.
  [[nodiscard]] std::size_t get_origin_index() const {
    const auto found = origins_.find(points_.get_integer(0));
    if (found == origins_.end()) throw IoError("the catalogue is damaged: a point has no source");
    return found->second;
  }

  /// Counts a match, and stores it unless there are already `query_.max_records`.
  void add_record(std::size_t origin, Point point, double metres, std::string_view fields,
                  std::string_view footprint = {}) {
    if (++matches_.counts.kept > query_.max_records) return;
    matches_.records.push_back({origin, point, metres, matches_.text.size(),
                                static_cast<std::uint32_t>(fields.size()),
                                static_cast<std::uint32_t>(footprint.size())});
    matches_.text.append(fields).append(footprint);
    if (matches_.records.size() % 4096 != 0) return;
    memory_.require_bytes(
        3.0 * static_cast<double>(matches_.text.size() +
                                  matches_.records.size() * sizeof(SearchResult::Record)),
        "the list of matches");
  }

  /// Adds a record with the path, times and footprint of each matching raster to `matches_`.
  void add_scenes() {
    using enum io::Column::Type;
    matches_.origins.push_back({"", {{"path", text}, {"time", datetime}, {"end", datetime}}});
    const std::vector<Scene> scenes = collect_scenes();
    // With these columns, the table is a list of rasters that reads as the catalogue does.
    const bool has_scales =
        std::ranges::any_of(scenes, [](const Scene& scene) { return scene.scale || scene.offset; });
    if (has_scales) {
      std::vector<io::Column>& columns = matches_.origins.back().columns;
      columns.insert(columns.end(), {{"scale", real}, {"offset", real}});
    }
    const auto to_text = [](std::optional<double> number) {
      return number ? fmt::format("{}", *number) : "";
    };
    const auto to_iso = [](std::optional<Time> time) {
      return time ? Date{*time}.format_iso() : "";
    };
    for (const Scene& scene : scenes) {
      std::string fields = fmt::format("{1}{0}{2}{0}{3}{0}", '\0', scene.name.to_string(),
                                       to_iso(scene.first_time), to_iso(scene.last_time));
      if (has_scales) {
        fields += fmt::format("{1}{0}{2}{0}", '\0', to_text(scene.scale), to_text(scene.offset));
      }
      add_record(0, {}, 0, fields, scene.footprint);
    }
  }

  /// Adds the points nearest to `query_.centre`, by a best-first search of the geohash tree.
  void add_nearest() {
    /// A geohash cell or a point in the heap, which pops the smallest distance first.
    struct Candidate {
      double metres = 0;
      Index sequence_number = -1;  ///< The scan order, which breaks ties; -1 for a cell.
      GeohashCell cell;
      std::size_t origin = 0;
      Point point;
      std::string fields;

      bool operator<(const Candidate& other) const {
        return std::tie(metres, sequence_number) > std::tie(other.metres, other.sequence_number);
      }
    };
    Statement dense_cell = database_.prepare_sql(dense_cell_sql);
    std::priority_queue<Candidate> heap;
    for (heap.emplace(); !heap.empty() && matches_.counts.kept < query_.nearest_count;) {
      const Candidate next = heap.top();
      heap.pop();
      if (next.sequence_number >= 0) {
        add_record(next.origin, next.point, next.metres, next.fields);
        continue;
      }
      const Coverage coverage = classify_cell(next.cell);
      if (coverage == Coverage::none) continue;
      if (should_split(dense_cell, next.cell)) {
        for (int digit = 0; digit < GeohashCell::child_count; ++digit) {
          heap.push({next.cell.get_child(digit).get_box().compute_distance(query_.centre), -1,
                     next.cell.get_child(digit)});
        }
        continue;
      }
      count_cell(next.cell, coverage);
      scan_points(next.cell, coverage == Coverage::all, [&](Point point) {
        const double metres = regrid::compute_distance_metres(query_.centre, point);
        heap.push({metres, matches_.counts.scanned, next.cell, get_origin_index(), point,
                   std::string(points_.get_bytes(4))});
      });
    }
  }

  std::string path_;
  Database database_;
  const Query& query_;
  Progress& progress_;
  std::unique_ptr<Region> region_;
  Statement points_ = database_.prepare_sql(
      "SELECT source, longitude, latitude, time, fields FROM points WHERE geohash BETWEEN ?1 AND "
      "?2");
  /// Maps an id in the `sources` table to its index in `matches_.origins`.
  std::map<std::int64_t, std::size_t> origins_;
  MemoryLimit memory_{HUGE_VAL};
  SearchResult matches_;
};

}  // namespace

std::vector<Scene> find_scenes(const std::string& path, const Query& query) {
  Progress silent;
  return add_error_context(path, [&] { return Searcher(path, query, silent).collect_scenes(); });
}

SearchResult search_catalogue(const std::string& path, const Query& query,
                              const MemoryLimit& memory, Progress& progress) {
  return add_error_context(path,
                           [&] { return Searcher(path, query, progress).collect_matches(memory); });
}

}  // namespace tessar::catalogue
