// Prints a command's messages and progress bar on standard error, handles interrupts, and converts
// exceptions to an exit status.
#pragma once

#include <functional>
#include <mutex>
#include <string>

#include "core/progress.hpp"
#include "core/stopwatch.hpp"

namespace tessar::apps {

/// The Progress of a command-line program, which prints to standard error.
class Console final : public Progress {
 public:
  /// `program` starts each message.
  explicit Console(std::string program);

  /// A quiet console prints only warnings and errors.
  void set_quiet(bool quiet) { quiet_ = quiet; }

  void report_note(std::string_view text) override;
  void report_warning(std::string_view text) override;
  void begin_stage(std::string_view stage) override;
  void report_progress(double fraction) override;
  void defer_interrupts() override;

  /// Calls `command` and returns the exit status: 0, 2 after a UsageError, or 1 after any other
  /// exception. After a deferred signal, it raises that signal again.
  int run_and_report_errors(const std::function<void()>& command);

 private:
  /// Prints one line: the name of the program, `prefix` such as "warning: ", and `text`.
  void print_message(std::string_view prefix, std::string_view text);
  void clear_bar();

  std::string program_;
  bool quiet_ = false;
  bool is_terminal_;
  std::mutex mutex_;
  Stopwatch since_start_;
  Stopwatch since_redraw_;
  bool bar_shown_ = false;
  std::string stage_;
  double completed_fraction_ = 0;
};

}  // namespace tessar::apps
