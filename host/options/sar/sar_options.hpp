// The option tables of the radar commands. Each function binds `table` to `options`.
#pragma once

#include "options/common/option_table.hpp"
#include "sar/commands/commands.hpp"
#include "sar/commands/projection_command.hpp"

namespace tessar::options {

void add_image_options(OptionTable& table, sar::ImageOptions& options);
void add_simulate_options(OptionTable& table, sar::SimulateOptions& options);
void add_sweep_options(OptionTable& table, sar::SweepOptions& options);
void add_projection_options(OptionTable& table, sar::ArrayProjectionOptions& options);
void add_compare_options(OptionTable& table, sar::CompareOptions& options);

/// Throws a UsageError if `options` describe a batch (one output file per echo, through {name}),
/// whose images cannot be returned in memory.
void reject_batch(const sar::ImageOptions& options);

}  // namespace tessar::options
