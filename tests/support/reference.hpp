// Reference implementations in double precision, which share no code with the product.
#pragma once

#include <complex>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::reference {

using Number = std::complex<double>;
using Vector = std::vector<Number>;
using Atoms = std::vector<Vector>;
using Random = std::mt19937;

Vector convert_to_double(std::span<const Sample> values);
Vector get_column(const ComplexMatrix& matrix, Index column);
ComplexMatrix make_matrix(const std::vector<Vector>& rows);

/// Returns the sum of x[t] exp(sign 2 pi j f t / n) for each f, term by term.
Vector compute_dft(const Vector& values, int sign);

/// Returns exp(-2 pi j atom t / n) at each sample t of the n in `mask` that is set, else zero.
Vector make_fourier_atom(std::span<const std::uint8_t> mask, int atom);
Atoms make_fourier_atoms(std::span<const std::uint8_t> mask);

/// Returns each atom's amplitude after `count` steps of OMP on `signal`, by Gram-Schmidt. Ties in
/// normalized correlation go to the first atom.
Vector solve_omp(const Atoms& atoms, const Vector& signal, int count);

/// Returns |a - b| / |b|, or infinity if either contains a NaN.
double compute_relative_error(const Vector& a, const Vector& b);

Vector make_gaussian_vector(int size, Random& rng);
/// Returns `count` distinct random indices below `size`.
std::vector<int> sample_indices(int count, int size, Random& rng);
/// Returns a mask with `kept` random samples set in each row.
Mask make_random_masks(Shape shape, int kept, Random& rng);

}  // namespace tessar::reference
