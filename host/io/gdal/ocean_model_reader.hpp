// Reads the water levels that the ocean model FVCOM writes on its triangular mesh.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <vector>

#include "core/grid.hpp"

namespace tessar::geo {

/// The mesh and the time steps of a model output file, whose levels are read on demand.
class OceanModelReader {
 public:
  /// Opens a model output file. Returns null if `path` is not a NetCDF file. Throws an IoError if a
  /// required variable is missing or invalid.
  static std::unique_ptr<OceanModelReader> open_file(const std::string& path);

  OceanModelReader() = default;
  OceanModelReader(const OceanModelReader&) = delete;
  OceanModelReader& operator=(const OceanModelReader&) = delete;
  virtual ~OceanModelReader() = default;

  std::vector<Point> nodes;                   ///< Longitude and latitude.
  std::vector<std::array<int, 3>> triangles;  ///< Indices into `nodes`, counted from 0.
  std::vector<double> times;                  ///< Seconds since 1970.

  /// Returns the level in metres at each node, for `count` time steps from index `first`. A missing
  /// level is NaN, and a dry node is minus infinity.
  virtual std::vector<float> read_levels(std::size_t first, std::size_t count) = 0;
};

}  // namespace tessar::geo
