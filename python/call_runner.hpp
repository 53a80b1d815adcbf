// Runs native calls without the GIL, so that Ctrl-C stops them and fork does not hang.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "core/progress.hpp"

namespace tessar::python {

/// Decides where a call from Python's main thread runs. Other threads run their calls themselves.
enum class CallKind : std::uint8_t {
  /// On a helper thread, while the main thread polls for signals. Polling takes the GIL, which
  /// would deadlock on a thread that holds one of GDAL's locks.
  general,
  /// On the main thread, which saves some tens of microseconds. The call must read no file, and
  /// must either be short or report its progress often on every thread.
  short_running,
};

/// Records Python's main thread and installs the fork handlers. Call it once, with the GIL.
void initialize_call_runner();

/// Throws an Error in a process that was forked during a call, where a library's lock may be held.
void check_fork_safety();

/// Calls `function` without the GIL, on at most `thread_count` threads. After Ctrl-C its progress
/// throws, and KeyboardInterrupt is raised. Its warnings become Python warnings, and its notes go
/// to the logger "tessar".
void run_without_gil(std::optional<int> thread_count,
                     const std::function<void(Progress&)>& function,
                     CallKind kind = CallKind::general);

}  // namespace tessar::python
