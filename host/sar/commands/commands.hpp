// The radar commands, each a function from its options and a job context to a result.
//
// Each writes the output files that its options name, atomically; an empty path disables that
// output. Each throws a UsageError for invalid options, and an IoError, a MemoryError or a
// DeviceError if a resource fails.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "compute/dense_problem.hpp"
#include "runtime/common_options.hpp"
#include "runtime/job_context.hpp"
#include "runtime/stage.hpp"
#include "sar/focus/focusing.hpp"
#include "sar/metrics/metrics.hpp"
#include "sar/metrics/presentation.hpp"
#include "sar/points/scatterer_table.hpp"
#include "sar/projection/projector.hpp"
#include "sar/readers/echo_options.hpp"
#include "sar/simulate/simulator.hpp"

namespace tessar::sar {

/// Sub-apertures of `length` bursts that start every `step` bursts. Bursts after the last complete
/// frame are ignored.
struct FrameLayout {
  Index length = 1;
  Index step = 1;

  [[nodiscard]] Index count_frames(Index burst_count) const {
    return (burst_count - length) / step + 1;
  }
};

/// The options whose values are estimated from the echo. `EchoOptions` then has a placeholder.
struct ParameterSearches {
  bool delay = false;
  bool angle_step = false;
};

/// The options of `run_image`: the input echo, its processing, and the output files.
struct ImageOptions {
  EchoOptions echo;
  ImagingOptions imaging;
  FocusOptions focus;
  Presentation presentation;
  std::optional<FrameLayout> frames;
  std::string output;      ///< Path of the image: .npy, .npz, .mat or .tif.
  std::string scatterers;  ///< Path of the scatterer list: .csv.
  std::string save_mask;   ///< Path of the mask of the samples that were used.
  runtime::CommonOptions common;
  std::optional<ImageGrid> grid;
  ProjectionOptions projection;
  MapOptions map;
  /// Whether the result must hold the images. If not, a back-projected GeoTIFF may exceed the
  /// memory.
  bool returns_images = true;
  ParameterSearches searches;
  std::optional<int> point_count;   ///< The number of scatterers to list.
  bool returns_scatterers = false;  ///< Whether the result must hold their table.

  [[nodiscard]] bool lists_scatterers() const { return returns_scatterers || !scatterers.empty(); }
};

struct ImageResult {
  /// One image, or one per frame, oriented as the echo is in its file. Empty for a batch.
  /// A back-projected image has a row for each y, and a volume has one image for each z.
  std::vector<ComplexMatrix> images;
  std::string report;         ///< JSON text; empty unless a report was requested.
  Index slice_count = 0;      ///< The number of z slices in each frame, or 0 unless it is a volume.
  ScattererTable scatterers;  ///< Without columns unless a list was requested.
};

/// Forms one image, one per frame if `options.frames` is set, or one per echo if `is_batch`.
ImageResult run_image(const ImageOptions& options, const runtime::JobContext& context);

/// Returns whether an output path contains "{name}", which requests separate outputs per echo.
bool is_batch(const ImageOptions& options);

/// Returns the stages that other ranks run for `run_image`. `options` must outlive the result.
runtime::StageFactories get_image_stage_factories(const ImageOptions& options);

struct SimulateOptions {
  std::string target = "aircraft";    ///< "aircraft", "ship", "point" or the path of a CSV file.
  std::vector<Scatterer> scatterers;  ///< If not empty, used instead of `target`.
  Waveform waveform;
  Motion motion;
  std::optional<double> start_frequency;  ///< In Hz. Overrides `waveform.carrier`.
  std::optional<double> snr_db;
  std::uint64_t seed = 0;
  std::optional<RowAxis> rows;  ///< The default depends on the format of `output`.
  std::string output;
  runtime::CommonOptions common;
  /// The antennas, the angle step, the list of frequencies, the index base and a `size` that the
  /// user has given. Any of the first three selects forward projection.
  EchoOptions collection;
};

struct SimulateResult {
  ComplexMatrix echo;             ///< Oriented as in the output file.
  std::string report;             ///< JSON text; empty unless a report was requested.
  std::vector<Index> dimensions;  ///< Those of `echo`, or [y, x[, frequency]] for a planar scan.
};

/// Simulates the stepped-frequency echo of point scatterers.
SimulateResult run_simulate(const SimulateOptions& options, const runtime::JobContext& context);

/// The percentages of the bursts and of the frequencies that a sweep keeps.
struct KeptPercentages {
  double bursts = 100;
  double frequencies = bursts;

  bool operator==(const KeptPercentages&) const = default;
};

/// The options of `run_sweep`, which images an echo at each subsampling, SNR and method.
struct SweepOptions {
  /// `echo.keep` and `echo.snr_db` are ignored. `echo.seed` is the seed of the first trial.
  EchoOptions echo;
  std::vector<KeptPercentages> kept_percentages{{30}, {50}, {70}, {90}};
  std::vector<std::optional<double>> snrs_db{std::nullopt};
  std::vector<std::string> methods{"fft", "omp", "joint"};
  /// OMP's atoms. Cross-validation chooses them for an empty entry.
  std::vector<std::optional<AtomCounts>> atoms{std::nullopt};
  /// The image to compare with, as FILE or FILE:VARIABLE. By default it is that of the whole echo.
  std::string reference;
  int trial_count = 5;  ///< Runs per combination of percentages, SNR, method and atoms.
  std::string output;   ///< Path of the table: .csv.
  std::string images;   ///< Path of the figure with each combination's first image: .png.
  runtime::CommonOptions common;
};

struct SweepResult {
  std::string table;   ///< CSV text with one row for each run.
  std::string report;  ///< JSON text; empty unless a report was requested.
};

/// Subsamples an echo in seeded trials, and measures each method's error and run time.
SweepResult run_sweep(const SweepOptions& options, const runtime::JobContext& context);

/// Returns the stages that other ranks run for `run_sweep`. `options` must outlive the result.
runtime::StageFactories get_sweep_stage_factories(const SweepOptions& options);

struct CompareOptions {
  std::string image;  ///< FILE or FILE:VARIABLE, as is `reference`.
  std::string reference;
  std::string variable;  ///< Selects the variable in a file that contains several.
  runtime::CommonOptions common;
  io::NamedArrayViews arrays;  ///< In-memory arrays, which `image` and `reference` may name.
};

struct CompareResult {
  Comparison comparison;
  std::string report;  ///< JSON text; empty unless a report was requested.
};

/// Measures the difference between an image and a reference image of the same shape.
CompareResult run_compare(const CompareOptions& options, const runtime::JobContext& context);

struct DenseOmpOptions {
  DenseProblem problem;  ///< Views of the caller's dictionary, signals and solution arrays.
  /// Selects the CPU or a GPU. Reusing it across calls keeps a GPU open. It is not thread-safe.
  runtime::DeviceSelector& devices;
};

struct DenseOmpResult {
  std::vector<OmpOutcome> outcomes;  ///< The atom count and stop reason of each signal.
};

/// Runs OMP on a dense dictionary, and writes the amplitudes to `options.problem.solution`. Warns
/// if signals stop early because the next atom depends linearly on the selected ones.
DenseOmpResult run_dense_omp(const DenseOmpOptions& options, const runtime::JobContext& context);

}  // namespace tessar::sar
