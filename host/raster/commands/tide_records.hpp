// The tide command's gauges, models and ports, and the map of the models' levels.
#pragma once

#include "io/gdal/outputs.hpp"
#include "raster/commands/tide_command.hpp"
#include "raster/engine/scratch.hpp"
#include "raster/tide/mesh.hpp"

namespace tessar::calc {

/// An ocean model's water level series at each node, joined from all files that share one mesh.
struct TideModel {
  std::string name;
  tide::Mesh mesh;
  std::vector<double> times;
  std::unique_ptr<raster::ScratchRaster> levels;  ///< One row per time, and one column per node.

  /// Returns the time series of `count` nodes from node `first`, one series after another.
  [[nodiscard]] std::vector<double> read_series(Index first, Index count) const;
};

/// The water level series at one location: a tide gauge, or a port that is interpolated in a model.
/// A port outside all meshes has no readings.
struct Station {
  std::string name;
  io::GaugeReadings readings;
  std::string remark;
};

/// All water level series that the tide command has read.
struct TideRecords {
  std::vector<TideModel> models;
  std::vector<Station> stations;
};

/// Reads each of `files` as a gauge table or model output, and interpolates a series for each port.
TideRecords read_tide_records(const std::vector<std::string>& files, const TideOptions& options,
                              const std::shared_ptr<raster::SpillBudget>& budget,
                              Progress& progress);

/// Returns a remark if `tide_count` is too small for the rate `assurance`, which is in percent.
std::optional<std::string> check_record_length(std::size_t tide_count, double assurance);

/// Rasterizes the nodes' tide-riding levels, and writes the map and its preview if requested.
/// `node_results` is indexed by model, then node.
void write_tide_map(const std::vector<TideModel>& models,
                    const std::vector<std::vector<tide::TideLevels>>& node_results,
                    const TideOptions& options, const geo::OutputFormat& format, runtime::Job& job);

}  // namespace tessar::calc
