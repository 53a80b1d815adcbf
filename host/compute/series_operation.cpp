// The result types, the scratch memory and the costs of series operations.
#include "compute/series_operation.hpp"

#include <algorithm>
#include <cmath>

namespace tessar {
namespace {

/// Returns the number of steps in the longest window.
long long find_max_window_length(const std::vector<long long>& first_steps) {
  long long length = 0;
  for (long long end = 1; const long long first : first_steps) {
    length = std::max(length, end++ - first);
  }
  return length;
}

}  // namespace

CellType SeriesOperation::get_result_type() const {
  using enum series::Kind;
  const bool can_overflow =
      kind == rolling_sum || kind == least_squares_slope || kind == theil_sen_slope;
  return can_overflow ? CellType::f64 : type;
}

long long SeriesOperation::count_scratch_slots() const {
  using enum series::Kind;
  if (kind == theil_sen_slope) return 5 * std::ssize(seconds);
  if (kind == rolling_median) return find_max_window_length(first_steps);
  return kind < rolling_median ? 2 * find_max_window_length(first_steps) : 0;
}

double SeriesOperation::estimate_operations(std::size_t step_count) const {
  const auto steps = static_cast<double>(step_count);
  switch (kind) {
    case series::Kind::rolling_median:
      return steps * (30 + 3 * static_cast<double>(find_max_window_length(first_steps)));
    case series::Kind::theil_sen_slope:  // About 30 scalar merge sorts.
      return steps * 3000 * std::log2(steps + 1);
    case series::Kind::percentile:
      return steps * 16 * get_type_size(type);
    default:
      return steps * 30;
  }
}

}  // namespace tessar
