// Reads the ports and their tide tables for the web map.
#include "io/tables/gauge_table.hpp"
#include "io/tables/text_table.hpp"
#include "raster/view/request_handler.hpp"

namespace tessar::view {
namespace {

using runtime::Json;

/// Reads a CSV table that the tide command wrote, and returns each port's columns and rows as JSON,
/// keyed by the `name` column. Throws an IoError if the table lacks `column`.
std::map<std::string, Json> read_rows_by_name(const std::string& path, std::string_view column) {
  std::map<std::string, Json> tables;
  if (path.empty()) return tables;
  add_error_context(path, [&] {
    const io::TextTable table(io::LocalFile(path).get_path(), MemoryLimit(1 << 30),
                              io::TextTable::FieldMode::verbatim);
    const auto get_other_fields = [](const std::vector<std::string_view>& fields) {
      Json cells = Json::array();
      for (const std::string_view field : std::span(fields).subspan(1)) {
        cells.push_back(io::strip_quotes(field));
      }
      return cells;
    };
    const Json columns = get_other_fields(table.get_fields(0));
    if (io::strip_quotes(table.get_fields(0)[0]) != "name" ||
        !std::ranges::contains(columns, Json(column))) {
      throw IoError("expected the columns name and {}, as raster-calc tide writes them", column);
    }
    for (std::size_t row = 1; row < table.get_row_count(); ++row) {
      const std::vector<std::string_view> fields = table.get_fields(row);
      Json& port_table = tables[io::strip_quotes(fields[0])];
      port_table["columns"] = columns;
      port_table["rows"].push_back(get_other_fields(fields));
    }
  });
  return tables;
}

}  // namespace

Json read_ports(const ViewOptions& options) {
  Json ports = Json::array();
  if (options.ports.empty()) return ports;
  std::map<std::string, Json> levels = read_rows_by_name(options.levels, "assurance");
  std::map<std::string, Json> curves = read_rows_by_name(options.curves, "time");
  for (const auto& [name, position] : io::read_ports(options.ports)) {
    const std::string escaped_name = io::escape_formula(name);
    ports.push_back({{"name", name},
                     {"place", {std::remainder(position.x, 360), position.y}},
                     {"levels", levels[escaped_name]},
                     {"curve", curves[escaped_name]}});
  }
  return ports;
}

}  // namespace tessar::view
