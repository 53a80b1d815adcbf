// Stores a 12-character geohash as a 60-bit integer, so that each cell is a range of keys.
#pragma once

#include <cstdint>
#include <string>

#include "core/grid.hpp"

namespace tessar::catalogue {

using Geohash = std::int64_t;

/// Returns the geohash of `point`, a longitude from -180 to 180 and a latitude. A point on a cell
/// boundary belongs to the cell to its north-east, if there is one.
Geohash compute_geohash(Point point);

/// A longitude and latitude range in degrees, including its edges.
struct Box {
  Point low;
  Point high;

  /// Returns the great-circle distance in metres from `from` to the nearest point of the box.
  [[nodiscard]] double compute_distance(Point from) const;
};

/// The area whose geohashes share a prefix of `length` characters.
struct GeohashCell {
  static constexpr int max_length = 12;
  static constexpr int child_count = 32;

  Geohash first_key = 0;
  int length = 0;  ///< In characters; 0 is the entire Earth.

  /// Returns the largest full-length geohash inside this cell.
  [[nodiscard]] Geohash get_last_key() const { return first_key + count_keys(length) - 1; }
  /// Returns the subcell whose prefix appends the base-32 `digit`, from 0 to 31.
  [[nodiscard]] GeohashCell get_child(int digit) const {
    return {first_key + digit * count_keys(length + 1), length + 1};
  }

  [[nodiscard]] Box get_box() const;
  [[nodiscard]] std::string to_string() const;

 private:
  /// Returns the number of full-length geohashes in a cell whose prefix has `letters` characters.
  static Geohash count_keys(int letters) { return Geohash{1} << (5 * (max_length - letters)); }
};

}  // namespace tessar::catalogue
