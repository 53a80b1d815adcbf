// The option tables of the raster commands that use GDAL. Each `add_*_options` function binds
// `table` to `options`.
#pragma once

#include "options/common/option_table.hpp"
#include "raster/commands/index_command.hpp"
#include "raster/commands/options.hpp"
#include "raster/commands/tide_command.hpp"
#include "raster/view/view_command.hpp"

namespace tessar::options {

/// Add the options of the calculator and of zonal. The first operand is the expression, unless
/// `options` has an expression or a script when `finish_parsing` runs. The other operands are
/// inputs, as NAME=FILE.
void add_calc_options(OptionTable& table, calc::CalcOptions& options);
void add_zonal_options(OptionTable& table, calc::CalcOptions& options);

void add_split_options(OptionTable& table, calc::CalcOptions& options);
void add_merge_options(OptionTable& table, calc::CalcOptions& options);
void add_view_options(OptionTable& table, view::ViewOptions& options);
void add_index_options(OptionTable& table, calc::IndexOptions& options);
void add_tide_options(OptionTable& table, calc::TideOptions& options);

/// Returns the input called `name`, which is appended to `options.inputs` if it is new.
calc::InputOptions& find_or_add_input(calc::CalcOptions& options, const std::string& name);

}  // namespace tessar::options
