// The option tables' rows that locate an echo and describe its sampling and axes.
#pragma once

#include "options/common/option_table.hpp"
#include "sar/commands/commands.hpp"

namespace tessar::options {

/// Adds the option `index-base`.
void add_index_base_option(OptionTable& table, sar::EchoOptions& echo);

/// Adds the option `frequencies`.
void add_frequency_list_option(OptionTable& table, sar::EchoOptions& echo);

/// Adds the options that give the frequencies and the rotation.
void add_axis_options(OptionTable& table, sar::EchoOptions& echo);

/// Adds the operands and options that locate an echo and describe its sampling and axes.
void add_echo_options(OptionTable& table, sar::EchoOptions& echo);

}  // namespace tessar::options
