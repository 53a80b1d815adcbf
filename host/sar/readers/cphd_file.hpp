// Reads one channel of a Compensated Phase History Data file (NGA.STND.0068), pulse by pulse.
#pragma once

#include <cstdint>
#include <fstream>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/memory_limit.hpp"
#include "core/progress.hpp"
#include "io/arrays/array.hpp"
#include "io/files/paths.hpp"
#include "sar/geometry/local_frame.hpp"

namespace tessar::sar {

/// The position of a collection's image area on the Earth.
struct CphdScene {
  GeodeticPoint reference_point;  ///< The IARP, which is the origin of the local frame.
  std::vector<GeodeticPoint> corners;
  /// The normal of a planar reference surface, in the local frame. Without it, the surface has the
  /// reference point's height above the ellipsoid.
  std::optional<Position> plane_normal;
};

/// Returns whether `path` has the signature of a CPHD file, or the extension .cphd.
bool is_cphd_file(const std::string& path);

/// An open CPHD file of version 1.0 or 1.1 in the FX domain. Its pulses are the vectors that have a
/// signal and finite positions.
class CphdFile {
 public:
  /// Opens `channel`, or the reference channel if that is empty. With `conjugate`, the file's SGN
  /// is reversed. Throws an IoError if the file is damaged or unsupported, and a UsageError if it
  /// has no such channel.
  CphdFile(const std::string& path, std::string channel, bool conjugate, const MemoryLimit& memory,
           Progress& progress);

  /// The stored vector that holds one pulse.
  struct Vector {
    Index index = 0;
    float amplitude_scale = 1;
    io::IndexRange band;  ///< The samples from FX1 to FX2. The others are read as 0.
  };

  [[nodiscard]] const CphdScene& get_scene() const { return scene_; }
  [[nodiscard]] const std::string& get_channel() const { return channel_; }
  /// Returns the number of stored vectors, which includes those that are not pulses.
  [[nodiscard]] Index get_stored_vector_count() const { return stored_vector_count_; }
  [[nodiscard]] std::span<const Vector> get_vectors() const { return vectors_; }

  /// Returns the geometry in the local frame of the scene's reference point.
  [[nodiscard]] const PulseGeometry& get_geometry() const { return geometry_; }

  /// Reads the pulses from `first_pulse` on into `samples`, whose size is a whole number of pulses.
  /// A sample that is not finite is read as 0. Throws an IoError on failure.
  void read_pulses(Index first_pulse, std::span<Sample> samples);

 private:
  friend class CphdMetadataReader;

  /// Reads `count` bytes at `offset` into `buffer_`.
  void read_block(Index offset, Index count);

  io::LocalFile local_file_;
  std::ifstream stream_;
  std::string buffer_;
  std::string channel_;
  CphdScene scene_;
  PulseGeometry geometry_;
  std::vector<Vector> vectors_;
  Index stored_vector_count_ = 0;
  Index signal_offset_ = 0;
  Index sample_bytes_ = 0;  ///< 2 for CI2, 4 for CI4 and 8 for CF8.
  bool is_conjugated_ = false;
};

}  // namespace tessar::sar
