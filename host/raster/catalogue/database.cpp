#include "raster/catalogue/database.hpp"

#include <sqlite3.h>

#include <array>
#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "raster/catalogue/search.hpp"

namespace tessar::catalogue {
namespace {

constexpr int format_version = 1;
constexpr int application_id = 0x54535343;  // "TSSC" in ASCII.

constexpr const char* schema_sql = R"(
CREATE TABLE sources(
  id INTEGER PRIMARY KEY, file TEXT NOT NULL, part TEXT NOT NULL, stamp TEXT NOT NULL,
  count INTEGER NOT NULL DEFAULT 0, first_time INTEGER, last_time INTEGER,
  columns TEXT, footprint BLOB, UNIQUE(file, part));
CREATE TABLE points(
  geohash INTEGER, source INTEGER, row INTEGER, longitude REAL NOT NULL, latitude REAL NOT NULL,
  time INTEGER, fields BLOB NOT NULL, PRIMARY KEY(geohash, source, row)) WITHOUT ROWID;
CREATE TABLE footprint_cells(
  geohash INTEGER, length INTEGER, source INTEGER, PRIMARY KEY(geohash, length, source)) WITHOUT ROWID;
CREATE INDEX cells_by_source ON footprint_cells(source);
)";

constexpr std::array<std::string_view, 5> type_names{"integer", "real", "text", "date", "datetime"};

[[noreturn]] void throw_sqlite_error(sqlite3* file) {
  const bool is_locked = sqlite3_errcode(file) == SQLITE_BUSY;
  throw IoError("{}", is_locked ? "another job is indexing into it" : sqlite3_errmsg(file));
}

}  // namespace

Statement::Statement(sqlite3* file, const char* sql)
    : connection_(file), statement_(nullptr, sqlite3_finalize) {
  const int status = sqlite3_prepare_v2(file, sql, -1, std::out_ptr(statement_), nullptr);
  if (status != SQLITE_OK) throw_sqlite_error(file);
}

bool Statement::fetch_row() {
  const int status = sqlite3_step(statement_.get());
  if (status != SQLITE_ROW && status != SQLITE_DONE) throw_sqlite_error(connection_);
  return status == SQLITE_ROW;
}

std::int64_t Statement::get_integer(int column) const {
  return sqlite3_column_int64(statement_.get(), column);
}
double Statement::get_double(int column) const {
  return sqlite3_column_double(statement_.get(), column);
}

std::optional<std::int64_t> Statement::get_optional_integer(int column) const {
  if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) return std::nullopt;
  return get_integer(column);
}

std::optional<double> Statement::get_optional_double(int column) const {
  if (sqlite3_column_type(statement_.get(), column) == SQLITE_NULL) return std::nullopt;
  return get_double(column);
}

std::string_view Statement::get_bytes(int column) const {
  const auto* first = static_cast<const char*>(sqlite3_column_blob(statement_.get(), column));
  return {first, static_cast<std::size_t>(sqlite3_column_bytes(statement_.get(), column))};
}

void Statement::reset() { sqlite3_reset(statement_.get()); }
void Statement::bind_value(int index, std::int64_t value) {
  sqlite3_bind_int64(statement_.get(), index, value);
}
void Statement::bind_value(int index, double value) {
  sqlite3_bind_double(statement_.get(), index, value);
}

void Statement::bind_value(int index, std::optional<std::int64_t> value) {
  if (value) return bind_value(index, *value);
  sqlite3_bind_null(statement_.get(), index);
}

void Statement::bind_value(int index, std::optional<double> value) {
  if (value) return bind_value(index, *value);
  sqlite3_bind_null(statement_.get(), index);
}

// Binds empty text through a non-null pointer, because SQLite binds a null pointer as NULL.
void Statement::bind_value(int index, std::string_view text) {
  sqlite3_bind_text64(statement_.get(), index, text.empty() ? "" : text.data(), text.size(),
                      nullptr, SQLITE_UTF8);
}

void Statement::bind_value(int index, Blob blob) {
  sqlite3_bind_blob64(statement_.get(), index, blob.bytes.empty() ? "" : blob.bytes.data(),
                      blob.bytes.size(), nullptr);
}

Database::Database(const std::filesystem::path& path, OpenMode mode)
    : connection_(nullptr, sqlite3_close_v2) {
  if (mode != OpenMode::create && !is_catalogue(path)) {
    throw IoError("{}", exists(path) ? "the file is not a catalogue; raster-calc index creates one"
                                     : "no such file");
  }
  // Readers open the file for writing too, so that SQLite can roll back a killed job's changes.
  const int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX |
                    (mode == OpenMode::create ? SQLITE_OPEN_CREATE : 0);
  const int status =
      sqlite3_open_v2(absolute(path).c_str(), std::out_ptr(connection_), flags, nullptr);
  if (status != SQLITE_OK) throw_sqlite_error(connection_.get());
  constexpr int busy_timeout_ms = 30'000;
  sqlite3_busy_timeout(connection_.get(), busy_timeout_ms);
  execute_sql("PRAGMA trusted_schema = OFF");
  if (mode == OpenMode::create) {
    // A new catalogue is written under a temporary name, so it needs no rollback journal.
    execute_sql(
        fmt::format("PRAGMA page_size = 16384; PRAGMA journal_mode = OFF; BEGIN; PRAGMA "
                    "application_id = {}; PRAGMA user_version = {}; {}",
                    application_id, format_version, schema_sql));
    return;
  }
  execute_sql(mode == OpenMode::read ? "BEGIN" : "BEGIN IMMEDIATE");
  Statement version = prepare_sql("PRAGMA user_version");
  if (version.fetch_row() && version.get_integer(0) != format_version) {
    throw IoError(
        "the catalogue has format version {}, but this Tessar reads version {}; upgrade Tessar",
        version.get_integer(0), format_version);
  }
}

bool Database::has_scale_columns() const {
  return prepare_sql("SELECT 1 FROM pragma_table_info('sources') WHERE name = 'scale'").fetch_row();
}

void Database::execute_sql(const std::string& sql) const {
  if (sqlite3_exec(connection_.get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK) {
    throw_sqlite_error(connection_.get());
  }
}

bool is_catalogue(const std::filesystem::path& path) {
  std::error_code none;
  if (!is_regular_file(path, none)) return false;
  // Reads the file header through SQLite, because closing a separate descriptor of the file would
  // release this process's POSIX locks on it.
  std::unique_ptr<sqlite3, decltype(&sqlite3_close_v2)> connection(nullptr, sqlite3_close_v2);
  const int status = sqlite3_open_v2(absolute(path).c_str(), std::out_ptr(connection),
                                     SQLITE_OPEN_READONLY, nullptr);
  if (status != SQLITE_OK) return false;
  sqlite3_file* file = nullptr;
  sqlite3_file_control(connection.get(), "main", SQLITE_FCNTL_FILE_POINTER,
                       static_cast<void*>(&file));
  std::string header(72, '\0');
  file->pMethods->xRead(file, header.data(), static_cast<int>(header.size()), 0);
  return header.starts_with("SQLite format 3") && header.ends_with("TSSC");
}

std::string serialize_columns(std::span<const io::Column> columns) {
  nlohmann::json array = nlohmann::json::array();
  for (const auto& [name, type] : columns) {
    array.push_back({{"name", name}, {"type", type_names.at(static_cast<std::size_t>(type))}});
  }
  return array.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

std::vector<io::Column> parse_columns(std::string_view text) try {
  std::vector<io::Column> columns;
  for (const auto& column : nlohmann::json::parse(text)) {
    const auto type =
        std::ranges::find(type_names, column.at("type").get<std::string>()) - type_names.begin();
    columns.push_back({column.at("name"), type < std::ssize(type_names)
                                              ? static_cast<io::Column::Type>(type)
                                              : io::Column::Type::text});
  }
  return columns;
} catch (const nlohmann::json::exception&) {
  throw IoError("the catalogue is damaged: its list of columns is not valid JSON");
}

}  // namespace tessar::catalogue
