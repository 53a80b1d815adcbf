// Reads one echo file of any supported format. To add a format, add a row to the table in
// echo_formats.cpp.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/memory_limit.hpp"
#include "sar/projection/pulse_geometry.hpp"
#include "sar/readers/echo_options.hpp"

namespace tessar::sar {

/// The antenna's position at each burst, in spherical and in Cartesian coordinates about the
/// scene's centre. Each vector is empty if the file does not contain it.
struct AntennaPositions {
  std::vector<double> azimuths_deg;
  std::vector<double> elevations_deg;
  std::vector<double> ranges_m;
  std::vector<Position> positions;
};

/// One file of an echo, or its background.
struct EchoFile {
  std::string path;
  std::string variable;   ///< May be empty.
  bool is_part = false;   ///< It holds some of an echo's pulses, so a vector in it is one sweep.
  bool has_band = false;  ///< The options give more than one frequency.
};

/// The contents of an echo file.
struct EchoRecord {
  ComplexMatrix samples;           ///< One row per burst and one column per frequency.
  RowAxis rows = RowAxis::bursts;  ///< The orientation in the file.
  std::string variable;
  std::vector<double> frequencies_hz;  ///< One per column; empty if the file does not contain them.
  AntennaPositions antenna;
  std::optional<Shape>
      scan_shape;  ///< The y and x counts of a planar scan, if the file shows them.
};

/// Reads `file` in the first format that matches it. `earlier_burst_count` bursts from other files
/// are already in memory. Throws an IoError if the file is unreadable.
EchoRecord read_echo_file(const EchoFile& file, const EchoOptions& options,
                          const MemoryLimit& memory, Index earlier_burst_count);

/// Throws if an echo of `shape` exceeds the size limit or `memory`.
void check_echo_size(Shape shape, const MemoryLimit& memory);

}  // namespace tessar::sar
