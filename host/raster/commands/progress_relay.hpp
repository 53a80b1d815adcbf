// Forwards progress to a target that changes between calls.
#pragma once

#include <atomic>
#include <memory>

#include "core/progress.hpp"

namespace tessar::calc {

/// Lets a calculation that outlives its callers report progress to the current one.
class ProgressRelay final : public Progress {
 public:
  /// Forwards progress to `target` until the returned guard is destroyed.
  [[nodiscard]] auto forward_to(Progress& target) {
    target_ = &target;
    const auto detach = [](ProgressRelay* self) { self->target_ = &self->silent_; };
    return std::unique_ptr<ProgressRelay, decltype(detach)>(this);
  }

  void report_note(std::string_view text) override { target_.load()->report_note(text); }
  void report_warning(std::string_view text) override { target_.load()->report_warning(text); }
  void begin_stage(std::string_view stage) override { target_.load()->begin_stage(stage); }
  void report_progress(double fraction) override { target_.load()->report_progress(fraction); }

 private:
  Progress silent_;
  std::atomic<Progress*> target_ = &silent_;
};

}  // namespace tessar::calc
