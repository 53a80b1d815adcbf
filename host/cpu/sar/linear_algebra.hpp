// Dense products and inverses, through OpenBLAS.
#pragma once

#include "core/matrix.hpp"
#include "kernels/omp/dense_job.hpp"

namespace tessar::cpu {

/// The rows in each task of a matrix product. It is fixed, so that rounding does not depend on the
/// thread count.
inline constexpr Index gemm_band_rows = 128;

/// Returns result(i, j) = sum over s of left(i, s) conj(right(j, s)), on all threads.
ComplexMatrix correlate_rows(const ComplexMatrix& left, const ComplexMatrix& right);

/// Computes the product that `GemmArguments` defines, on the calling thread.
void correlate_rows(const dense::GemmArguments& products);

ComplexMatrix multiply_matrices(const ComplexMatrix& left, const ComplexMatrix& right);

/// Returns the Moore-Penrose inverse, without the directions that float32 cannot resolve.
ComplexMatrix compute_pseudoinverse(const ComplexMatrix& matrix);

/// An orthonormal basis of all row vectors of one length.
struct RowBasis {
  ComplexMatrix vectors;  ///< A unitary matrix with one vector in each row.
  Index rank = 0;         ///< The number of leading vectors that span the given rows.
};

/// Returns a basis that starts with the row space of `matrix`, without the directions that float32
/// cannot resolve. Throws an Error if LAPACK fails.
RowBasis compute_row_basis(const ComplexMatrix& matrix);

}  // namespace tessar::cpu
