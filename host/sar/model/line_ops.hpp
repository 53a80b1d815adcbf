// Complex vector arithmetic on real and imaginary parts, since std::complex does not vectorize.
#pragma once

#include <complex>
#include <numbers>
#include <span>

#include "core/matrix.hpp"

namespace tessar::sar {

using ComplexDouble = std::complex<double>;

inline constexpr double two_pi = 2 * std::numbers::pi;

/// Computes `product` = `a` `b`. `product` must not overlap `a` or `b`.
void multiply_elementwise(std::span<const Sample> a, std::span<const Sample> b,
                          std::span<Sample> product);

/// Computes `sums` += conj(`a`) `b`.
void add_conjugate_products(std::span<const Sample> a, std::span<const Sample> b,
                            std::span<Sample> sums);

/// Returns the sum of conj(`a`) `b`.
std::complex<double> compute_inner_product(std::span<const Sample> a, std::span<const Sample> b);

/// Multiplies cell n by exp(j (`first` + `step` n + `curvature` n^2)).
void multiply_by_ramp(std::span<Sample> cells, double first, double step, double curvature = 0);

/// Multiplies each pixel by the entropy's derivative there; `mean` is the pixels' mean power.
/// Returns the sharpness, a sum that increases as the entropy decreases.
double apply_entropy_weights(std::span<Sample> pixels, double mean);

}  // namespace tessar::sar
