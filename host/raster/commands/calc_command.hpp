// The commands that evaluate an expression from files or arrays into files.
#pragma once

#include "io/tables/table.hpp"
#include "raster/commands/options.hpp"
#include "runtime/job.hpp"

namespace tessar::calc {

struct CalcResult {
  std::string text;    ///< Scalar results, statistics, the explanation, or a zonal table as CSV.
  std::string report;  ///< As JSON, if the options or the context request it.
  io::Table table;     ///< The zonal table, unless it is written to a file.
};

/// Throws a UsageError if `options` set a block layout, but no output is a block directory.
void check_block_layout(const CalcOptions& options);

/// Runs the command that `options.mode` selects. Outputs are replaced only if it succeeds.
CalcResult run_calc(const CalcOptions& options, const runtime::JobContext& context);

/// Returns the stages that a worker rank runs for `run_calc`. Opens the inputs if this host has
/// them; otherwise the coordinator sends the cells.
runtime::StageFactories make_calc_services(const CalcOptions& options);

}  // namespace tessar::calc
