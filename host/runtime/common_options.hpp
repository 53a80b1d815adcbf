// The options that every command accepts.
#pragma once

#include <optional>
#include <string>

#include "core/memory_limit.hpp"
#include "io/plot/plot.hpp"
#include "runtime/device_selector.hpp"

namespace tessar::runtime {

/// The resource and output options of every command. An empty path disables that output.
struct CommonOptions {
  DeviceRequest device;
  std::optional<int> threads;
  MemoryLimit memory;
  std::string preview;
  std::optional<io::Interval> colours;
  std::string report;
  bool overwrite = false;
  bool resume = false;
};

}  // namespace tessar::runtime
