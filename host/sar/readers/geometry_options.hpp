// The options that give the antennas' positions and the image's grid. docs/geometry.md describes
// them under the same names.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "core/matrix.hpp"

namespace tessar::sar {

/// Evenly spaced coordinates in metres.
struct GridAxis {
  double first = 0;
  double step = 1;
  Index count = 1;

  [[nodiscard]] double get_coordinate(Index index) const {
    return first + static_cast<double>(index) * step;
  }
  [[nodiscard]] double get_last() const { return get_coordinate(count - 1); }
};

/// The pixel centres of a plane or a volume. Each axis ascends.
struct ImageGrid {
  GridAxis x;
  GridAxis y;
  GridAxis z;
  bool is_volume = false;  ///< The image has a z axis, even if its length is 1.
};

/// The first and the last of evenly spaced antenna coordinates, in metres or degrees.
struct ScanRange {
  double first = 0;
  double last = 0;
  std::optional<Index> count;  ///< By default, the echo's shape gives it.
};

/// Antennas on a circle about the origin, at angles anticlockwise from +x.
struct ArcLayout {
  double radius_m = 0;
  ScanRange degrees;
};

/// A planar scan at z = 0, in which x varies fastest.
struct ScannerLayout {
  ScanRange x;
  ScanRange y;
};

/// The antenna layout and the medium. At most one layout is set. A string names an array as FILE or
/// FILE:VARIABLE.
struct AntennaOptions {
  std::string positions;
  std::string receiver_positions;
  std::string pairs;
  std::optional<ScanRange> rail;
  std::optional<ArcLayout> arc;
  std::optional<ScannerLayout> scanner;
  std::optional<double> turntable_range_m;  ///< Infinite for plane waves.
  std::optional<double> elevation_deg;

  std::optional<double> reference_range_m;
  std::string reference_range;  ///< "origin" or an array. Empty if `reference_range_m` is set.
  std::optional<double> permittivity;
  std::optional<double> delay_s;

  [[nodiscard]] bool has_layout() const {
    return !positions.empty() || rail || arc || scanner || turntable_range_m;
  }

  /// Returns whether any member is set.
  [[nodiscard]] bool has_any_option() const {
    return has_layout() || !receiver_positions.empty() || !pairs.empty() || elevation_deg ||
           reference_range_m || !reference_range.empty() || permittivity || delay_s;
  }
};

/// The map on which a CPHD file is imaged.
struct MapOptions {
  std::string crs;                   ///< By default, the UTM zone of the scene's reference point.
  std::optional<double> resolution;  ///< In the units of the CRS.
  std::string dem;
  std::optional<double> geoid_offset_m;  ///< Added to the heights of `dem`.
};

}  // namespace tessar::sar
