// Parses dates in file names and in table columns.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/calendar.hpp"
#include "core/text.hpp"

namespace tessar::io {

/// Returns the first date in `name`, with the time that follows it, if any. The forms are 20240105,
/// 2024-01-05, 2024_01_05, 2024.01.05, and a year with a day of the year, as in MODIS's A2024005,
/// HLS's 2024005T101319 and Landsat's LC81900262015113LGN00.
std::optional<Time> find_date_in_name(std::string_view name);

/// Returns each file's date from its name. If no name has a date, uses the nearest level of parent
/// directories at which all have dates and these differ.
std::vector<std::optional<Time>> infer_file_dates(std::span<const std::string> paths);

/// Parses a column of dates in the forms that people and spreadsheets write, each with an optional
/// time of day. `utc_offset` applies to those without a time zone. Throws an IoError for an invalid
/// date, or if no entry shows whether 05/01/2024 has the day or the month first.
std::vector<Time> parse_dates(std::span<const std::string> texts,
                              std::chrono::seconds utc_offset = {});

/// Returns whether `text` is a date for `parse_dates`, with either the day or the month first.
bool is_date(const std::string& text);

/// Reads a file with one date per line and an optional header, or a table whose header names a date
/// column. Throws an IoError on failure.
std::vector<Time> read_date_list(const std::string& path);

}  // namespace tessar::io
