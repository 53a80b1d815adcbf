// Reports the progress of a step inside a larger stage.
#pragma once

#include "core/progress.hpp"

namespace tessar {

/// Forwards notes, warnings and cancellation checks to `outer`, without moving its progress bar.
class NestedProgress : public Progress {
 public:
  explicit NestedProgress(Progress& outer) : outer_(outer) {}

  void report_note(std::string_view text) override { outer_.report_note(text); }
  void report_warning(std::string_view text) override { outer_.report_warning(text); }
  void report_progress(double /*fraction*/) override { outer_.report_progress(0); }

 private:
  Progress& outer_;
};

}  // namespace tessar
