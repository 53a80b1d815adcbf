#include "support/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

namespace tessar::reference {
namespace {

Number compute_inner_product(const Vector& a, const Vector& b) {
  double re = 0;
  double im = 0;
  for (std::size_t i = 0; i < a.size(); ++i) {
    re += a[i].real() * b[i].real() + a[i].imag() * b[i].imag();
    im += a[i].real() * b[i].imag() - a[i].imag() * b[i].real();
  }
  return {re, im};
}

double compute_norm(const Vector& a) { return std::sqrt(compute_inner_product(a, a).real()); }

void add_multiple(Vector& sum, Number factor, const Vector& a) {
  for (std::size_t i = 0; i < a.size(); ++i) sum[i] += factor * a[i];
}

/// Returns exp(2 pi j numerator / denominator).
Number compute_phasor(Index numerator, Index denominator) {
  return std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(numerator % denominator) /
                             static_cast<double>(denominator));
}

}  // namespace

Vector convert_to_double(std::span<const Sample> values) { return {values.begin(), values.end()}; }

Vector get_column(const ComplexMatrix& matrix, Index column) {
  Vector values;
  for (Index row = 0; row < matrix.get_row_count(); ++row) values.emplace_back(matrix(row, column));
  return values;
}

ComplexMatrix make_matrix(const std::vector<Vector>& rows) {
  ComplexMatrix matrix({std::ssize(rows), std::ssize(rows.front())});
  for (Index row = 0; row < matrix.get_row_count(); ++row) {
    std::ranges::transform(rows[row], matrix.get_row(row).begin(),
                           [](Number z) { return Sample(z); });
  }
  return matrix;
}

Vector compute_dft(const Vector& values, int sign) {
  const Index size = std::ssize(values);
  Vector result(size);
  for (Index f = 0; f < size; ++f) {
    for (Index t = 0; t < size; ++t) result[f] += values[t] * compute_phasor(sign * f * t, size);
  }
  return result;
}

Vector make_fourier_atom(std::span<const std::uint8_t> mask, int atom) {
  Vector values(mask.size());
  for (Index t = 0; t < std::ssize(mask); ++t) {
    if (mask[t] != 0) values[t] = compute_phasor(-atom * t, std::ssize(mask));
  }
  return values;
}

Atoms make_fourier_atoms(std::span<const std::uint8_t> mask) {
  Atoms atoms;
  for (int atom = 0; atom < std::ssize(mask); ++atom) {
    atoms.push_back(make_fourier_atom(mask, atom));
  }
  return atoms;
}

Vector solve_omp(const Atoms& atoms, const Vector& signal, int count) {
  Vector lengths;
  for (const Vector& atom : atoms) lengths.emplace_back(compute_norm(atom));
  Vector residual = signal;
  Vector solution(atoms.size());
  Atoms basis;               // Orthonormal.
  Atoms basis_coefficients;  // Each basis vector as a combination of atoms.
  for (int step = 0; step < count; ++step) {
    std::vector<double> scores(atoms.size());
    for (std::size_t j = 0; j < atoms.size(); ++j) {
      scores[j] = std::abs(compute_inner_product(atoms[j], residual) / lengths[j]);
    }
    const double tied = std::ranges::max(scores) * (1 - 1e-9);
    const auto best =
        std::ranges::find_if(scores, [&](double s) { return s >= tied; }) - scores.begin();
    Vector direction = atoms[best];
    Vector coefficients(atoms.size());
    coefficients[best] = 1;
    for (int i = 0; i < step; ++i) {
      const Number projection = compute_inner_product(basis[i], direction);
      add_multiple(direction, -projection, basis[i]);
      add_multiple(coefficients, -projection, basis_coefficients[i]);
    }
    const double norm = compute_norm(direction);
    for (Number& z : direction) z /= norm;
    for (Number& z : coefficients) z /= norm;
    const Number amount = compute_inner_product(direction, residual);
    add_multiple(residual, -amount, direction);
    add_multiple(solution, amount, coefficients);
    basis.push_back(direction);
    basis_coefficients.push_back(coefficients);
  }
  return solution;
}

double compute_relative_error(const Vector& a, const Vector& b) {
  if (a.size() != b.size()) return INFINITY;
  Vector difference = a;
  add_multiple(difference, -1, b);
  const double error = compute_norm(difference) / compute_norm(b);
  return std::isnan(error) ? INFINITY : error;
}

Vector make_gaussian_vector(int size, Random& rng) {
  std::normal_distribution<double> normal;
  Vector values(size);
  for (Number& value : values) value = Number{normal(rng), normal(rng)};
  return values;
}

std::vector<int> sample_indices(int count, int size, Random& rng) {
  std::vector<int> all(size);
  std::ranges::iota(all, 0);
  std::ranges::shuffle(all, rng);
  all.resize(count);
  return all;
}

Mask make_random_masks(Shape shape, int kept, Random& rng) {
  Mask masks(shape);
  for (Index row = 0; row < shape.rows; ++row) {
    for (const int sample : sample_indices(kept, static_cast<int>(shape.columns), rng)) {
      masks(row, sample) = 1;
    }
  }
  return masks;
}

}  // namespace tessar::reference
