#include "core/memory_limit.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <fstream>

#include "core/error.hpp"
#include "core/parallel.hpp"

namespace tessar {
namespace {

/// Returns the field `key` of /proc/self/status in bytes, or 0 if it is absent.
double read_status_bytes(std::string_view key) {
  std::ifstream status("/proc/self/status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with(key)) return 1024 * std::stod(line.substr(key.size()));
  }
  return 0;
}

/// Returns the bytes that the ulimit `resource` leaves for data, after a reserve for libraries and
/// stacks: GDAL aborts or hangs if an allocation fails.
double get_rlimit_headroom(int resource, std::string_view status_key) {
  rlimit cap{};
  if (getrlimit(resource, &cap) != 0 || cap.rlim_cur == RLIM_INFINITY) return HUGE_VAL;
  const double reserve = (48.0 + 16 * get_thread_count()) * (1 << 20);
  return std::max(0.0, static_cast<double>(cap.rlim_cur) - read_status_bytes(status_key) - reserve);
}

/// Returns the smallest memory limit of this process's cgroup and its ancestors.
double read_cgroup_limit() {
  std::string group;
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::")) group = line.substr(3);
  }
  double min_bytes = HUGE_VAL;
  for (;; group.resize(group.rfind('/'))) {
    if (double limit = 0; std::ifstream("/sys/fs/cgroup" + group + "/memory.max") >> limit) {
      min_bytes = std::min(min_bytes, limit);
    }
    if (!group.starts_with('/')) return min_bytes;
  }
}

}  // namespace

std::string format_bytes(double bytes) {
  constexpr std::array units{"bytes", "KiB", "MiB", "GiB", "TiB", "PiB"};
  std::size_t unit = 0;
  for (; bytes >= 1000 && unit + 1 < units.size(); ++unit) bytes /= 1024;
  return fmt::format("{:.3g} {}", bytes, units.at(unit));
}

// Reads /proc, because getrusage would include the peak of the process that started this one.
double get_peak_resident_bytes() { return read_status_bytes("VmHWM:"); }

MemoryLimit::MemoryLimit()
    : bytes_(static_cast<double>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE))) {
  bytes_ = 0.8 * std::min({bytes_, read_cgroup_limit(), get_rlimit_headroom(RLIMIT_DATA, "VmData:"),
                           get_rlimit_headroom(RLIMIT_AS, "VmSize:")});
}

void MemoryLimit::require_bytes(double needed_bytes, std::string_view subject) const {
  if (needed_bytes > get_free_bytes()) {
    throw MemoryError("{} needs {} of memory, and the limit is {}; {} sets it", subject,
                      format_bytes(used_bytes_ + needed_bytes), format_bytes(bytes_),
                      option_reference("memory"));
  }
}

MemoryLimit MemoryLimit::subtract_bytes(double used_bytes) const {
  MemoryLimit rest = *this;
  rest.used_bytes_ += used_bytes;
  return rest;
}

}  // namespace tessar
