// Replaces the options that ask for a search by the numbers that it finds.
#pragma once

#include "sar/commands/commands.hpp"
#include "sar/commands/image_outputs.hpp"

namespace tessar::sar {

/// Returns `options` with the delay and the angle step that `options.searches` request, estimated
/// from the echo in `record`, and reports them to `job`. Throws a UsageError if the options do not
/// allow a search, and an Error if the echo does not determine the angle step.
ImageOptions resolve_searches(Job& job, ImageOptions options, const EchoRecord& record);

}  // namespace tessar::sar
