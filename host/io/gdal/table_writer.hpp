// Writes a table, with or without geometry, to CSV or any vector format.
#pragma once

#include <filesystem>
#include <memory>
#include <span>

#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/outputs.hpp"
#include "io/tables/table.hpp"

namespace tessar::geo {

/// Returns whether a table is written as CSV, according to `driver` or otherwise the extension.
inline bool is_csv(const std::string& path, const std::string& driver) {
  const std::string extension = io::get_extension(path);
  return driver.empty() ? extension == ".csv" || extension == ".txt" || extension.empty()
                        : to_lower_case(driver) == "csv";
}

/// Selects the format by `driver` or the extension. Tessar writes CSV itself, so its driver is
/// empty. Throws a UsageError if the format cannot store a table.
OutputFormat choose_table_format(const std::string& path, const std::string& driver,
                                 const std::vector<std::string>& options, Progress& progress);

class VectorLayerWriter;

/// Writes rows through a GDAL vector driver; it does not support CSV. Throws an IoError on failure.
class TableWriter {
 public:
  /// Creates the file at `path` with `columns`. `sample_geometries` determines the layer's geometry
  /// type, and must contain a well-known binary (WKB) geometry of each type that will be written.
  TableWriter(const std::filesystem::path& path, OutputFormat format,
              std::span<const io::Column> columns,
              std::span<const std::string_view> sample_geometries,
              const std::shared_ptr<const Crs>& crs);
  TableWriter(const TableWriter&) = delete;
  TableWriter& operator=(const TableWriter&) = delete;
  ~TableWriter();

  /// Appends a row. Text is converted to its column's type. `wkb` is empty if there is no geometry.
  void add_row(std::span<const io::Table::Cell> row, std::string_view wkb);

  /// Closes the file and verifies that it is complete.
  void finish_file();

 private:
  std::unique_ptr<VectorLayerWriter> writer_;
  std::vector<int> fields_;
  std::string driver_;
  std::size_t null_geometry_count_ = 0;
  unsigned geometry_type_ = 0;  ///< An OGRwkbGeometryType.
};

/// Returns `point` as a well-known binary (WKB) geometry.
std::string make_point_wkb(Point point);

/// Writes `table` to `path`. `geometries` holds the WKB of each row, or is empty.
void write_table(const std::filesystem::path& path, const OutputFormat& format,
                 const io::Table& table, const std::vector<std::string_view>& geometries = {},
                 const std::shared_ptr<const Crs>& crs = nullptr);

}  // namespace tessar::geo
