#include "raster/catalogue/indexer.hpp"

#include <fmt/ranges.h>
#include <oneapi/tbb/parallel_sort.h>

#include <cmath>

#include "core/error.hpp"
#include "io/files/paths.hpp"

namespace tessar::catalogue {

PointBatch::Entry PointBatch::make_entry(Index row, Point point) {
  if (const bool is_valid = std::abs(point.x) <= 360 && std::abs(point.y) <= 90; !is_valid) {
    throw Error(
        "{}, {} is not a valid longitude and latitude; give the coordinate system with {}, or the "
        "column order with {}",
        point.x, point.y, option_reference("crs"), option_reference("columns"));
  }
  if (std::abs(point.x) > 180) point.x -= std::copysign(360, point.x);
  return {compute_geohash(point), row, point};
}

Indexer::Indexer(const std::filesystem::path& path, bool is_new,
                 std::filesystem::path base_directory, Progress& progress)
    : database_(std::make_unique<Database>(
          path, is_new ? Database::OpenMode::create : Database::OpenMode::update)),
      base_directory_(std::move(base_directory)),
      progress_(progress) {
  Statement last = database_->prepare_sql("SELECT max(id) FROM sources");
  if (last.fetch_row()) last_source_id_ = last.get_integer(0);
}

std::string Indexer::to_stored_path(const std::string& file) const {
  if (io::is_virtual_path(file) || !io::exists(file)) return file;
  // A symbolic link keeps its own file name, which may contain the date and the band.
  std::filesystem::path normalized = std::filesystem::absolute(file).lexically_normal();
  if (!normalized.has_filename()) normalized = normalized.parent_path();
  const auto full = io::resolve_path(normalized.parent_path()) / normalized.filename();
  const auto relative = full.lexically_relative(base_directory_);
  return *relative.begin() == ".." || relative.native().contains(':') ? full : relative;
}

bool Indexer::contains_file(const geo::InputName& name, const std::string& fingerprint) const {
  return database_->run_sql("SELECT 1 FROM sources WHERE file = ?1 AND part = ?2 AND stamp = ?3",
                            to_stored_path(name.file), name.part, fingerprint);
}

void Indexer::remove_source(std::int64_t source) {
  if (database_->run_sql("SELECT 1 FROM sources WHERE id = ?1 AND count > 0", source)) {
    removed_point_sources_.push_back(source);
  }
  database_->run_sql("DELETE FROM footprint_cells WHERE source = ?1", source);
  database_->run_sql("DELETE FROM sources WHERE id = ?1", source);
}

std::int64_t Indexer::replace_source(const geo::InputName& name, const std::string& fingerprint) {
  const std::string file = to_stored_path(name.file);
  Statement old = database_->prepare_sql("SELECT id FROM sources WHERE file = ?1 AND part = ?2");
  if (old.bind_values(file, name.part).fetch_row()) remove_source(old.get_integer(0));
  database_->run_sql("INSERT INTO sources(id, file, part, stamp) VALUES (?1, ?2, ?3, ?4)",
                     ++last_source_id_, file, name.part, fingerprint);
  return last_source_id_;
}

Index Indexer::add_points(const geo::InputName& name, const std::string& fingerprint,
                          const PointReader& read) {
  const std::int64_t source = replace_source(name, fingerprint);
  Statement insert =
      database_->prepare_sql("INSERT INTO points VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)");
  Index count = 0;
  const std::vector<io::Column> columns = read([&](PointBatch& batch) {
    // Inserting in key order writes each B-tree page once.
    tbb::parallel_sort(batch.entries, [](const auto& a, const auto& b) {
      return std::tie(a.key, a.row) < std::tie(b.key, b.row);
    });
    progress_.begin_stage("indexing " + name.to_string());
    constexpr Index progress_interval = 1 << 14;
    for (const auto& [key, row, point, time, fields] : batch.entries) {
      insert.bind_values(key, source, row, point.x, point.y, time, Blob{fields}).fetch_row();
      if (++count % progress_interval == 0) {
        progress_.report_progress(progress_interval / static_cast<double>(batch.entries.size()));
      }
    }
    batch = {};
  });
  database_->run_sql("UPDATE sources SET count = ?2, columns = ?3 WHERE id = ?1", source, count,
                     serialize_columns(columns));
  return count;
}

void Indexer::add_scene(const Scene& scene, const std::string& fingerprint,
                        std::span<const GeohashCell> cells) {
  const std::int64_t source = replace_source(scene.name, fingerprint);
  const auto to_seconds = [](Time time) -> std::int64_t { return time.time_since_epoch().count(); };
  database_->run_sql(
      "UPDATE sources SET first_time = ?2, last_time = ?3, footprint = ?4 WHERE id = ?1", source,
      scene.first_time.transform(to_seconds), scene.last_time.transform(to_seconds),
      Blob{scene.footprint});
  if (scene.scale || scene.offset) {
    if (!database_->has_scale_columns()) {
      database_->execute_sql(
          "ALTER TABLE sources ADD COLUMN scale REAL; ALTER TABLE sources ADD COLUMN offset REAL");
    }
    database_->run_sql("UPDATE sources SET scale = ?2, offset = ?3 WHERE id = ?1", source,
                       scene.scale, scene.offset);
  }
  Statement insert = database_->prepare_sql("INSERT INTO footprint_cells VALUES (?1, ?2, ?3)");
  for (const GeohashCell& cell : cells) {
    insert.bind_values(cell.first_key, cell.length, source).fetch_row();
  }
}

Index Indexer::prune_missing_files() {
  std::vector<std::int64_t> missing;
  for (Statement row = database_->prepare_sql("SELECT id, file FROM sources"); row.fetch_row();) {
    const std::string_view file = row.get_bytes(1);
    if (!io::is_gdal_name(file) && !io::exists(base_directory_ / file)) {
      missing.push_back(row.get_integer(0));
    }
  }
  for (const std::int64_t source : missing) remove_source(source);
  return std::ssize(missing);
}

void Indexer::commit_transaction() {
  // One table scan deletes the points of all removed files.
  if (!removed_point_sources_.empty()) {
    database_->execute_sql(fmt::format("DELETE FROM points WHERE source IN ({})",
                                       fmt::join(removed_point_sources_, ",")));
  }
  progress_.report_progress(0);
  database_->execute_sql("COMMIT");
  database_.reset();
}

}  // namespace tessar::catalogue
