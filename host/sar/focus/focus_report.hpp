// Tells the user which motion corrections were applied, and what they changed.
#pragma once

#include "runtime/job.hpp"
#include "sar/focus/focusing.hpp"

namespace tessar::sar {

/// Returns the report's entry "focus", which is null if no correction was requested.
runtime::Json serialize_corrections(const Corrections& corrections);

/// Sends notes on the change of the entropy and on each correction that was not applied. `has_gaps`
/// states that the entropies are those of a zero-filled image.
void report_corrections(const Corrections& corrections, bool has_gaps, Progress& progress);

}  // namespace tessar::sar
