// The interface through which a job reports to its caller and is cancelled.
#pragma once

#include <string_view>

namespace tessar {

/// Receives a job's messages, which may contain option references. This base class ignores them.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  virtual ~Progress() = default;

  /// Reports a choice that the job has made on the user's behalf.
  virtual void report_note(std::string_view /*text*/) {}
  virtual void report_warning(std::string_view /*text*/) {}
  /// Starts a new progress bar with the label `stage`.
  virtual void begin_stage(std::string_view /*stage*/) {}

  /// Adds `fraction` to the stage's progress. Called on any thread. Throwing cancels the job.
  virtual void report_progress(double /*fraction*/) {}

  /// Called before the job creates files. From then on, a signal must not end the process but make
  /// `report_progress` throw, so that the job can remove them.
  virtual void defer_interrupts() {}
};

}  // namespace tessar
