#include "raster/commands/index_command.hpp"

#include <fmt/ranges.h>

#include "core/parallel.hpp"
#include "io/files/file_status.hpp"
#include "io/tables/dates.hpp"
#include "io/tables/layer_list.hpp"
#include "raster/blocks/block_directory.hpp"
#include "raster/catalogue/region.hpp"
#include "raster/commands/point_table.hpp"
#include "raster/commands/stac_inputs.hpp"

namespace tessar::calc {
namespace {

/// A file to index. `scene` and `cells` hold a raster's footprint and its geohash cover.
struct SourceFile {
  geo::InputName name;
  io::ListedLayer listed;  ///< The time, scale and offset that a list gives the file.
  std::string fingerprint;
  std::optional<catalogue::Scene> scene;
  std::vector<catalogue::GeohashCell> cells;
};

bool is_table(const SourceFile& item) { return io::has_table_extension(item.name.file); }

/// Returns a fingerprint for detecting that `item` must be indexed again. It covers the read
/// options, and the size and modification time of the file and its sidecars, such as .dbf and .prj.
std::string compute_fingerprint(const SourceFile& item, const IndexOptions& options) {
  const auto directory = blocks::find_block_directory(item.name.file);
  const std::string file = directory ? blocks::get_manifest_path(*directory) : item.name.file;
  const std::string stem = file.substr(0, file.rfind('.'));
  std::string fingerprint =
      fmt::format("{} {} {}", options.points.crs, options.points.columns,
                  item.listed.time ? Date{*item.listed.time}.format_iso() : "");
  if (item.listed.scale) fingerprint += fmt::format(" scale={}", *item.listed.scale);
  if (item.listed.offset) fingerprint += fmt::format(" offset={}", *item.listed.offset);
  std::vector files{file, file + ".aux.xml", stem + ".dbf", stem + ".prj", file + "-wal"};
  if (io::is_virtual_path(file)) files.resize(1);
  for (const io::FileStatus& status : io::collect_file_statuses(files)) {
    fingerprint += fmt::format(" {}@{}", status.bytes, status.modification_time);
  }
  return fingerprint;
}

/// Returns the date in the file name, or else in the nearest directory name that has one.
std::optional<Time> find_date_in_path(std::filesystem::path path) {
  for (; path.has_relative_path(); path = path.parent_path()) {
    if (const auto time = io::find_date_in_name(path.filename().native())) return time;
  }
  return std::nullopt;
}

/// Sets the footprint and dates of `item`. Leaves `item.scene` empty for a vector file.
void read_scene_metadata(SourceFile& item, const std::string& crs) {
  if (StacReader().is_document(item.name.file)) {
    throw UsageError("{0}: STAC items need no index; use them as an input, as in NAME={0}:ASSET",
                     item.name.file);
  }
  const auto directory = blocks::find_block_directory(item.name.file);
  const auto source = directory ? blocks::open_block_directory(*directory, {})
                                : geo::open_raster(item.name, {}, {});
  if (!source) return;
  add_error_context(item.name.to_string(), [&] {
    if (!crs.empty() && !source->grid.crs) source->grid.crs = geo::parse_crs(crs);
    const catalogue::Region footprint(geo::GeographicTransform(source->grid).compute_outline());
    catalogue::Scene& scene = item.scene.emplace(catalogue::Scene{
        item.name, {}, {}, footprint.to_clipped_wkb(), item.listed.scale, item.listed.offset});
    item.cells = footprint.compute_cover();
    for (const Band& band : source->bands) {
      if (!band.date) continue;
      const Time time = Date::from_civil(band.date->to_civil(), Calendar::gregorian).time;
      scene.first_time = std::min(scene.first_time.value_or(time), time);
      scene.last_time = std::max(scene.last_time.value_or(time), time);
    }
    if (scene.first_time != scene.last_time) return;
    scene.first_time = scene.last_time = item.listed.time   ? item.listed.time
                                         : scene.first_time ? scene.first_time
                                         : source->date     ? source->date->time
                                                            : find_date_in_path(item.name.file);
  });
}

/// Reads new and changed files, adds their points or footprints to a catalogue, and counts them.
class SourceIndexer {
 public:
  SourceIndexer(const IndexOptions& options, catalogue::Indexer& indexer, runtime::Job& job)
      : options_(options), indexer_(indexer), job_(job) {}

  /// Indexes each of `items` that is new or changed, as a point file or as a raster.
  void add_files(std::vector<SourceFile> items) {
    std::vector<SourceFile> remaining;
    // A CSV list of rasters inserts its files during the loop, after the tables. They then take
    // precedence over the same files named directly, which have no listed time or scale.
    std::ranges::stable_partition(items, is_table);
    for (std::size_t i = 0; i < items.size(); ++i) {
      SourceFile item = items[i];
      item.fingerprint = compute_fingerprint(item, options_);
      const geo::InputName stored_name{indexer_.to_stored_path(item.name.file), item.name.part};
      if (!seen_names_.insert(stored_name.to_string()).second) continue;
      if (indexer_.contains_file(item.name, item.fingerprint)) {
        ++unchanged_;
      } else if (!is_table(item) || !try_add_table(item, items)) {
        remaining.push_back(std::move(item));
      }
    }
    job_.begin_stage("reading footprints");
    for_each_index(std::ssize(remaining), 1 << 13, [&](Index i) {
      read_scene_metadata(remaining[i], options_.points.crs);
      job_.report_progress(1 / static_cast<double>(remaining.size()));
    });
    for (const SourceFile& item : remaining) {
      if (!item.scene) {
        add_points(item, open_vector_points(item.name, options_, job_));
        continue;
      }
      indexer_.add_scene(*item.scene, item.fingerprint, item.cells);
      ++scenes_;
      undated_ += item.scene->first_time ? 0 : 1;
    }
  }

  /// Reports how many points and rasters were indexed. `dropped` is the number of pruned files.
  void report_counts(Index dropped) const {
    job_.get_report().update({{"points", points_},
                              {"rasters", scenes_},
                              {"unchanged_files", unchanged_},
                              {"dropped_files", dropped}});
    job_.report_note(fmt::format(
        "indexed {} and {}{}{}{}", format_count(points_, "point"), format_count(scenes_, "raster"),
        undated_ > 0 ? fmt::format(", {} of them without a date", undated_) : "",
        unchanged_ > 0 ? fmt::format("; {} had not changed", format_count(unchanged_, "file")) : "",
        dropped > 0 ? fmt::format("; dropped {}", format_count(dropped, "file")) : ""));
  }

 private:
  /// Indexes the points that `reader` yields for the file `item`, and counts them.
  void add_points(const SourceFile& item, const catalogue::PointReader& reader) {
    points_ += add_error_context(item.name.to_string(), [&] {
      return indexer_.add_points(item.name, item.fingerprint, reader);
    });
  }

  /// Indexes a point table, or inserts a raster list's files into `items`. Returns false for a
  /// table with a WKT column, which OGR must read.
  bool try_add_table(const SourceFile& item, std::vector<SourceFile>& items) {
    const std::string& file = item.name.file;
    if (const auto reader =
            add_error_context(file, [&] { return open_point_table(file, options_, job_); })) {
      add_points(item, reader);
      return true;
    }
    if (const auto layers = io::read_layer_list(file, job_)) {
      std::vector<SourceFile> listed_files;
      for (const io::ListedLayer& layer : *layers) {
        for (const geo::InputName& name : geo::match_files(layer.path).names) {
          listed_files.push_back({name, layer});
        }
      }
      const auto is_unlisted_raster = [](const SourceFile& other) {
        return other.listed.path.empty() && !is_table(other);
      };
      items.insert_range(std::ranges::find_if(items, is_unlisted_raster), listed_files);
      return true;
    }
    if (geo::has_geometry(file)) return false;
    if (!options_.points.columns.empty()) {
      throw UsageError("{}: no header has the columns {}", file,
                       fmt::join(options_.points.columns, ", "));
    }
    throw UsageError("{}: no header names a longitude and a latitude; give their names with {}",
                     file, option_reference("columns", "LON,LAT"));
  }

  const IndexOptions& options_;
  catalogue::Indexer& indexer_;
  runtime::Job& job_;
  std::set<std::string> seen_names_;
  // The counts for the report.
  Index points_ = 0;
  Index scenes_ = 0;
  Index undated_ = 0;
  Index unchanged_ = 0;
};

}  // namespace

IndexResult run_index(const IndexOptions& options, const runtime::JobContext& context) {
  const std::string& path = options.catalogue;
  if (io::is_virtual_path(path)) throw UsageError("{}: a catalogue must be a local file", path);
  std::vector<SourceFile> items;
  std::vector<std::string> inputs;
  for (const std::string& pattern : options.files) {
    for (const geo::InputName& name : geo::match_files(pattern).names) {
      if (catalogue::is_catalogue(name.file)) continue;
      items.push_back({name});
      inputs.push_back(name.file);
    }
  }
  if (items.empty() && !options.prune) throw UsageError("give the files to index");
  const bool is_new = options.common.overwrite || !catalogue::is_catalogue(path);
  runtime::Job job(options.common, context, {is_new ? path : ""}, inputs);
  job.open_executor(0);
  job.register_inputs([] { return std::vector<std::string>{}; });
  context.progress.defer_interrupts();
  const std::filesystem::path target = io::resolve_path(path);
  const auto indexer = add_error_context(path, [&] {
    return std::make_unique<catalogue::Indexer>(
        is_new ? job.get_outputs().stage_file(path) : target, is_new, target.parent_path(), job);
  });
  SourceIndexer source_indexer(options, *indexer, job);
  source_indexer.add_files(std::move(items));
  const Index dropped = options.prune ? indexer->prune_missing_files() : 0;
  job.record_time(runtime::Phase::compute);
  add_error_context(path, [&] { indexer->commit_transaction(); });
  // Deletes any rollback journal of the old catalogue, which SQLite would apply to the new file.
  if (is_new) std::filesystem::remove(target.native() + "-journal");
  source_indexer.report_counts(dropped);
  return {job.finish_job()};
}

}  // namespace tessar::calc
