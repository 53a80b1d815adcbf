// The view command, which serves a web map of expressions on the loopback interface.
#pragma once

#include <functional>

#include "raster/commands/options.hpp"
#include "runtime/job.hpp"

namespace tessar::view {

struct ViewOptions {
  calc::CalcOptions calc;       ///< The inputs, and optionally the initial expression.
  std::string ports;            ///< A table of name, longitude and latitude.
  std::string levels;           ///< The tide command's table of levels for `ports`.
  std::string curves;           ///< The tide command's table of curves for `ports`.
  std::string base_map;         ///< A tile URL with {z}, {x} and {y}, or empty.
  int port = 0;                 ///< The TCP port, or 0 for any free one.
  double timeout_seconds = 60;  ///< Applies to each request, but not to download jobs.
};

/// Serves the map until `context.progress` interrupts. Passes its URL to `announce_url` first.
void run_view(const ViewOptions& options, const runtime::JobContext& context,
              const std::function<void(const std::string&)>& announce_url);

}  // namespace tessar::view
