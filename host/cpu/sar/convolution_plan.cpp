#include "cpu/sar/convolution_plan.hpp"

#include <algorithm>
#include <limits>
#include <numbers>

#include "kernels/math/index_maps.hpp"

namespace tessar::cpu {
namespace {

/// Returns the radices of `length`, or none if it has a prime factor above 5 or needs only one
/// stage.
std::vector<int> factorize_length(int length) {
  std::vector<int> radices;
  for (const int radix : {8, 4, 2, 5, 3}) {
    for (; length % radix == 0; length /= radix) radices.push_back(radix);
  }
  if (length > 1 || radices.size() < 2) return {};
  // The innermost stage has no twiddles, so it gains most from a high radix.
  std::ranges::sort(radices);
  if (radices.front() == 2 && radices.back() == 8) {
    radices.front() = radices.back() = 4;
    std::ranges::sort(radices);
  }
  return radices;
}

}  // namespace

int ConvolutionPlan::select_length(int size) {
  // A stage costs much the same per cell whatever its radix, since loads and stores bound it.
  constexpr int min_length = 16;
  int best = 0;
  auto best_cost = std::numeric_limits<Index>::max();
  for (int length = size; length <= std::max(4 * size, min_length) && length < best_cost;
       ++length) {
    if (!can_convolve(size, length)) length = 2 * size - 1;
    const Index cost = std::ssize(factorize_length(length)) * length;
    if (cost > 0 && length == size) return size;
    if (cost > 0 && cost < best_cost) {
      best = length;
      best_cost = cost;
    }
  }
  return best;
}

ConvolutionPlan::ConvolutionPlan(int points) : size(points), length(select_length(points)) {
  int span = length;
  for (const int radix : factorize_length(length)) {
    Stage stage{radix, span / radix, {}};
    for (int offset = 0; offset < stage.stride; ++offset) {
      const auto rotation = std::polar(1.0, -2 * std::numbers::pi * offset / span);
      std::complex<double> twiddle = 1;
      for (int leg = 1; leg < radix; ++leg) stage.twiddles.emplace_back(twiddle *= rotation);
    }
    span = stage.stride;
    stages.push_back(std::move(stage));
  }
}

}  // namespace tessar::cpu
