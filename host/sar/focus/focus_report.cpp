// Formats the motion corrections as report entries and notes.
#include "sar/focus/focus_report.hpp"

#include <numbers>

#include "core/error.hpp"

namespace tessar::sar {

runtime::Json serialize_corrections(const Corrections& corrections) {
  runtime::Json focus;
  for (const auto& [name, is_applied] : corrections.applied) focus["applied"][name] = is_applied;
  if (corrections.applied.contains("keystone")) {
    focus["keystone"] = corrections.applied.at("keystone");
  }
  if (corrections.phases.empty()) return focus;
  focus["entropy_before"] = corrections.entropy_before;
  focus["entropy_after"] = corrections.entropy_after;
  for (const double phase : corrections.phases) {
    focus["phases_deg"].push_back(phase * 180 / std::numbers::pi);
  }
  if (!corrections.shifts.empty()) focus["range_shifts"] = corrections.shifts;
  return focus;
}

void report_corrections(const Corrections& corrections, bool has_gaps, Progress& progress) {
  if (corrections.entropy_after != corrections.entropy_before) {
    progress.report_note(fmt::format("focusing changed the {}entropy from {:.2f} to {:.2f}",
                                     has_gaps ? "zero-filled image's " : "",
                                     corrections.entropy_before, corrections.entropy_after));
  }
  for (const auto& [name, is_applied] : corrections.applied) {
    if (is_applied) continue;
    progress.report_note(option_reference(name) +
                         " is not applied, because it does not sharpen the image");
  }
}

}  // namespace tessar::sar
