// The cases and the runs of a sweep, as a table, charts, image panels and report entries.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "sar/commands/commands.hpp"
#include "sar/commands/image_outputs.hpp"

namespace tessar::sar {

/// One combination in a sweep.
struct SweepCase {
  KeptPercentages kept;
  std::optional<double> snr_db;
  std::string method;
  std::optional<AtomCounts> atoms;
};

/// The measurements of one reconstruction in a sweep.
struct SweepRun {
  Shape kept_shape;                      ///< The numbers of bursts and frequencies that were kept.
  std::string chosen_method;             ///< The method that formed the image.
  double error_db = 0;                   ///< Relative to the reference image.
  std::optional<double> held_out_error;  ///< The relative error in cross-validation, if any.
  double seconds = 0;
  std::string device;
};

/// The results of a sweep, which it formats. `options` must outlive it.
struct SweepOutputs {
  const SweepOptions& options;
  std::vector<SweepCase> cases;       ///< The method and its atoms vary fastest, then the SNR.
  std::vector<SweepRun> runs;         ///< The trials of one case are consecutive.
  std::vector<OrientedImage> panels;  ///< Each case's first image, if requested.

  /// Returns CSV text with one row for each run.
  [[nodiscard]] std::string format_table() const;

  /// Writes a figure with one chart of the image error and one of the run time.
  void write_charts(const std::filesystem::path& path) const;

  /// Writes a figure with each case's first image, in dB relative to the magnitude `peak`.
  void write_panels(const std::filesystem::path& path, double peak) const;

  /// Adds the seed, the trial count, and each case's median error and run time to `report`.
  void add_to_report(Json& report) const;
};

}  // namespace tessar::sar
