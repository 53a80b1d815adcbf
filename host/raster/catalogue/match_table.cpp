#include "raster/catalogue/match_table.hpp"

#include <fmt/format.h>

#include <ranges>

#include "core/parallel.hpp"
#include "core/text.hpp"

namespace tessar::catalogue {

using Type = io::Column::Type;

MatchTable::MatchTable(std::vector<SearchResult> results, Index nearest_count)
    : results_(std::move(results)) {
  Index file_count = 0;
  for (const SearchResult& part : results_) {
    auto& origins = column_indices_.emplace_back();
    for (const auto& [name, columns] : part.origins) {
      std::vector<std::size_t>& indices = origins.emplace_back();
      for (const io::Column& column : columns) {
        indices.push_back(add_column(column.name, column.type, indices));
      }
      file_count += name.empty() ? 0 : 1;
    }
    for (const auto& record : part.records) rows_.push_back({column_indices_.size() - 1, &record});
  }
  const auto add_extra_column = [&](const char* name, Type type) {
    return add_column(name, type,
                      std::views::iota(0UZ, columns_.size()) | std::ranges::to<std::vector>());
  };
  if (file_count > 1) source_column_ = add_extra_column("source", Type::text);
  if (nearest_count == 0) return;
  distance_column_ = add_extra_column("distance_m", Type::real);
  std::ranges::stable_sort(rows_, {}, [](const Row& row) { return row.record->metres; });
  rows_.resize(std::min<std::size_t>(rows_.size(), nearest_count));
}

/// Finds or adds the column `name`, and returns its index. Files share columns by name, but `name`
/// gets a numeric suffix if its column is in `used_indices`, the current file's columns.
std::size_t MatchTable::add_column(std::string name, Type type,
                                   std::span<const std::size_t> used_indices) {
  if (name.empty()) name = "field";
  for (int number = 1;; ++number) {
    const std::string unique_name = number == 1 ? name : fmt::format("{}_{}", name, number);
    const auto found =
        std::ranges::find(columns_, to_lower_case(unique_name),
                          [](const auto& column) { return to_lower_case(column.name); });
    const auto index = static_cast<std::size_t>(found - columns_.begin());
    if (found == columns_.end()) {
      columns_.push_back({unique_name, type});
      return index;
    }
    if (std::ranges::contains(used_indices, index)) continue;
    const auto [low, high] = std::minmax({found->type, type});
    found->type = low <= Type::text && high > Type::text ? Type::text : high;
    return index;
  }
}

void MatchTable::get_fields(std::size_t row, std::vector<std::string>& fields) const {
  const auto [part, record] = rows_[row];
  const SearchResult::Origin& origin = results_[part].origins[record->origin];
  fields.resize(columns_.size());
  for (std::string& field : fields) field.clear();
  std::string_view rest = results_[part].get_fields(*record);
  for (std::size_t i = 0; i < origin.columns.size(); ++i) {
    std::string& field = fields[column_indices_[part][record->origin][i]] =
        rest.substr(0, rest.find('\0'));
    rest.remove_prefix(std::min(rest.size(), field.size() + 1));
    if (origin.columns[i].type == Type::real) std::ranges::replace(field, ',', '.');
  }
  if (source_column_) fields[*source_column_] = origin.name;
  if (distance_column_) fields[*distance_column_] = fmt::format("{:.3f}", record->metres);
}

std::optional<Point> MatchTable::get_point(std::size_t row) const {
  const auto& record = *rows_[row].record;
  return record.footprint_bytes == 0 ? std::optional(record.point) : std::nullopt;
}

std::string_view MatchTable::get_footprint(std::size_t row) const {
  return results_[rows_[row].part].get_footprint(*rows_[row].record);
}

std::string MatchTable::to_csv() const {
  constexpr Index chunk_rows = 1 << 14;
  std::vector<std::string> chunks(ceil_div(std::ssize(rows_), chunk_rows));
  for_each_index(std::ssize(chunks), 1 << 16, [&](Index chunk) {
    std::vector<std::string> fields;
    std::string& text = chunks[chunk];
    for (Index row = chunk * chunk_rows;
         row < std::min(std::ssize(rows_), (chunk + 1) * chunk_rows); ++row) {
      get_fields(row, fields);
      for (std::size_t i = 0; i < fields.size(); ++i) {
        if (columns_[i].type <= Type::real || io::parse_finite_number(fields[i])) {
          text += fields[i];
        } else {
          io::append_csv_field(text, fields[i]);
        }
        text += i + 1 < fields.size() ? ',' : '\n';
      }
    }
  });
  io::Table header;
  for (const io::Column& column : columns_) header.columns.push_back(column.name);
  std::string csv_text = header.to_csv();
  csv_text.reserve(csv_text.size() + chunks.size() * (chunks.empty() ? 0 : chunks[0].size()));
  for (std::string& chunk : chunks) csv_text += std::exchange(chunk, {});
  return csv_text;
}

}  // namespace tessar::catalogue
