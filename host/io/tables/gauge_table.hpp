// Reads tide gauge records and port lists from delimited text.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/grid.hpp"

namespace tessar::io {

/// The user's description of a gauge file.
struct GaugeOptions {
  std::vector<std::string> columns;  ///< The role of each column. If empty, the header is used.
  /// The values in the quality flag column that mark a reading as invalid.
  std::vector<std::string> bad_flags;
  std::optional<double> unit;  ///< The length of the level's unit in metres.
  /// The offset from UTC in seconds, for times without a time zone.
  std::int64_t zone = 0;
};

/// Returns the length in metres of "m", "cm", "mm", "ft" or their long forms, or nothing.
std::optional<double> parse_length_unit(std::string_view name);

/// A time series of water levels.
struct GaugeReadings {
  std::vector<double> times;   ///< Seconds since 1970 in UTC, in increasing order.
  std::vector<double> levels;  ///< In metres. NaN for a missing or flagged reading.
};

/// Reads a gauge file. Throws a UsageError if `options` are invalid or must describe more of the
/// file, and an IoError if a row is malformed.
GaugeReadings read_gauge(const std::string& path, const GaugeOptions& options);

/// A named harbour or station from a port list.
struct Port {
  std::string name;
  Point position;  ///< Longitude and latitude.
};

/// Reads the columns name, longitude and latitude, in that order if the file has no header.
std::vector<Port> read_ports(const std::string& path);

}  // namespace tessar::io
