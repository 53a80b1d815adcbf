// The limit on a job's host memory.
#pragma once

#include <string>
#include <string_view>

namespace tessar {

/// Returns text such as "1.5 GiB".
std::string format_bytes(double bytes);

/// Returns the maximum resident set size of this process so far.
double get_peak_resident_bytes();

/// A job's budget of host memory. Sizes are doubles, so that sizes read from files cannot overflow.
class MemoryLimit {
 public:
  /// The default is 80% of the smallest of the physical memory, the cgroup limit and the ulimits.
  MemoryLimit();
  explicit MemoryLimit(double bytes) : bytes_(bytes) {}

  [[nodiscard]] double get_total_bytes() const { return bytes_; }

  /// Throws a MemoryError whose message starts with `subject`, unless `needed_bytes` are free.
  void require_bytes(double needed_bytes, std::string_view subject) const;

  /// Returns the same limit with `used_bytes` more in use.
  [[nodiscard]] MemoryLimit subtract_bytes(double used_bytes) const;

  [[nodiscard]] double get_free_bytes() const { return bytes_ - used_bytes_; }

 private:
  double bytes_;
  double used_bytes_ = 0;
};

}  // namespace tessar
