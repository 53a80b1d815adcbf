// Converts options, errors, warnings and memory between the library and tessar::api.
#pragma once

#include <functional>

#include "options/common/option_table.hpp"
#include "runtime/job_context.hpp"
#include "tessar/tessar.hpp"

namespace tessar::api {

/// Calls `function` to fill in a result, adds the warnings that its progress receives, and converts
/// the library's exceptions into those of the public header.
Result translate_exceptions(const std::function<void(Result&, Progress&)>& function);

/// Stores the options in `arguments` in `table`, and returns the operands (positional arguments).
std::vector<std::string> apply_options(options::OptionTable& table,
                                       std::span<const std::string> arguments);

/// Calls `function` in a task arena of `common.threads` threads. Clears that option, because a job
/// would apply it to the whole process.
void run_in_arena(runtime::CommonOptions& common, const std::function<void()>& function);

/// Throws a UsageError that starts with `name` unless `array` has cells.
void check_array(const Array& array, std::string_view name);

/// Allocates `result.bytes` for the dimensions that `result` already has.
void allocate_cells(Result& result, Index cell_bytes, const MemoryLimit& memory);

}  // namespace tessar::api
