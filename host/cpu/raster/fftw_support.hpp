// What the convolutions by FFT share.
#pragma once

#include <complex>
#include <mutex>

namespace tessar::cpu {

/// Returns the mutex for FFTW's planner, which is not thread-safe, although executing a plan is.
inline std::mutex& get_planner_mutex() {
  static std::mutex mutex;
  return mutex;
}

/// Returns a * b without std::complex's slow handling of infinities.
inline std::complex<double> multiply_complex(std::complex<double> a, std::complex<double> b) {
  return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

}  // namespace tessar::cpu
