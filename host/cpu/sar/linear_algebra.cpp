#include "cpu/sar/linear_algebra.hpp"

#include <cblas.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <vector>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/shared_library.hpp"

// LAPACK's least-squares solver of least norm, by a complete orthogonal factorisation.
extern "C" void cgelsy_(  // NOLINT(readability-identifier-naming)
    const int* rows, const int* columns, const int* right_sides, tessar::Sample* a, const int* lda,
    tessar::Sample* b, const int* ldb, int* pivots, const float* rcond, int* rank,
    tessar::Sample* work, const int* work_size, float* real_work, int* info);

// LAPACK's QR factorisation with column pivoting, and the routine that forms its unitary factor.
extern "C" void cgeqp3_(  // NOLINT(readability-identifier-naming)
    const int* rows, const int* columns, tessar::Sample* a, const int* lda, int* pivots,
    tessar::Sample* tau, tessar::Sample* work, const int* work_size, float* real_work, int* info);
extern "C" void cungqr_(  // NOLINT(readability-identifier-naming)
    const int* rows, const int* columns, const int* reflector_count, tessar::Sample* a,
    const int* lda, const tessar::Sample* tau, tessar::Sample* work, const int* work_size,
    int* info);

namespace tessar::cpu {
namespace {

/// The smallest singular value, relative to the largest, that counts towards a matrix's rank.
constexpr float min_singular_ratio = 1e-5F;

/// The block size for which LAPACK's workspaces are allocated.
constexpr int lapack_block = 64;

/// Returns OpenBLAS, which it loads on first use: its threads start spinning as it loads, and would
/// slow down jobs that never call it.
const SharedLibrary& load_openblas() {
  static const SharedLibrary library = SharedLibrary::load_module("blas");
  return library;
}

/// Throws a MemoryError unless OpenBLAS can map a buffer for each thread. If `ulimit` prevents
/// that, OpenBLAS itself retries forever.
bool require_address_space() {
  const std::size_t bytes = (std::size_t{129} << 20U) * get_thread_count();
  void* mapping = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (mapping == MAP_FAILED) {
    throw MemoryError("OpenBLAS maps 129 MiB for each thread; raise ulimit, or lower {}",
                      option_reference("threads"));
  }
  return munmap(mapping, bytes) == 0;
}

/// Limits OpenBLAS to the calling thread while any returned guard exists, and then restores its
/// thread count for other users in the process.
std::shared_ptr<void> limit_blas_threads() {
  static std::mutex mutex;
  static int guard_count = 0;
  static int saved_thread_count = 1;
  static auto* const set = TESSAR_FUNCTION(load_openblas(), openblas_set_num_threads);
  [[maybe_unused]] static const bool is_checked = require_address_space();
  const std::scoped_lock lock(mutex);
  if (guard_count++ == 0) {
    saved_thread_count = TESSAR_FUNCTION(load_openblas(), openblas_get_num_threads)();
    set(1);
  }
  return {nullptr, [](void* /*nothing*/) {
            const std::scoped_lock release_lock(mutex);
            if (--guard_count == 0) set(saved_thread_count);
          }};
}

/// Returns `left` times `right`, which `right_form` may conjugate and transpose. Each parallel task
/// computes `gemm_band_rows` rows.
ComplexMatrix multiply_banded(const ComplexMatrix& left, const ComplexMatrix& right,
                              CBLAS_TRANSPOSE right_form) {
  constexpr Index band = gemm_band_rows;
  const auto thread_limit = limit_blas_threads();
  auto* const gemm = TESSAR_FUNCTION(load_openblas(), cblas_cgemm);
  const auto rows = static_cast<int>(left.get_row_count());
  const auto depth = static_cast<int>(left.get_column_count());
  const auto right_pitch = static_cast<int>(right.get_column_count());
  const int columns =
      right_form == CblasNoTrans ? right_pitch : static_cast<int>(right.get_row_count());
  ComplexMatrix result({rows, columns});
  const Sample one = 1;
  const Sample zero = 0;
  for_each_index(ceil_div(rows, band), band * columns * depth, [&](Index index) {
    const Index first = index * band;
    gemm(CblasRowMajor, CblasNoTrans, right_form, static_cast<int>(std::min(band, rows - first)),
         columns, depth, &one, &left(first, 0), depth, right.data(), right_pitch, &zero,
         &result(first, 0), columns);
  });
  return result;
}

}  // namespace

ComplexMatrix correlate_rows(const ComplexMatrix& left, const ComplexMatrix& right) {
  return multiply_banded(left, right, CblasConjTrans);
}

void correlate_rows(const dense::GemmArguments& products) {
  const auto thread_limit = limit_blas_threads();
  const auto run = [&]<class Cell>(auto* gemm, const Cell* /*kind*/, auto one, auto zero) {
    gemm(CblasRowMajor, CblasNoTrans, CblasConjTrans, products.rows, products.columns,
         products.depth, one, static_cast<const Cell*>(products.left), products.pitch,
         static_cast<const Cell*>(products.right), products.pitch, zero,
         static_cast<Cell*>(products.result), products.result_pitch);
  };
  dense::dispatch_number(products.number, [&]<class Cell>(const Cell zero) {
    const Cell one{1};
    if constexpr (std::is_same_v<Cell, float>) {
      run(TESSAR_FUNCTION(load_openblas(), cblas_sgemm), &zero, one, zero);
    } else if constexpr (std::is_same_v<Cell, double>) {
      run(TESSAR_FUNCTION(load_openblas(), cblas_dgemm), &zero, one, zero);
    } else if constexpr (std::is_same_v<Cell, dense::f32::Complex>) {
      run(TESSAR_FUNCTION(load_openblas(), cblas_cgemm), &zero, &one, &zero);
    } else {
      run(TESSAR_FUNCTION(load_openblas(), cblas_zgemm), &zero, &one, &zero);
    }
  });
}

ComplexMatrix multiply_matrices(const ComplexMatrix& left, const ComplexMatrix& right) {
  return multiply_banded(left, right, CblasNoTrans);
}

ComplexMatrix compute_pseudoinverse(const ComplexMatrix& matrix) {
  // LAPACK is column-major, so it solves transpose(matrix) X = I, and X is read transposed.
  const auto rows = static_cast<int>(matrix.get_column_count());
  const auto columns = static_cast<int>(matrix.get_row_count());
  const int pitch = std::max(rows, columns);
  ComplexMatrix factors = matrix.clone();
  ComplexMatrix right_sides({rows, pitch});
  for (int i = 0; i < rows; ++i) right_sides(i, i) = 1;

  const int work_size = 3 * pitch + lapack_block * (pitch + 1);
  std::vector<Sample> work(work_size);
  std::vector<float> real_work(std::size_t{2} * columns);
  std::vector<int> pivots(columns);
  int rank = 0;
  int info = 0;
  const auto thread_limit = limit_blas_threads();
  TESSAR_FUNCTION(load_openblas(), cgelsy_)(
      &rows, &columns, &rows, factors.data(), &rows, right_sides.data(), &pitch, pivots.data(),
      &min_singular_ratio, &rank, work.data(), &work_size, real_work.data(), &info);
  if (info != 0) throw Error("LAPACK could not invert a {} matrix", matrix.get_shape().to_string());

  ComplexMatrix inverse({rows, columns});
  for (int i = 0; i < rows; ++i) std::copy_n(&right_sides(i, 0), columns, &inverse(i, 0));
  return inverse;
}

RowBasis compute_row_basis(const ComplexMatrix& matrix) {
  // LAPACK is column-major, so it factors the transpose, and its columns are read as rows.
  const auto length = static_cast<int>(matrix.get_column_count());
  const auto count = static_cast<int>(matrix.get_row_count());
  const int reflector_count = std::min(length, count);
  ComplexMatrix factors({std::max(length, count), length});
  std::ranges::copy(matrix.get_cells(), factors.data());
  const int work_size = lapack_block * (std::max(length, count) + 1);
  std::vector<Sample> work(work_size);
  std::vector<Sample> reflector_scales(reflector_count);
  std::vector<float> real_work(std::size_t{2} * count);
  std::vector<int> pivots(count);
  int factor_info = 0;
  int basis_info = 0;
  const auto thread_limit = limit_blas_threads();
  TESSAR_FUNCTION(load_openblas(), cgeqp3_)(&length, &count, factors.data(), &length, pivots.data(),
                                            reflector_scales.data(), work.data(), &work_size,
                                            real_work.data(), &factor_info);
  RowBasis basis{ComplexMatrix({length, length})};
  const float min_pivot = min_singular_ratio * std::abs(factors(0, 0));
  while (basis.rank < reflector_count && std::abs(factors(basis.rank, basis.rank)) > min_pivot) {
    ++basis.rank;
  }
  std::ranges::copy(factors.get_cells().first(basis.vectors.get_cells().size()),
                    basis.vectors.data());
  TESSAR_FUNCTION(load_openblas(), cungqr_)(&length, &length, &reflector_count,
                                            basis.vectors.data(), &length, reflector_scales.data(),
                                            work.data(), &work_size, &basis_info);
  if (factor_info != 0 || basis_info != 0) {
    throw Error("LAPACK could not factor a {} matrix", matrix.get_shape().to_string());
  }
  return basis;
}

}  // namespace tessar::cpu
