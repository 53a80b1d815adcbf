// The data that OMP with a dense dictionary reads and writes, in host or device memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/omp/dense_numbers.hpp"
#include "kernels/omp/omp_rules.hpp"

namespace tessar::dense {

/// Returns the padded length of a row: an odd multiple of 16 cells, filled with zeros. It is a
/// multiple of every device's vector width, and avoids cache-set and bank conflicts between rows.
TESSAR_INLINE std::int64_t compute_pitch(std::int64_t length) {
  return ((length + 15) / 16 | 1) * 16;
}

/// The columns of a caller's matrix. Strides are in cells, and may be negative or zero.
struct Columns {
  const void* cells = nullptr;
  std::int64_t count = 0;
  std::int64_t sample_stride = 0;
  std::int64_t column_stride = 0;
};

/// Columns scaled to unit length. A zero column stays zero.
struct UnitColumns {
  void* rows = nullptr;  ///< Each column is stored as one padded row.
  /// The original norms; not finite if the column has a NaN or an infinity.
  double* norms = nullptr;
};

/// The dimensions of a dense OMP problem. `samples` is the length of each atom and signal.
struct Sizes {
  int samples = 0;
  int atoms = 0;      ///< The number of atoms in the dictionary.
  int max_atoms = 0;  ///< The maximum number of atoms in a solution.
  /// The number of chosen atoms whose Gram columns are cached in the workspace. Without a Gram
  /// matrix it must be `max_atoms`.
  int cached_column_count = 0;
};

/// The inputs and outputs of a dense OMP problem, after its columns have been normalized.
struct Job {
  Sizes sizes;
  double tolerance = -1;  ///< Stops at this squared residual norm; negative for none.
  UnitColumns atoms;
  UnitColumns signals;
  const void* gram = nullptr;  ///< A padded row per atom, or null to compute columns on demand.
  /// A row of `sizes.atoms` cells for each signal. On entry it holds the unit signal's correlations
  /// with the unit atoms, and on return the amplitudes.
  void* solution = nullptr;
  OmpOutcome* outcomes = nullptr;
};

/// The arguments of the BLAS call result(i, j) = sum over s of left(i, s) conj(right(j, s)).
struct GemmArguments {
  NumberType number = NumberType::float32;
  const void* left = nullptr;
  const void* right = nullptr;
  void* result = nullptr;
  int rows = 0;
  int columns = 0;
  int depth = 0;
  int pitch = 0;  ///< The row stride of `left` and `right`, in cells.
  int result_pitch = 0;
};

/// The scratch arrays of one solver. With a null `memory` it only counts their bytes.
template <class Cell>
struct Workspace {
  std::byte* start;
  std::size_t bytes = 0;
  Cell* correlations;  ///< The residual's correlations with all atoms.
  Cell* factor;        ///< A padded row for each atom chosen; see complex_inl.hpp.
  Cell* overlaps;      ///< Inner products of the chosen atoms with the new one.
  Cell* weights;
  Cell* amplitudes;
  RealType<Cell>* inverse_squared_lengths;
  int* atoms;
  const Cell** columns;  ///< The Gram column of each chosen atom.
  Cell* cached_columns;

  TESSAR_INLINE Workspace(std::byte* memory, const Sizes& sizes)
      : start(memory),
        correlations(allocate_array<Cell>(compute_pitch(sizes.atoms))),
        factor(allocate_array<Cell>(compute_pitch(sizes.max_atoms) * sizes.max_atoms)),
        overlaps(allocate_array<Cell>(compute_pitch(sizes.max_atoms))),
        weights(allocate_array<Cell>(sizes.max_atoms)),
        amplitudes(allocate_array<Cell>(sizes.max_atoms)),
        inverse_squared_lengths(allocate_array<RealType<Cell>>(sizes.max_atoms)),
        atoms(allocate_array<int>(sizes.max_atoms)),
        columns(allocate_array<const Cell*>(sizes.max_atoms)),
        cached_columns(
            allocate_array<Cell>(compute_pitch(sizes.atoms) * sizes.cached_column_count)) {}

 private:
  template <class T>
  TESSAR_INLINE T* allocate_array(std::int64_t count) {
    const std::size_t offset = bytes;
    bytes += (count * sizeof(T) + 63) / 64 * 64;  // NOLINT(bugprone-sizeof-expression)
    return start != nullptr ? reinterpret_cast<T*>(start + offset) : nullptr;
  }
};

inline std::size_t compute_workspace_bytes(NumberType number, const Sizes& sizes) {
  return dispatch_number(
      number, [&](auto zero) { return Workspace<decltype(zero)>(nullptr, sizes).bytes; });
}

}  // namespace tessar::dense
