// Joins the search results of several catalogues into one table with the union of their columns.
#pragma once

#include "raster/catalogue/search.hpp"

namespace tessar::catalogue {

/// A table with one row for each point or raster that a query matched, in any of its catalogues.
class MatchTable {
 public:
  /// Joins `results`. A non-zero `nearest_count` keeps only that many rows, nearest first.
  MatchTable(std::vector<SearchResult> results, Index nearest_count);

  [[nodiscard]] const std::vector<io::Column>& get_columns() const { return columns_; }
  [[nodiscard]] std::size_t size() const { return rows_.size(); }

  /// Sets `fields` to one string per column. Decimal commas become decimal points.
  void get_fields(std::size_t row, std::vector<std::string>& fields) const;

  /// Returns the row's point, or nothing for a raster, which has a WKB footprint instead.
  [[nodiscard]] std::optional<Point> get_point(std::size_t row) const;
  [[nodiscard]] std::string_view get_footprint(std::size_t row) const;

  [[nodiscard]] std::string to_csv() const;

 private:
  /// One record of `results_[part]`.
  struct Row {
    std::size_t part;
    const SearchResult::Record* record;
  };

  std::size_t add_column(std::string name, io::Column::Type type,
                         std::span<const std::size_t> used_indices);

  std::vector<SearchResult> results_;
  std::vector<Row> rows_;
  std::vector<io::Column> columns_;
  /// The table column of each input field, indexed by search result, source file and field.
  std::vector<std::vector<std::vector<std::size_t>>> column_indices_;
  std::optional<std::size_t> source_column_;
  std::optional<std::size_t> distance_column_;
};

}  // namespace tessar::catalogue
