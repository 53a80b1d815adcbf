// Formats benchmark results as a text table and as JSON.
#pragma once

#include <span>
#include <string>

#include "bench/harness.hpp"

namespace tessar::bench {

std::string format_table_heading();
std::string format_table_rows(const Case& benchmark, std::span<const Result> results);
Json make_case_json(const Case& benchmark, std::span<const Result> results);

/// Returns one line, with the geometric mean of its ratios, per peer that ran several of `cases`.
std::string format_mean_ratios(const Json& cases);

}  // namespace tessar::bench
