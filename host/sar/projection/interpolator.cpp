#include "sar/projection/interpolator.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

namespace tessar::sar {
namespace {

using projection::exact_term_count;
using projection::range_tap_count;

/// Coefficients in ascending order of power.
using TapPolynomial = std::array<double, exact_term_count>;

/// The kernel's shape for six taps and twofold upsampling (Beatty, Nishimura and Pauly, 2005). Its
/// aliases are below 1.5e-5 up to a quarter of a cycle per bin.
constexpr double kaiser_beta = 13.855;

/// Returns the kernel at `distance` bins, from -3 to 3.
double evaluate_kaiser_kernel(double distance) {
  const double x = 2 * distance / range_tap_count;
  const double quarter_square = kaiser_beta * kaiser_beta * (1 - x * x) / 4;
  double term = 1;
  double sum = 1;
  for (int order = 1; order < 32; ++order) {
    term *= quarter_square / (order * order);
    sum += term;
  }
  return sum;
}

/// Returns the kernel's Fourier transform at `squared_frequency`, in cycles per bin squared.
double evaluate_kaiser_gain(double squared_frequency) {
  const double width = std::numbers::pi * range_tap_count;
  const double root = std::sqrt(kaiser_beta * kaiser_beta - width * width * squared_frequency);
  return range_tap_count * std::sinh(root) / root;
}

/// Returns the Legendre polynomials of 2 x.
std::array<TapPolynomial, exact_term_count> make_legendre_basis() {
  std::array<TapPolynomial, exact_term_count> basis{{{1}, {0, 2}}};
  for (int order = 2; order < exact_term_count; ++order) {
    for (int power = 0; power <= order; ++power) {
      const double raised = power > 0 ? 2 * basis[order - 1][power - 1] : 0;
      basis[order][power] =
          ((2 * order - 1) * raised - (order - 1) * basis[order - 2][power]) / order;
    }
  }
  return basis;
}

/// Returns the polynomial of `degree` that is closest to `function` from -1/2 to 1/2, in L2.
TapPolynomial fit_tap_polynomial(const std::function<double(double)>& function, int degree) {
  // The positive nodes and the weights of the Gauss-Legendre rule with eight points.
  constexpr std::array nodes{0.1834346424956498, 0.5255324099163290, 0.7966664774136267,
                             0.9602898564975363};
  constexpr std::array weights{0.3626837833783620, 0.3137066458778873, 0.2223810344533745,
                               0.1012285362903763};
  const auto basis = make_legendre_basis();
  TapPolynomial fit{};
  for (std::size_t index = 0; index < 2 * nodes.size(); ++index) {
    const double node = index % 2 == 0 ? nodes[index / 2] : -nodes[index / 2];
    const double value = function(node / 2) * weights[index / 2];
    for (int order = 0; order <= degree; ++order) {
      const double factor = (order + 0.5) * value * std::legendre(order, node);
      for (int power = 0; power <= order; ++power) fit[power] += factor * basis[order][power];
    }
  }
  return fit;
}

}  // namespace

void design_interpolator(projection::Model& model) {
  const double unit_gain = evaluate_kaiser_gain(0);
  for (int tap = 0; tap < range_tap_count; ++tap) {
    const auto evaluate_tap = [&](double offset) {
      return evaluate_kaiser_kernel(offset + 0.5 + projection::leading_tap_count - tap) / unit_gain;
    };
    const TapPolynomial exact = fit_tap_polynomial(evaluate_tap, exact_term_count - 1);
    const TapPolynomial reduced = fit_tap_polynomial(evaluate_tap, model.table_degree);
    for (int term = 0; term < exact_term_count; ++term) {
      model.exact_taps[term][tap] = static_cast<float>(exact[term]);
    }
    for (int term = 0; term <= model.table_degree; ++term) {
      model.table_taps[term][tap] = static_cast<float>(reduced[term]);
    }
  }
  const TapPolynomial inverse_gain = fit_tap_polynomial(
      [&](double argument) { return unit_gain / evaluate_kaiser_gain((argument + 0.5) / 16); },
      exact_term_count - 1);
  std::ranges::transform(inverse_gain, model.inverse_gain.begin(),
                         [](double value) { return static_cast<float>(value); });
}

double compute_min_upsampling(int degree, double tolerance) {
  // The error is the first omitted Legendre term of a tone whose phase spans +-pi / (2 upsampling).
  const int order = degree + 1;
  const double constant =
      std::tgamma(order + 1) / std::tgamma(2 * order + 1) / std::sqrt(2 * order + 1);
  return std::max(2.0, std::numbers::pi * std::pow(constant / tolerance, 1.0 / order));
}

}  // namespace tessar::sar
