// Describes a job's inputs, outputs and plan, for the report and the `explain` option.
#pragma once

#include "raster/commands/output_layout.hpp"

namespace tessar::calc {

/// Describes the job as JSON: its grid, its inputs, the layers that were paired between stacks, the
/// outputs in `results`, and the instruction count, halo and tiling of `pass`.
runtime::Json describe_plan(raster::Calculation& calculation, std::span<const RasterOutput> results,
                            const raster::Pass& pass);

/// Returns the result of `describe_plan` and the chosen device as lines of text.
std::string format_explanation(const CalcJob& calc, std::span<const RasterOutput> results,
                               const raster::Pass& pass);

}  // namespace tessar::calc
