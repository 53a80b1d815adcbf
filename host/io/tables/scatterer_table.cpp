// Finds the columns of a scatterer table, and parses its rows.
#include "io/tables/scatterer_table.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <span>

#include "core/error.hpp"
#include "io/files/paths.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {
namespace {

/// The quantity in a column of a scatterer table. `degrees` and `radians` are the phase.
enum class ScattererColumn : std::uint8_t {
  range,
  cross_range,
  amplitude,
  degrees,
  radians,
  height,
  ignored
};

ScattererColumn find_scatterer_column(std::string_view heading) {
  using enum ScattererColumn;
  static const std::map<std::string, ScattererColumn> names{{"range", range},
                                                            {"rangem", range},
                                                            {"downrange", range},
                                                            {"downrangem", range},
                                                            {"x", range},
                                                            {"xm", range},
                                                            {"crossrange", cross_range},
                                                            {"crossrangem", cross_range},
                                                            {"y", cross_range},
                                                            {"ym", cross_range},
                                                            {"z", height},
                                                            {"zm", height},
                                                            {"amplitude", amplitude},
                                                            {"amp", amplitude},
                                                            {"phase", degrees},
                                                            {"phasedeg", degrees},
                                                            {"phasedegrees", degrees},
                                                            {"phaserad", radians},
                                                            {"phaseradians", radians}};
  const auto entry = names.find(normalize_name(heading));
  return entry != names.end() ? entry->second : ignored;
}

/// Returns whether the normalized heading `name` is a pixel index or a standard error, which a list
/// from the image command has besides the target.
bool is_list_annotation(const std::string& name) {
  return name == "row" || name == "column" || name == "slice" || name.ends_with("stderror");
}

/// Returns whether at least two of `fields` are numbers, as opposed to a title or a header.
bool is_data_row(std::span<const std::string_view> fields) {
  return std::ranges::count_if(fields,
                               [](auto field) { return parse_number(field).has_value(); }) >= 2;
}

/// Finds the header and the column roles of a text table, and parses its rows as point scatterers.
class ScattererReader {
 public:
  ScattererReader(const TextTable& table, bool may_have_heights, Progress& progress)
      : table_(table) {
    while (first_row_ < table.get_row_count() && !is_data_row(table.get_fields(first_row_))) {
      ++first_row_;
    }
    if (first_row_ == table.get_row_count()) {
      throw IoError("the file has no row with a range and a cross-range");
    }
    for (std::size_t row = 0; row < first_row_; ++row) {
      if (read_header(table.get_fields(row), progress)) {
        first_row_ = row + 1;
        return;
      }
    }
    if (first_row_ == 0 && read_header(table.get_header_comment_fields(), progress)) return;
    const auto width = [&](std::size_t row) {
      return std::ranges::count_if(table.get_fields(row),
                                   [](auto field) { return !field.empty(); });
    };
    if (may_have_heights && width(first_row_) > 2) {
      throw IoError("name the columns x_m, y_m and, optionally, z_m, amplitude and phase_deg");
    }
    if (width(first_row_) > 4 || (first_row_ > 0 && width(first_row_ - 1) == width(first_row_))) {
      throw IoError(
          "name the columns range_m, cross_range_m and, optionally, amplitude and phase_deg");
    }
    const auto fields = table.get_fields(first_row_);
    columns_.assign(std::ranges::find_if_not(fields, &std::string_view::empty) - fields.begin(),
                    ScattererColumn::ignored);
    for (int i = 0; i < width(first_row_); ++i) columns_.push_back(static_cast<ScattererColumn>(i));
  }

  [[nodiscard]] std::vector<Scatterer> read_scatterers() const {
    std::vector<Scatterer> rows;
    for (std::size_t row = first_row_; row < table_.get_row_count(); ++row) {
      rows.push_back(add_error_context(fmt::format("line {}", table_.get_line_number(row)),
                                       [&] { return read_row(row); }));
    }
    return rows;
  }

 private:
  /// Takes the column roles from `headings`. Returns false if they lack range or cross-range.
  bool read_header(const std::vector<std::string_view>& headings, Progress& progress) {
    std::vector<ScattererColumn> columns;
    std::ranges::transform(headings, std::back_inserter(columns), find_scatterer_column);
    const auto count = [&](ScattererColumn column) { return std::ranges::count(columns, column); };
    if (count(ScattererColumn::range) == 0 || count(ScattererColumn::cross_range) == 0) {
      return false;
    }
    if (std::max({count(ScattererColumn::range), count(ScattererColumn::cross_range),
                  count(ScattererColumn::amplitude), count(ScattererColumn::height),
                  count(ScattererColumn::degrees) + count(ScattererColumn::radians)}) > 1) {
      throw IoError("two columns give the same quantity");
    }
    for (std::size_t i = 0; i < columns.size(); ++i) {
      const std::string name = normalize_name(headings[i]);
      if (columns[i] != ScattererColumn::ignored || name.empty() || is_list_annotation(name)) {
        continue;
      }
      if (name.starts_with("amp") || name.starts_with("phase") || name.starts_with("rcs")) {
        throw IoError(
            "column '{}' is not known; give a linear amplitude, and phase_deg or phase_rad",
            headings[i]);
      }
      progress.report_note(fmt::format("column '{}' is not used", headings[i]));
    }
    columns_ = columns;
    return true;
  }

  [[nodiscard]] Scatterer read_row(std::size_t row) const {
    auto fields = table_.get_fields(row);
    while (fields.size() > columns_.size() && fields.back().empty()) fields.pop_back();
    if (fields.size() > columns_.size()) {
      throw IoError("{} values for {} columns", fields.size(), columns_.size());
    }
    fields.resize(columns_.size());
    std::array<std::complex<double>, 6> values{0, 0, 1, 0, 0, 0};
    for (std::size_t i = 0; i < fields.size(); ++i) {
      if (columns_[i] == ScattererColumn::ignored) continue;
      const auto number = parse_number(fields[i]);
      if (!number || !std::isfinite(std::abs(number->value)) ||
          (number->has_imaginary_part && columns_[i] != ScattererColumn::amplitude)) {
        throw IoError("'{:.40}' in column {} is not a number", fields[i], i + 1);
      }
      values.at(static_cast<std::size_t>(columns_[i])) = number->value;
    }
    const auto [range, cross_range, amplitude, degrees, radians, height] = values;
    const double phase = radians.real() + degrees.real() * std::numbers::pi / 180;
    return {range.real(), cross_range.real(), amplitude * std::polar(1.0, phase), height.real()};
  }

  const TextTable& table_;
  std::size_t first_row_ = 0;  ///< The first row of data.
  std::vector<ScattererColumn> columns_;
};

}  // namespace

std::vector<Scatterer> read_scatterers(const std::string& path, bool may_have_heights,
                                       const MemoryLimit& memory, Progress& progress) {
  return add_error_context(path, [&] {
    const TextTable table(LocalFile(path).get_path(), memory);
    return ScattererReader(table, may_have_heights, progress).read_scatterers();
  });
}

}  // namespace tessar::io
