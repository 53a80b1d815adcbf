// Lets a long computation on one tile notice that its job has been cancelled.
#pragma once

#include "core/matrix.hpp"
#include "core/progress.hpp"

namespace tessar::cpu {

/// Polls a job's `Progress` after every few milliseconds of one thread's work.
class CancellationPoller {
 public:
  /// The cell operations between two polls.
  static constexpr Index poll_interval = Index{1} << 22;

  explicit CancellationPoller(Progress& progress) : progress_(&progress) {}

  /// Records `operation_count` cell operations. Throws if a poll is due and the job is cancelled.
  void add_work(Index operation_count) {
    unpolled_count_ += operation_count;
    if (unpolled_count_ < poll_interval) return;
    unpolled_count_ = 0;
    progress_->report_progress(0);
  }

 private:
  Progress* progress_;
  Index unpolled_count_ = 0;
};

}  // namespace tessar::cpu
