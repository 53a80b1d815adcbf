// The options that describe an echo's files, and how it is degraded for an experiment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "io/arrays/array_view.hpp"
#include "sar/model/geometry.hpp"
#include "sar/readers/geometry_options.hpp"

namespace tessar::sar {

/// What each row of a file's matrix is, as MATLAB or NumPy shows the matrix.
enum class RowAxis : std::uint8_t { bursts, frequencies };

/// Returns the default orientation: a row per frequency in MAT files, as in published radar data.
inline RowAxis get_default_row_axis(bool is_mat) {
  return is_mat ? RowAxis::frequencies : RowAxis::bursts;
}

/// A half-open range of burst indices. Without `end`, it includes the last burst.
struct BurstRange {
  Index first = 0;
  std::optional<Index> end;
};

/// A number of bursts or frequencies, or a percentage of those measured.
struct KeepAmount {
  double value = 100;
  bool percent = true;
};

/// How many bursts and frequencies the `keep` option retains.
struct Subsampling {
  KeepAmount bursts;
  KeepAmount frequencies;
};

/// The encoding of a file without a header.
struct RawLayout {
  enum class Type : std::uint8_t { int16, float32, dca1000 };

  Type type{};
  bool is_real = false;    ///< A sample is one word, not an I and a Q word.
  Index sample_count = 1;  ///< For each pulse.
};

/// The input options of a radar command. docs/imaging.md describes them under the same names.
struct EchoOptions {
  io::NamedArrayViews arrays;  ///< In-memory arrays, which any path in this struct may name.
  std::vector<std::string> files;
  std::string variable;
  std::optional<RowAxis> rows;
  bool range_compressed = false;
  bool focused = false;
  bool conjugate = false;
  std::optional<BurstRange> bursts;
  std::optional<RawLayout> raw;
  std::optional<double> fmcw_slope;   ///< In Hz per second. The samples are then beat signals.
  std::optional<double> sample_rate;  ///< In Hz.
  std::string background;             ///< An echo file, or "mean".
  std::string channel;                ///< Of a CPHD file.

  std::string burst_index;
  std::string frequency_index;
  std::optional<Shape> size;
  std::optional<int> index_base;
  std::string azimuth_matrix;
  std::string range_matrix;

  std::string mask;
  std::optional<Subsampling> keep;
  std::optional<double> snr_db;
  std::uint64_t seed = 0;

  RadarSettings radar;
  std::string frequencies;
  AntennaOptions antennas;

  [[nodiscard]] bool subtracts_mean() const { return background == "mean"; }

  /// Returns `radar`, with the frequency step that the slope and the sample rate give.
  [[nodiscard]] RadarSettings get_radar_settings() const {
    RadarSettings settings = radar;
    if (fmcw_slope && sample_rate) settings.frequency_step = *fmcw_slope / *sample_rate;
    return settings;
  }
};

}  // namespace tessar::sar
