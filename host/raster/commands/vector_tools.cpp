#include "raster/catalogue/vector_tools.hpp"

#include "core/error.hpp"

namespace tessar::catalogue {
namespace {

/// Converts `field` to an integer, real or text cell according to `type`, or to null if empty.
io::Table::Cell parse_table_cell(const std::string& field, io::Column::Type type) {
  using enum io::Column::Type;
  if (field.empty()) return {};
  if (type == integer) return std::int64_t{std::strtoll(field.c_str(), nullptr, 10)};
  const auto number = type == real ? io::parse_finite_number(field) : std::nullopt;
  return number ? io::Table::Cell(*number) : field;
}

/// Writes `table` in an OGR format, with each row's point or footprint as its geometry.
void write_match_table(const MatchTable& table, const std::filesystem::path& path,
                       const geo::OutputFormat& format, Progress& progress) {
  const std::vector<io::Column>& columns = table.get_columns();
  const auto get_wkb = [&](std::size_t row) {
    const auto point = table.get_point(row);
    return point ? geo::make_point_wkb(*point) : std::string(table.get_footprint(row));
  };
  std::array<std::string, 2> samples{table.size() == 0 ? geo::make_point_wkb({}) : ""};
  for (std::size_t row = 0; row < table.size(); ++row) {
    std::string& sample = samples.at(table.get_point(row) ? 0 : 1);
    if (sample.empty()) sample = get_wkb(row);
  }
  std::shared_ptr<const Crs> wgs84;
  try {
    wgs84 = geo::parse_crs("EPSG:4326");
  } catch (const UsageError&) {
    throw IoError("cannot load EPSG:4326: PROJ's database is missing, or memory is exhausted");
  }
  geo::TableWriter writer(path, format, columns,
                          std::array<std::string_view, 2>{samples[0], samples[1]}, wgs84);
  progress.begin_stage("writing");
  std::vector<std::string> fields;
  std::vector<io::Table::Cell> cells(columns.size());
  for (std::size_t row = 0; row < table.size(); ++row) {
    table.get_fields(row, fields);
    for (std::size_t i = 0; i < fields.size(); ++i) {
      cells[i] = parse_table_cell(fields[i], columns[i].type);
    }
    writer.add_row(cells, get_wkb(row));
    if (row % 1024 == 0) progress.report_progress(1024 / static_cast<double>(table.size()));
  }
  writer.finish_file();
}

constexpr VectorTools vector_tools{geo::match_files, geo::read_polygons, geo::choose_table_format,
                                   write_match_table};

}  // namespace
}  // namespace tessar::catalogue

/// Returns the `VectorTools` function table. The suffix is the version of that interface.
extern "C" [[gnu::visibility("default")]] const tessar::catalogue::VectorTools*
tessar_vector_tools_1() {
  return &tessar::catalogue::vector_tools;
}
