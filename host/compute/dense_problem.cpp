#include "compute/dense_problem.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.hpp"

namespace tessar {

void DenseProblem::validate_arguments() const {
  constexpr Index max_dimension = 1 << 28;
  const Shape shape{samples, dictionary.count};
  if (std::min(shape.rows, shape.columns) < 1 ||
      std::max(shape.rows, shape.columns) > max_dimension) {
    throw UsageError("the dictionary is {}; it needs from 1 to {} samples and atoms",
                     shape.to_string(), max_dimension);
  }
  if (signals.count > std::numeric_limits<int>::max()) {
    throw UsageError("{} signals are too many for one call", signals.count);
  }
  if (atoms && *atoms < 1) throw UsageError("atoms {}: expected at least 1", *atoms);
  if (tolerance && (std::isnan(*tolerance) || *tolerance < 0)) {
    throw UsageError("tolerance {}: expected a squared norm, of 0 or more", *tolerance);
  }
}

int DenseProblem::get_max_atoms() const {
  const Index default_limit =
      tolerance ? dictionary.count : std::max<Index>(1, dictionary.count / 10);
  return static_cast<int>(std::min({atoms.value_or(default_limit), samples, dictionary.count}));
}

bool DenseProblem::should_precompute_gram() const {
  // A matrix product is this much faster per column than single columns, which are bound by memory
  // and cannot use the symmetry.
  constexpr Index batching_speedup = 10;
  return signals.count * get_max_atoms() >= dictionary.count / batching_speedup;
}

dense::Job DenseProblem::make_job(bool with_gram) const {
  return {.sizes = {static_cast<int>(samples), static_cast<int>(dictionary.count), get_max_atoms(),
                    with_gram ? 0 : get_max_atoms()},
          .tolerance = tolerance.value_or(-1)};
}

double DenseProblem::count_padded_bytes(Index rows, Index length) const {
  return static_cast<double>(rows) *
         static_cast<double>(dense::compute_pitch(length) * get_element_bytes(number));
}

void require_finite(std::span<const double> norms, std::string_view matrix) {
  const auto invalid =
      std::ranges::find_if_not(norms, [](double norm) { return std::isfinite(norm); });
  if (invalid != norms.end()) {
    throw UsageError("column {} of the {} has a NaN or an infinity", invalid - norms.begin(),
                     matrix);
  }
}

}  // namespace tessar
