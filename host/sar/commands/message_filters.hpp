// Progress adapters for jobs that form many images.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "core/nested_progress.hpp"
#include "core/serialization.hpp"

namespace tessar::sar {

/// The notes and warnings of one task.
struct Messages {
  std::vector<std::string> notes;
  std::vector<std::string> warnings;

  void forward_to(Progress& progress, const std::string& prefix = {}) const {
    for (const std::string& note : notes) progress.report_note(prefix + note);
    for (const std::string& warning : warnings) progress.report_warning(prefix + warning);
  }
};
TESSAR_SERIALIZABLE(Messages, notes, warnings)

/// A Progress that stores a task's notes and warnings in `messages` instead of forwarding them.
struct BufferedProgress final : NestedProgress {
  using NestedProgress::NestedProgress;

  void report_note(std::string_view text) override { messages.notes.emplace_back(text); }
  void report_warning(std::string_view text) override { messages.warnings.emplace_back(text); }

  Messages messages;
};

/// Forwards each message once, since the images of one echo tend to repeat the same messages.
class DeduplicatingProgress final : public NestedProgress {
 public:
  using NestedProgress::NestedProgress;

  void report_note(std::string_view text) override {
    if (register_message(text)) NestedProgress::report_note(text);
  }
  void report_warning(std::string_view text) override {
    if (register_message(text)) NestedProgress::report_warning(text);
  }

 private:
  /// Records `text` and returns whether it is new. Digits are ignored in the comparison.
  bool register_message(std::string_view text) {
    std::string pattern(text);
    std::erase_if(pattern, [](char c) { return c >= '0' && c <= '9'; });
    return seen_patterns_.insert(std::move(pattern)).second;
  }

  std::set<std::string> seen_patterns_;
};

}  // namespace tessar::sar
