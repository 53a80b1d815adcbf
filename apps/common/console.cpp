#include "apps/common/console.hpp"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdio>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tessar::apps {
namespace {

std::atomic<int> caught_signal = 0;  // NOLINT(*-avoid-non-const-global-variables): for the handler

/// Thrown from `report_progress` after a signal, so that the job removes its files.
struct Interrupted : std::exception {};

void write_stderr(const std::string& text) { std::fputs(text.c_str(), stderr); }

}  // namespace

Console::Console(std::string program)
    : program_(std::move(program)), is_terminal_(isatty(STDERR_FILENO) != 0) {}

void Console::clear_bar() {
  if (std::exchange(bar_shown_, false)) write_stderr("\r\033[K");
}

void Console::print_message(std::string_view prefix, std::string_view text) {
  const std::scoped_lock lock(mutex_);
  clear_bar();
  write_stderr(fmt::format("{}: {}{}\n", program_, prefix,
                           replace_control_characters(format_option_references(text))));
}

void Console::report_note(std::string_view text) {
  if (!quiet_) print_message("", text);
}

void Console::report_warning(std::string_view text) { print_message("warning: ", text); }

void Console::begin_stage(std::string_view stage) {
  const std::scoped_lock lock(mutex_);
  stage_ = stage;
  completed_fraction_ = 0;
}

void Console::report_progress(double fraction) {
  constexpr int width = 30;
  if (caught_signal != 0) throw Interrupted{};
  if (quiet_ || !is_terminal_) return;
  const std::scoped_lock lock(mutex_);
  completed_fraction_ = std::min(1.0, completed_fraction_ + fraction);
  if (fraction == 0 || since_start_.get_seconds() < 1 || since_redraw_.get_seconds() < 0.1) return;
  since_redraw_.reset_and_get_seconds();
  bar_shown_ = true;
  const std::string filled(static_cast<std::size_t>(completed_fraction_ * width), '#');
  write_stderr(fmt::format("\r[{:.<{}}] {:3.0f}% {}\033[K", filled, width,
                           100 * completed_fraction_, stage_));
}

void Console::defer_interrupts() {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    // A signal that nohup or the shell has set to be ignored remains ignored.
    if (std::signal(signal, [](int number) { caught_signal = number; }) == SIG_IGN) {
      std::signal(signal, SIG_IGN);
    }
  }
}

int Console::run_and_report_errors(const std::function<void()>& command) {
  std::signal(SIGXFSZ, SIG_IGN);  // Exceeding `ulimit -f` then fails like a full disk.
  try {
    command();
    clear_bar();
    return 0;
  } catch (const Interrupted&) {
    print_message("", "interrupted; nothing was written");
    std::signal(caught_signal, SIG_DFL);
    std::raise(caught_signal);
  } catch (const ExpressionError& error) {
    print_message("error: ", error.line);
    const std::size_t indent =
        program_.size() + std::string_view(": error: ").size() + error.column;
    write_stderr(fmt::format("{:{}}^ {}\n", "", indent,
                             replace_control_characters(format_option_references(error.what()))));
    return 2;
  } catch (const UsageError& error) {
    print_message("error: ", error.what());
    return 2;
  } catch (const std::bad_alloc&) {
    print_message("error: ",
                  "out of memory; try a smaller input, fewer --threads, or a lower --memory");
  } catch (const std::exception& error) {
    print_message("error: ", error.what());
  }
  return 1;
}

}  // namespace tessar::apps
