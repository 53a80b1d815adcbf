// The option table of the query command, and the options that other raster commands share with it.
// Nothing in this directory may reference GDAL, which the query module does not load.
#pragma once

#include "options/common/option_table.hpp"
#include "raster/catalogue/query_command.hpp"

namespace tessar::options {

void add_query_options(OptionTable& table, catalogue::QueryOptions& options);

/// Adds the date options `from` and `to`, which set the limits of `period`.
void add_period_options(OptionTable& table, catalogue::TimeRange& period);

/// Adds the repeatable option `co`, which appends a GDAL creation option to `target`.
void add_creation_option(OptionTable& table, std::vector<std::string>& target, std::string help);

}  // namespace tessar::options
