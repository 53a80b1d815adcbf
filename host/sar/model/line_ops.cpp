// Loops over interleaved complex values that the compiler can vectorize.
#include "sar/model/line_ops.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "kernels/portable.hpp"
#include "kernels/radar/focus_operations.hpp"

namespace tessar::sar {
namespace {

const float* get_float_pointer(std::span<const Sample> cells) {
  return reinterpret_cast<const float*>(cells.data());
}
float* get_float_pointer(std::span<Sample> cells) { return reinterpret_cast<float*>(cells.data()); }

/// Generates a quadratic phase ramp by interleaved double-precision recurrences, without sines.
class PhaseRamp {
 public:
  static constexpr std::size_t lane_count = 8;

  PhaseRamp(double first, double step, double curvature)
      : change_(std::polar(1.0, 2 * curvature * lane_count * lane_count)) {
    ComplexDouble factor = std::polar(1.0, first);
    ComplexDouble to_next = std::polar(1.0, step + curvature);
    ComplexDouble rotation = std::polar(1.0, (step + curvature * lane_count) * lane_count);
    const ComplexDouble next_change = std::polar(1.0, 2 * curvature);
    const ComplexDouble rotation_change = std::polar(1.0, 2 * curvature * lane_count);
    for (std::size_t i = 0; i < lane_count; ++i) {
      re_[i] = factor.real();
      im_[i] = factor.imag();
      rotation_re_[i] = rotation.real();
      rotation_im_[i] = rotation.imag();
      factor *= to_next;
      to_next *= next_change;
      rotation *= rotation_change;
    }
  }

  /// Multiplies the next `count` cells, at most `lane_count`, by the ramp.
  TESSAR_INLINE void multiply_cells(float* parts, std::size_t count) {
    TESSAR_INDEPENDENT
    for (std::size_t i = 0; i < count; ++i) {
      const auto re = static_cast<float>(re_[i]);
      const auto im = static_cast<float>(im_[i]);
      const float x = parts[2 * i];
      const float y = parts[2 * i + 1];
      parts[2 * i] = x * re - y * im;
      parts[2 * i + 1] = x * im + y * re;
      rotate_phasor(re_[i], im_[i], rotation_re_[i], rotation_im_[i]);
      rotate_phasor(rotation_re_[i], rotation_im_[i], change_.real(), change_.imag());
    }
  }

 private:
  static void rotate_phasor(double& re, double& im, double by_re, double by_im) {
    const double next = re * by_re - im * by_im;
    im = re * by_im + im * by_re;
    re = next;
  }

  std::array<double, lane_count> re_{};
  std::array<double, lane_count> im_{};
  std::array<double, lane_count> rotation_re_{};
  std::array<double, lane_count> rotation_im_{};
  ComplexDouble change_;
};

}  // namespace

void multiply_elementwise(std::span<const Sample> a, std::span<const Sample> b,
                          std::span<Sample> product) {
  const float* x = get_float_pointer(a);
  const float* y = get_float_pointer(b);
  float* z = get_float_pointer(product);
  TESSAR_INDEPENDENT
  for (std::size_t i = 0; i < 2 * a.size(); i += 2) {
    z[i] = x[i] * y[i] - x[i + 1] * y[i + 1];
    z[i + 1] = x[i] * y[i + 1] + x[i + 1] * y[i];
  }
}

void add_conjugate_products(std::span<const Sample> a, std::span<const Sample> b,
                            std::span<Sample> sums) {
  const float* x = get_float_pointer(a);
  const float* y = get_float_pointer(b);
  float* z = get_float_pointer(sums);
  TESSAR_INDEPENDENT
  for (std::size_t i = 0; i < 2 * a.size(); i += 2) {
    z[i] += x[i] * y[i] + x[i + 1] * y[i + 1];
    z[i + 1] += x[i] * y[i + 1] - x[i + 1] * y[i];
  }
}

ComplexDouble compute_inner_product(std::span<const Sample> a, std::span<const Sample> b) {
  const float* x = get_float_pointer(a);
  const float* y = get_float_pointer(b);
  double re = 0;
  double im = 0;
  for (std::size_t i = 0; i < 2 * a.size(); i += 2) {
    re += double{x[i]} * y[i] + double{x[i + 1]} * y[i + 1];
    im += double{x[i]} * y[i + 1] - double{x[i + 1]} * y[i];
  }
  return {re, im};
}

void multiply_by_ramp(std::span<Sample> cells, double first, double step, double curvature) {
  // The recurrence restarts before its rounding error is visible in single precision.
  constexpr std::size_t chunk_size = 4096;
  for (std::size_t start = 0; start < cells.size(); start += chunk_size) {
    const auto n = static_cast<double>(start);
    PhaseRamp ramp(first + (step + curvature * n) * n, step + 2 * curvature * n, curvature);
    const std::size_t end = std::min(start + chunk_size, cells.size());
    std::size_t index = start;
    for (; index + PhaseRamp::lane_count <= end; index += PhaseRamp::lane_count) {
      ramp.multiply_cells(get_float_pointer(cells) + 2 * index, PhaseRamp::lane_count);
    }
    ramp.multiply_cells(get_float_pointer(cells) + 2 * index, end - index);
  }
}

double apply_entropy_weights(std::span<Sample> pixels, double mean) {
  constexpr std::size_t chunk_size = 256;
  const auto scale = static_cast<float>(1 / std::sqrt(mean));
  std::array<float, chunk_size> terms{};
  double sharpness = 0;
  for (std::size_t start = 0; start < pixels.size(); start += chunk_size) {
    float* parts = get_float_pointer(pixels) + 2 * start;
    const std::size_t count = std::min(chunk_size, pixels.size() - start);
    for (std::size_t i = 0; i < count; ++i) {
      terms[i] = radar::apply_entropy_gradient(parts[2 * i], parts[2 * i + 1], scale);
    }
    sharpness += std::reduce(terms.begin(), terms.begin() + count);
  }
  return sharpness;
}

}  // namespace tessar::sar
