// Joins the files of one echo, in the order and at the spacing in which they were measured.
#pragma once

#include "core/progress.hpp"
#include "sar/readers/echo_formats.hpp"

namespace tessar::sar {

/// Concatenates the bursts of `options.files`, subtracts the background file, and applies the
/// option `frequencies`. Throws a UsageError if the options conflict or do not fit the files.
EchoRecord read_echo_files(const EchoOptions& options, const MemoryLimit& memory,
                           Progress& progress);

}  // namespace tessar::sar
