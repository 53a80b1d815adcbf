// The image command for the geometric model, in which the antennas may be anywhere.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sar/commands/commands.hpp"
#include "sar/commands/image_outputs.hpp"
#include "sar/completion/solver_grid.hpp"
#include "sar/readers/echo_loader.hpp"

namespace tessar::sar {

/// Returns whether `record` is to be back-projected: a geometry option is set, or the aperture is
/// too wide for the Fourier model. Reports which of the two a wide aperture gets.
bool selects_geometry(const ImageOptions& options, const EchoRecord& record, Progress& progress);

/// Back-projects the echo in `record`, writes the outputs and finishes `job`.
ImageResult form_geometric_images(Job& job, const ImageOptions& options, EchoRecord record);

/// Back-projects the CPHD file of `options` onto a map, writes the outputs and finishes `job`.
ImageResult form_cphd_images(Job& job, const ImageOptions& options);

/// Throws a UsageError if `options` request a step that only the Fourier model has.
void check_projection_options(const ImageOptions& options, Progress& progress);

/// Extracts the echo with zeros in its gaps, degrades it as `options` request, and writes its mask.
Echo prepare_geometric_echo(Job& job, const ImageOptions& options, StoredEcho& stored);

/// Returns `grid` with `factor` times as many intervals between its first and last pixels.
ImageGrid upsample_grid(ImageGrid grid, int factor);

/// The pulses and the pixels of one back-projection job.
struct ProjectionScene {
  PulseGeometry geometry;
  PulseReader read_pulses;
  Index first_burst = 0;  ///< The index of pulse 0 in the input files.
  /// The samples of each pulse that lie in the measured band. Empty if all do.
  std::vector<io::IndexRange> bands;
  const Mask* measured = nullptr;  ///< Flags each sample. Null if all in the bands are measured.
  /// Whether the pulses sweep an open aperture in order, so that a taper applies across them.
  bool is_open_aperture = true;
  std::optional<Shape> scan_shape;

  ImageGrid grid;
  PixelSet pixels;
  SceneDomain domain;
  std::string crs;  ///< As WKT; empty unless the grid is on a map.
  std::string unit = "m";
};

/// Forms the image of `scene`, or its frames, writes the outputs and finishes `job`. The caller's
/// own data take `reserved_bytes` of the memory limit.
ImageResult form_scene_images(Job& job, const ImageOptions& options, const ProjectionScene& scene,
                              double reserved_bytes);

}  // namespace tessar::sar
