// Parses the rows of a layer list, which is a text table that names the raster files of a stack.
#include "io/tables/layer_list.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/tables/dates.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {
namespace {

namespace fs = std::filesystem;

enum class LayerColumn : std::uint8_t { path, time, scale, offset };
using LayerColumns = std::map<LayerColumn, std::size_t>;

/// Returns the index of each column whose heading is recognized. Throws an IoError for a duplicate.
LayerColumns find_layer_columns(const std::vector<std::string_view>& headings) {
  using enum LayerColumn;
  static const std::map<std::string, LayerColumn> names{
      {"path", path},   {"file", path},         {"filename", path}, {"filepath", path},
      {"time", time},   {"date", time},         {"datetime", time}, {"timestamp", time},
      {"scale", scale}, {"scalefactor", scale}, {"offset", offset}, {"addoffset", offset}};
  LayerColumns columns;
  for (std::size_t index = 0; index < headings.size(); ++index) {
    const auto entry = names.find(normalize_name(headings[index]));
    if (entry != names.end() && !columns.emplace(entry->second, index).second) {
      throw IoError("the columns '{}' and '{}' have the same role",
                    headings[columns[entry->second]], headings[index]);
    }
  }
  return columns;
}

/// Returns `listed` relative to the directory of `list` if that file exists, otherwise as is.
std::string resolve_listed_path(std::string_view listed, const std::string& list) {
  std::string name(listed);
  if (!exists(name)) std::ranges::replace(name, '\\', '/');
  const std::string relative_to_list = fs::path(list).parent_path() / name;
  return exists(extract_file_path(relative_to_list)) ? relative_to_list : name;
}

/// Parses a real number, or returns nothing for an empty field. Throws an IoError that names
/// `column_name` for an invalid or ambiguous number.
std::optional<double> parse_optional_number(std::string_view text, std::string_view column_name) {
  if (text.empty()) return std::nullopt;
  const auto number = parse_real(text);
  // "1,000" is ambiguous: the comma may be a thousands or a decimal separator.
  const bool may_be_grouped = text.size() > 4 && text[text.size() - 4] == ',' &&
                              text.substr(text.starts_with('-') ? 1 : 0)[0] != '0';
  if (!number || !std::isfinite(*number) || may_be_grouped) {
    throw IoError("the {} '{}' is not a plain number such as 0.0001 or -1000", column_name, text);
  }
  return number;
}

void report_unused_columns(const std::vector<std::string_view>& headings, const std::string& list,
                           Progress& progress) {
  for (const std::string_view heading : headings) {
    if (heading.empty() || !find_layer_columns({heading}).empty()) continue;
    progress.report_note(
        fmt::format("{}: column '{}' is not used; those known are path, time, scale and offset",
                    list, heading));
  }
}

/// Parses a row except for its time, whose format depends on the entire column. `width` is the
/// header's column count, and `list` is the path of the table.
ListedLayer parse_layer_row(const std::vector<std::string_view>& fields,
                            const LayerColumns& columns, std::size_t width,
                            const std::string& list) {
  const auto field = [&](LayerColumn column) {
    return columns.contains(column) && columns.at(column) < fields.size()
               ? fields[columns.at(column)]
               : "";
  };
  if (std::ranges::any_of(fields | std::views::drop(width),
                          [](auto text) { return !text.empty(); })) {
    throw IoError(
        "the row has more fields than the header; quote fields that contain the separator");
  }
  const std::string_view name = width == 1 ? fields[0] : field(LayerColumn::path);
  if (name.empty()) throw IoError("the path is empty");
  if (columns.contains(LayerColumn::time) && field(LayerColumn::time).empty()) {
    throw IoError("the time is empty");
  }
  return {resolve_listed_path(name, list),
          {},
          parse_optional_number(field(LayerColumn::scale), "scale"),
          parse_optional_number(field(LayerColumn::offset), "offset")};
}

/// Reads the rows of a layer list, or returns nothing if the table at `path` is not one.
std::optional<std::vector<ListedLayer>> read_layer_table(const std::string& path,
                                                         Progress& progress) {
  const TextTable table(LocalFile(path).get_path(), MemoryLimit(256 << 20));
  constexpr std::size_t max_title_rows = 20;
  std::size_t first_row = 0;
  LayerColumns columns = find_layer_columns(table.get_header_comment_fields());
  while (!columns.contains(LayerColumn::path) &&
         first_row < std::min(table.get_row_count(), max_title_rows)) {
    columns = find_layer_columns(table.get_fields(first_row++));
  }
  if (!columns.contains(LayerColumn::path)) {
    if (!exists(resolve_listed_path(table.get_line(table.get_row_count() - 1), path))) {
      return std::nullopt;
    }
    columns.clear();
    first_row = 0;
  }
  const auto headings =
      first_row > 0 ? table.get_fields(first_row - 1) : table.get_header_comment_fields();
  if (!columns.empty()) report_unused_columns(headings, path, progress);
  // A path may contain any separator, so the lines of a single-column list are not split.
  const std::size_t width = columns.empty() ? 1 : headings.size();

  std::vector<ListedLayer> layers;
  std::vector<std::string> times;
  for (std::size_t row = first_row; row < table.get_row_count(); ++row) {
    const std::vector<std::string_view> fields =
        width == 1 ? std::vector{table.get_line(row)} : table.get_fields(row);
    layers.push_back(add_error_context(fmt::format("line {}", table.get_line_number(row)), [&] {
      return parse_layer_row(fields, columns, width, path);
    }));
    if (columns.contains(LayerColumn::time)) times.emplace_back(fields[columns[LayerColumn::time]]);
  }
  if (layers.empty()) throw IoError("the table lists no file");
  const std::vector<Time> dates = parse_dates(times);
  for (std::size_t i = 0; i < dates.size(); ++i) layers[i].time = dates[i];
  return layers;
}

}  // namespace

bool has_table_extension(const std::string& path) {
  const std::string extension = get_extension(path);
  return extension == ".csv" || extension == ".tsv" || extension == ".txt" || extension == ".lst";
}

std::optional<std::vector<ListedLayer>> read_layer_list(const std::string& path,
                                                        Progress& progress) {
  return add_error_context(path, [&] { return read_layer_table(path, progress); });
}

}  // namespace tessar::io
