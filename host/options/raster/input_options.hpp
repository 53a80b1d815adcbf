// The operands and options that bind, select and align the inputs of an expression.
#pragma once

#include <span>
#include <string>

#include "options/common/option_table.hpp"
#include "raster/commands/options.hpp"

namespace tessar::options {

/// Binds operands of the form NAME=FILE. A bare FILE is appended to the preceding input.
void bind_inputs(std::span<const std::string> operands, calc::CalcOptions& options);

/// Adds the options that select, date and align the inputs of an expression.
void add_input_options(OptionTable& table, calc::CalcOptions& options);

/// Adds the operands and options that the calculator and the zonal command share.
void add_expression_options(OptionTable& table, calc::CalcOptions& options);

}  // namespace tessar::options
