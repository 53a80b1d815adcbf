// Decides the bands, cell type, NoData value and metadata of each raster output.
#pragma once

#include "io/gdal/outputs.hpp"
#include "raster/commands/inputs.hpp"
#include "runtime/job.hpp"

namespace tessar::calc {

/// Refers to the state of one `run_calc` call, for the functions that produce its outputs.
struct CalcJob {
  const CalcOptions& options;
  const AlignedInputs& inputs;
  std::span<const geo::OutputFormat> formats;  ///< One for each of `options.outputs`.
  raster::Calculation& calculation;
  runtime::Job& job;

  /// Records the elapsed time in the job's report, divided among the read, compute and write phases
  /// in proportion to the time that threads spent in each.
  void record_pass_times() const {
    const auto [read, compute, write] = calculation.get_busy_seconds();
    job.record_time({read, compute, write});
  }
};

/// Describes how one result of the expression is stored.
struct RasterOutput {
  std::string name;
  std::string path;  ///< Empty if the result is used only for statistics or a preview.
  geo::OutputFormat format;
  expr::Storage storage;
  geo::RasterLayout layout;

  [[nodiscard]] bool is_block_directory() const { return path.ends_with('/'); }

  /// Returns the label for messages and the report.
  [[nodiscard]] std::string get_title() const {
    return !path.empty() ? path : !name.empty() ? name : "result";
  }
};

/// Chooses the cell type, NoData value, bands and metadata for storing the layers of `object`.
/// `format` is ignored if `output` has no path.
RasterOutput plan_raster_output(const OutputOptions& output, geo::OutputFormat format,
                                const expr::ScriptValue& object, const CalcJob& calc);

/// Plans an unchanged copy of `source`. `object` holds its layers, for statistics and the preview.
RasterOutput plan_verbatim_output(const OutputOptions& output, geo::OutputFormat format,
                                  const expr::ScriptValue& object, Source& source,
                                  raster::Calculation& calculation);

/// Returns a complex `value` passed through `function`, such as "abs", and a real one unchanged.
expr::Value convert_to_real(const expr::Value& value, const char* function,
                            expr::Compiler& compiler);

/// Returns whether `value` is the same in every cell.
bool is_uniform(const expr::Graph& graph, const expr::Value& value);

/// Warns about the cells that saturated or collided with the NoData value.
void warn_about_cell_exceptions(const ExceptionCounts& counts, const CalcOptions& options,
                                Progress& progress);

}  // namespace tessar::calc
