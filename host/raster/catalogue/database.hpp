// Wraps the SQLite file of a catalogue. Internal to this directory.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>

#include "io/tables/table.hpp"

struct sqlite3;
struct sqlite3_stmt;

namespace tessar::catalogue {

/// Marks bytes to be bound as a BLOB instead of as text.
struct Blob {
  std::string_view bytes;
};

/// A prepared SQLite statement and its current row.
class Statement {
 public:
  Statement(sqlite3* file, const char* sql);

  /// Resets the statement and binds `values`, which must stay valid until the next call.
  template <class... Values>
  Statement& bind_values(const Values&... values) {
    reset();
    int index = 0;
    (bind_value(++index, values), ...);
    return *this;
  }

  /// Executes the statement up to its next row. Returns false if there is none.
  bool fetch_row();

  [[nodiscard]] std::int64_t get_integer(int column) const;
  [[nodiscard]] double get_double(int column) const;
  [[nodiscard]] std::optional<std::int64_t> get_optional_integer(int column) const;
  [[nodiscard]] std::optional<double> get_optional_double(int column) const;

  /// Returns a text or BLOB column, which stays valid until the next `fetch_row`.
  [[nodiscard]] std::string_view get_bytes(int column) const;

 private:
  void reset();
  void bind_value(int index, std::int64_t value);
  void bind_value(int index, int value) { bind_value(index, std::int64_t{value}); }
  void bind_value(int index, std::optional<std::int64_t> value);
  void bind_value(int index, double value);
  void bind_value(int index, std::optional<double> value);
  void bind_value(int index, std::string_view text);
  void bind_value(int index, Blob blob);

  sqlite3* connection_;
  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
};

/// A connection to a catalogue, with one open transaction.
class Database {
 public:
  enum class OpenMode : std::uint8_t { read, update, create };

  /// Opens the file and begins a transaction. Throws IoError unless it is a supported catalogue.
  Database(const std::filesystem::path& path, OpenMode mode);

  [[nodiscard]] Statement prepare_sql(const char* sql) const { return {connection_.get(), sql}; }

  /// Runs one statement with the parameters `values`, and returns whether it has a row.
  template <class... Values>
  bool run_sql(const char* sql, const Values&... values) {
    return prepare_sql(sql).bind_values(values...).fetch_row();
  }

  /// Returns whether the table `sources` has its optional columns `scale` and `offset`.
  [[nodiscard]] bool has_scale_columns() const;

  /// Runs any number of statements that have no parameters.
  void execute_sql(const std::string& sql) const;

 private:
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
};

/// Returns the names and types of `columns` as JSON, for storage in the `sources` table.
std::string serialize_columns(std::span<const io::Column> columns);
/// Parses the JSON from `serialize_columns`. Throws IoError if it is invalid.
std::vector<io::Column> parse_columns(std::string_view text);

}  // namespace tessar::catalogue
