// What a front end passes to every command besides its options.
#pragma once

#include <cstdint>

#include "core/option_reference.hpp"
#include "core/progress.hpp"

namespace tessar::runtime {

class RankGroup;

/// The caller's side of one command. `JobContext{progress}` describes a job in one process.
struct JobContext {
  Progress& progress;
  RankGroup* ranks = nullptr;      ///< The other ranks, or null if this process runs alone.
  std::uint64_t options_hash = 0;  ///< The hash of all options that affect the outputs.
  bool returns_report = false;     ///< The command's result must include the JSON report.
  OptionFormatter option_formatter = format_as_flag;  ///< Formats options in the report.
};

}  // namespace tessar::runtime
