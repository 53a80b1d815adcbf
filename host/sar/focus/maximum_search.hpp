// Finds the maximum of a function of one variable that is expensive to evaluate.
#pragma once

#include <functional>

#include "core/matrix.hpp"

namespace tessar::sar {

using Objective = std::function<double(double)>;

/// An argument of an objective, and the objective's value there.
struct Maximum {
  double argument = 0;
  double value = 0;
};

/// Returns the best of `count` arguments that are `step` apart from `first` on. Ties go to the
/// first.
Maximum scan_for_maximum(const Objective& objective, double first, double step, Index count);

/// Improves `best` by golden-section search within `radius` of it, until the interval is shorter
/// than `tolerance`. The result's value is at least that of `best`.
Maximum refine_maximum(const Objective& objective, Maximum best, double radius, double tolerance);

}  // namespace tessar::sar
