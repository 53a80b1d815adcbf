// Implements a uniform scan and a golden-section search.
#include "sar/focus/maximum_search.hpp"

#include <numbers>

namespace tessar::sar {

Maximum scan_for_maximum(const Objective& objective, double first, double step, Index count) {
  Maximum best{first, objective(first)};
  for (Index i = 1; i < count; ++i) {
    const double argument = first + static_cast<double>(i) * step;
    if (const double value = objective(argument); value > best.value) best = {argument, value};
  }
  return best;
}

Maximum refine_maximum(const Objective& objective, Maximum best, double radius, double tolerance) {
  double low = best.argument - radius;
  double high = best.argument + radius;
  while (high - low > tolerance) {
    const bool is_above = high - best.argument > best.argument - low;
    const double argument =
        best.argument + (2 - std::numbers::phi) * ((is_above ? high : low) - best.argument);
    if (const double value = objective(argument); value > best.value) {
      (is_above ? low : high) = best.argument;
      best = {argument, value};
    } else {
      (is_above ? high : low) = argument;
    }
  }
  return best;
}

}  // namespace tessar::sar
