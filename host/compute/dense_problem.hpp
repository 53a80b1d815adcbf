// OMP on a caller's dictionary and signals, read in place from host or GPU memory.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "core/matrix.hpp"
#include "kernels/omp/dense_job.hpp"

namespace tessar {

/// The arguments of `SarKernels::solve_dense_omp`. Atoms are selected by their correlation at unit
/// length; amplitudes refer to the unscaled atoms.
struct DenseProblem {
  dense::NumberType number = dense::NumberType::float32;
  Index samples = 0;
  dense::Columns dictionary;
  dense::Columns signals;
  /// The maximum number of atoms per signal. The default is a tenth of the dictionary, or all of it
  /// if `tolerance` is set.
  std::optional<Index> atoms;
  std::optional<double> tolerance;  ///< Stops at this squared residual norm.
  void* solution = nullptr;         ///< Receives a row per signal and a cell per atom.
  bool on_device = false;           ///< Whether the three matrices are in GPU memory.

  /// Throws a UsageError if a size or a limit is out of range.
  void validate_arguments() const;

  /// Returns `atoms` or its default, reduced to the dictionary's smaller dimension.
  [[nodiscard]] int get_max_atoms() const;

  /// Returns whether the full Gram matrix costs less than computing its columns on demand.
  [[nodiscard]] bool should_precompute_gram() const;

  /// Returns the kernels' arguments with the sizes and the tolerance set, and all pointers null.
  /// `with_gram` means that the full Gram matrix is precomputed.
  [[nodiscard]] dense::Job make_job(bool with_gram) const;

  /// Returns the bytes of `rows` rows of `length` cells, with padding.
  [[nodiscard]] double count_padded_bytes(Index rows, Index length) const;
};

/// Throws a UsageError that names the first column of the `matrix` whose norm is not finite.
void require_finite(std::span<const double> norms, std::string_view matrix);

}  // namespace tessar
