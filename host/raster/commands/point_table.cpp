#include "raster/commands/point_table.hpp"

#include <cmath>
#include <map>

#include "core/parallel.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/features.hpp"
#include "io/tables/dates.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::calc {
namespace {

using catalogue::PointBatch;
using Type = io::Column::Type;
using Names = std::initializer_list<std::string_view>;

constexpr std::size_t not_found = -1;

/// Returns the index of the column that matches the earliest of `names`, or `not_found`. Case,
/// punctuation and a unit suffix are ignored.
std::size_t find_column(std::span<const io::Column> columns, Names names) {
  for (const std::string_view name : names) {
    if (name.empty()) continue;
    const auto found = std::ranges::find_if(columns, [&](const io::Column& column) {
      const std::string plain =
          io::normalize_name(column.name.substr(0, column.name.find_first_of("([")));
      return std::ranges::any_of(
                 Names{"", "deg", "degrees", "dd", "wgs84", "utc"},
                 [&](auto unit) { return plain == fmt::format("{}{}", name, unit); }) ||
             column.name == name;
    });
    if (found != columns.end()) return found - columns.begin();
  }
  return not_found;
}

/// Returns the index of the longitude, latitude or time column, for `index` 0, 1 or 2. Its name is
/// `options.columns[index]` if given, and otherwise one of `defaults`. May return `not_found`.
std::size_t choose_column(std::span<const io::Column> columns, const PointOptions& options,
                          std::size_t index, Names defaults) {
  if (index >= options.columns.size()) return find_column(columns, defaults);
  return find_column(columns, {options.columns[index], io::normalize_name(options.columns[index])});
}

/// Parses each point's time from the date column, and from a separate time column if there is one.
class PointDateParser {
 public:
  PointDateParser(std::span<const io::Column> columns, const PointOptions& options)
      : is_explicit_(options.columns.size() > 2),
        date_column_(
            choose_column(columns, options, 2,
                          {"datetime", "timestamp", "date", "acqdate", "eventdate", "time"})) {
    if (is_explicit_ && date_column_ == not_found) {
      throw UsageError("{}: the file has no column '{}'", option_reference("columns"),
                       options.columns[2]);
    }
    if (date_column_ != not_found) column_name_ = columns[date_column_].name;
    if (io::normalize_name(column_name_) == "date") time_column_ = find_column(columns, {"time"});
  }

  /// Sets each entry's time. An invalid date is an error in a column that the user named, and
  /// otherwise a warning.
  void assign_times(PointBatch& batch, const std::string& file, Progress& progress) {
    if (date_column_ == not_found) return;
    for_each_index(std::ssize(batch.entries), 256, [&](Index i) {
      const std::string text = get_date_text(batch.entries[i]);
      const auto period = text.find('-') == 4 ? parse_iso_date(text) : std::nullopt;
      if (period) batch.entries[i].time = period->first.time.time_since_epoch().count();
    });
    std::map<std::string, std::vector<PointBatch::Entry*>> non_iso;
    for (PointBatch::Entry& entry : batch.entries) {
      if (!entry.time) non_iso[get_date_text(entry)].push_back(&entry);
    }
    non_iso.erase("");
    std::vector<std::string> texts;
    std::string invalid;
    for (const auto& [text, entries] : non_iso) {
      (is_explicit_ || io::is_date(text) ? texts.emplace_back() : invalid) = text;
    }
    const auto warn = [&](std::string_view reason) {
      progress.report_warning(fmt::format("{}: column '{}' leaves points without a date: {}", file,
                                          column_name_, reason));
    };
    if (!invalid.empty()) warn(fmt::format("'{}' is not a date; write it as 2024-01-31", invalid));
    try {
      const std::vector<Time> times = io::parse_dates(texts);
      for (std::size_t i = 0; i < texts.size(); ++i) {
        for (PointBatch::Entry* entry : non_iso[texts[i]]) {
          entry->time = times[i].time_since_epoch().count();
        }
      }
    } catch (const Error& error) {
      if (is_explicit_) throw;
      warn(error.what());
    }
  }

 private:
  /// Returns the entry's date field, followed by its time of day if that is a separate column.
  [[nodiscard]] std::string get_date_text(const PointBatch::Entry& entry) const {
    const auto field = [&](std::size_t column) {
      std::string_view rest = entry.fields;
      for (std::size_t i = 0; i < column; ++i) rest.remove_prefix(rest.find('\0') + 1);
      return rest.substr(0, rest.find('\0'));
    };
    const std::string_view clock = time_column_ != not_found ? field(time_column_) : "";
    const std::string_view date = field(date_column_);
    const bool joined = clock.find(':') <= 2 && !date.contains(':') && !date.empty();
    return joined ? fmt::format("{} {}", date, clock) : std::string(date);
  }

  bool is_explicit_;
  std::size_t date_column_;
  std::size_t time_column_ = not_found;
  std::string column_name_;
};

void warn_about_missing_coordinates(Index count, const std::string& file, Progress& progress) {
  if (count > 0) {
    progress.report_warning(
        fmt::format("{}: skipped {} without coordinates", file, format_count(count, "row")));
  }
}

/// Reads a delimited text file of points in batches, and infers its column types.
class PointTable {
 public:
  PointTable(const std::string& path, const IndexOptions& options)
      : path_(path),
        options_(options.points),
        memory_(options.common.memory),
        table_(io::LocalFile(path).get_path(), memory_, io::TextTable::FieldMode::verbatim) {}

  /// Searches the first 100 rows for a header with coordinate columns. Returns whether one exists.
  bool find_header() {
    constexpr std::size_t title_rows = 100;
    for (first_row_ = 0; first_row_ <= std::min(table_.get_row_count(), title_rows); ++first_row_) {
      columns_.clear();
      for (const std::string_view name : first_row_ == 0 ? table_.get_header_comment_fields()
                                                         : table_.get_fields(first_row_ - 1)) {
        columns_.push_back({io::strip_quotes(name), Type::integer});
      }
      x_ = choose_column(columns_, options_, 0,
                         {"longitude", "lon", "lng", "long", "decimallongitude", "x", "easting"});
      y_ = choose_column(columns_, options_, 1,
                         {"latitude", "lat", "decimallatitude", "y", "northing"});
      if (x_ != not_found && y_ != not_found) return true;
    }
    return false;
  }

  /// Passes each batch of points to `consume`, and returns the columns with their inferred types.
  std::vector<io::Column> read_points(const std::function<void(PointBatch&)>& consume,
                                      Progress& progress) {
    detect_layout();
    PointDateParser date_parser(columns_, options_);
    const double row_bytes =
        static_cast<double>(table_.get_byte_count()) / static_cast<double>(table_.get_row_count());
    const auto batch_rows = static_cast<std::size_t>(
        std::max(1e4, memory_.get_free_bytes() / 2 / (row_bytes + 2 * sizeof(PointBatch::Entry))));
    Index skipped_count = 0;
    for (std::size_t first = first_row_; first < table_.get_row_count(); first += batch_rows) {
      progress.begin_stage("reading " + path_);
      const std::size_t end = std::min(table_.get_row_count(), first + batch_rows);
      PointBatch batch = read_batch(first, end, progress);
      skipped_count += static_cast<Index>(end - first - batch.entries.size());
      date_parser.assign_times(batch, path_, progress);
      consume(batch);
    }
    warn_about_missing_coordinates(skipped_count, path_, progress);
    return columns_;
  }

 private:
  /// The column types and the first error that one thread found in a chunk of rows.
  struct ChunkResult {
    std::vector<Type> types;
    std::string failure;
  };

  /// Drops unnamed trailing columns, skips a row of units, detects decimal commas and sets the CRS.
  void detect_layout() {
    while (columns_.back().name.empty()) columns_.pop_back();
    // Skips the row of units that some data servers write below the header.
    if (first_row_ + 1 < table_.get_row_count() &&
        table_.get_line(first_row_).find_first_of("0123456789") == not_found) {
      const auto units = table_.get_fields(first_row_);
      if (x_ < units.size() && !is_blank(units[x_])) ++first_row_;
    }
    for (std::size_t row = first_row_; row < std::min(table_.get_row_count(), first_row_ + 100);
         ++row) {
      const auto fields = table_.get_fields(row);
      decimal_commas_ = decimal_commas_ || (x_ < fields.size() && fields[x_].contains(','));
    }
    columns_[x_].type = columns_[y_].type = Type::real;
    if (!options_.crs.empty()) {
      to_wgs84_.emplace(geo::make_coordinate_grid(geo::parse_crs(options_.crs)));
    }
  }

  /// Returns whether `text` is empty or marks a missing value: NA, NaN, null or none.
  static bool is_blank(std::string_view text) {
    const std::string name = io::normalize_name(text);
    return std::ranges::contains(Names{"", "na", "nan", "null", "none"}, name) && text != "-";
  }

  /// Parses the rows from `first` up to `end` in parallel, and omits those without coordinates.
  PointBatch read_batch(std::size_t first, std::size_t end, Progress& progress) {
    constexpr std::size_t chunk_rows = 1 << 14;
    std::vector<ChunkResult> chunks(ceil_div(static_cast<Index>(end - first), chunk_rows));
    PointBatch batch{std::vector<PointBatch::Entry>(end - first),
                     std::deque<std::string>(chunks.size())};
    for_each_index(std::ssize(chunks), 1 << 16, [&](Index i) {
      const auto entries = std::span(batch.entries).subspan(i * chunk_rows);
      chunks[i] = read_chunk(first + i * chunk_rows,
                             entries.first(std::min(chunk_rows, entries.size())), batch.texts[i]);
      progress.report_progress(1 / static_cast<double>(chunks.size()));
    });
    for (const auto& [types, failure] : chunks) {
      if (!failure.empty()) throw IoError("{}", failure);
      for (std::size_t i = 0; i < types.size(); ++i) {
        columns_[i].type = std::max(columns_[i].type, types[i]);
      }
    }
    std::erase_if(batch.entries, [](const auto& entry) { return entry.fields.empty(); });
    return batch;
  }

  /// Fills `entries` from the rows that start at `first`. `text` receives their fields.
  ChunkResult read_chunk(std::size_t first, std::span<PointBatch::Entry> entries,
                         std::string& text) const {
    ChunkResult chunk{std::vector(columns_.size(), Type::integer)};
    std::vector<Point> points(entries.size());
    std::vector<std::size_t> starts{0};
    std::size_t i = 0;
    try {
      for (; i < entries.size(); ++i) {
        points[i] = read_row(first + i, text, chunk.types);
        starts.push_back(text.size());
      }
      if (to_wgs84_) to_wgs84_->transform_map_coordinates(points);
      for (i = 0; i < entries.size(); ++i) {
        if (starts[i] == starts[i + 1]) continue;
        entries[i] = PointBatch::make_entry(static_cast<Index>(first + i - first_row_), points[i]);
        entries[i].fields = std::string_view(text).substr(starts[i], starts[i + 1] - starts[i]);
      }
    } catch (const Error& error) {
      chunk.failure = fmt::format("line {}: {}",
                                  table_.get_line_number(first + std::min(i, entries.size() - 1)),
                                  error.what());
    }
    return chunk;
  }

  /// Returns the coordinates of `row`. Unless one is NaN, appends the row's zero-terminated fields
  /// to `text` and widens `types` to hold them.
  Point read_row(std::size_t row, std::string& text, std::vector<Type>& types) const {
    std::vector<std::string_view> fields = table_.get_fields(row);
    while (fields.size() > columns_.size() && fields.back().empty()) fields.pop_back();
    if (fields.size() > columns_.size()) {
      throw IoError("the row has {} fields, but the header has {}", fields.size(), columns_.size());
    }
    fields.resize(columns_.size());
    std::array<std::string, 2> buffer;
    const Point point{parse_coordinate(fields[x_], buffer[0]),
                      parse_coordinate(fields[y_], buffer[1])};
    if (std::isnan(point.x) || std::isnan(point.y)) return point;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const std::size_t start = text.size();
      if (fields[i].starts_with('"')) {
        text += io::strip_quotes(fields[i]);
      } else {
        text += fields[i];
      }
      if (types[i] != Type::text && i != x_ && i != y_) {
        types[i] = std::max(
            types[i], io::infer_column_type(std::string_view(text).substr(start), decimal_commas_));
      }
      text += '\0';
    }
    return point;
  }

  /// Returns the number in `field`, or NaN if it is blank. If `field` is not a plain number, for
  /// example because of quotes or a decimal comma, sets it to a normalized copy in `buffer`.
  static double parse_coordinate(std::string_view& field, std::string& buffer) {
    if (const auto plain = io::parse_finite_number(field)) return *plain;
    if (is_blank(field)) return std::nan("");
    field = buffer = io::normalize_signs(io::strip_quotes(field));
    const auto number = io::parse_number(buffer);
    if (!number || number->has_imaginary_part || !std::isfinite(number->value.real())) {
      throw IoError("'{}' is not a number of degrees", buffer);
    }
    std::ranges::replace(buffer, ',', '.');
    if (!io::parse_finite_number(buffer)) field = buffer = fmt::format("{}", number->value.real());
    return number->value.real();
  }

  std::string path_;
  const PointOptions& options_;
  const MemoryLimit& memory_;
  io::TextTable table_;
  std::vector<io::Column> columns_;
  std::size_t first_row_ = 0;
  std::size_t x_ = not_found;  ///< The column of the longitude.
  std::size_t y_ = not_found;  ///< The column of the latitude.
  bool decimal_commas_ = false;
  std::optional<geo::GeographicTransform> to_wgs84_;
};

}  // namespace

catalogue::PointReader open_point_table(const std::string& path, const IndexOptions& options,
                                        Progress& progress) {
  const auto table = std::make_shared<PointTable>(path, options);
  if (!table->find_header()) return nullptr;
  return [table, &progress](const auto& consume) { return table->read_points(consume, progress); };
}

catalogue::PointReader open_vector_points(const geo::InputName& name, const IndexOptions& options,
                                          Progress& progress) {
  return [name, &options, &progress](const auto& consume) {
    geo::PointFileReader file(name, options.points.crs);
    std::vector<io::Column> columns = file.get_columns();
    PointDateParser date_parser(columns, options.points);
    // Coordinate columns are added if they are missing, so that a CSV of matches shows them.
    const bool has_coordinates = find_column(columns, {"longitude"}) != not_found ||
                                 find_column(columns, {"latitude"}) != not_found;
    if (!has_coordinates) {
      columns.insert(columns.end(), {{"longitude", Type::real}, {"latitude", Type::real}});
    }
    PointBatch batch;
    const auto flush_batch = [&] {
      date_parser.assign_times(batch, name.file, progress);
      consume(batch);
    };
    Index row = 0;
    double bytes = 0;
    const Index skipped_count = file.read_points([&](Point point, std::string_view fields) {
      if (row % 4096 == 0) progress.report_progress(0);
      PointBatch::Entry& entry = batch.entries.emplace_back(PointBatch::make_entry(row++, point));
      std::string& text = batch.texts.emplace_back(fields);
      if (!has_coordinates) {
        fmt::format_to(std::back_inserter(text), "{1}{0}{2}{0}", '\0', entry.point.x,
                       entry.point.y);
      }
      entry.fields = text;
      bytes += static_cast<double>(text.capacity() + sizeof(std::string) + 2 * sizeof entry);
      if (bytes < options.common.memory.get_free_bytes() / 2) return;
      flush_batch();
      bytes = 0;
    });
    flush_batch();
    warn_about_missing_coordinates(skipped_count, name.file, progress);
    return columns;
  };
}

}  // namespace tessar::calc
