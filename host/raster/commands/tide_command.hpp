// The tide command, which computes tide-riding levels from gauge tables and FVCOM ocean model
// output. Such a level is one that a given percentage of the tides stay above for a given duration.
#pragma once

#include "io/tables/gauge_table.hpp"
#include "raster/tide/riding.hpp"
#include "runtime/job.hpp"

namespace tessar::calc {

/// The options of the tide command. An empty output path disables that output.
struct TideOptions {
  std::vector<std::string> files;
  tide::TideParameters parameters{{2 * 3600}, {90}};
  io::GaugeOptions gauge;
  double datum_offset = 0;          ///< In metres; added to every reading.
  std::string ports;                ///< A table of name, longitude and latitude.
  std::optional<double> level;      ///< In metres; the threshold for `windows`.
  std::optional<double> start;      ///< The start of `curves`, in seconds since 1970.
  std::optional<double> cell_size;  ///< The cell size of `map`, in degrees.

  /// The output paths: tables of riding levels, of 48-hour water level curves and of the time
  /// intervals at or above `level`, and a raster of the riding levels.
  std::string levels;
  std::string curves;
  std::string windows;
  std::string map;
  runtime::CommonOptions common;
};

struct TideResult {
  std::string text;    ///< The levels and the windows as CSV, unless they go to files.
  std::string report;  ///< As JSON, if the options or the context request it.
};

/// Computes the tide-riding levels of `options.files`, and writes the requested tables and map.
TideResult run_tide(const TideOptions& options, const runtime::JobContext& context);

/// Returns the stages that a worker rank runs for `run_tide`.
runtime::StageFactories make_tide_services();

}  // namespace tessar::calc
