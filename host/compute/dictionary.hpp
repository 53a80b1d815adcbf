// The dictionary of an OMP pass.
#pragma once

#include <memory>
#include <vector>

#include "core/matrix.hpp"
#include "kernels/omp/omp_rules.hpp"

namespace tessar {

struct GpuDictionary;

/// The atoms that OMP selects from, as tables that every back end reads. `DictionaryView` describes
/// the tables, and cpu/sar/dictionaries.hpp builds them.
struct Dictionary {
  int size = 0;
  /// For a Fourier dictionary, a row of 2 * `size` cells per mask. For a dense one, a row per atom;
  /// if it is empty, each pass computes it.
  ComplexMatrix gram;
  ComplexMatrix atoms;  ///< A unit-length row per atom; empty for a Fourier dictionary.
  std::vector<int> mask_of_signal;
  std::vector<int> samples;
  std::vector<float> inverse_norms;
  /// If set, the tables are on a GPU already, `gram` may be empty, and only that GPU can use them.
  std::shared_ptr<const GpuDictionary> gpu_tables;

  /// Returns true for a Fourier dictionary, whose Gram matrix is circulant, and false if dense.
  [[nodiscard]] bool is_circulant() const { return atoms.empty(); }

  /// Returns the samples per signal. For a Fourier dictionary it is `size`, with zeros in the gaps.
  [[nodiscard]] Index get_signal_length() const {
    return is_circulant() ? size : atoms.get_column_count();
  }

  /// Returns `requested`, limited to the atom count and to the most samples that any signal has.
  [[nodiscard]] int clamp_atom_limit(int requested) const {
    return std::min({requested, size, std::ranges::max(samples)});
  }

  [[nodiscard]] DictionaryView get_view() const {
    return {size, is_circulant(), mask_of_signal.empty() ? nullptr : mask_of_signal.data(),
            samples.data(), inverse_norms.data()};
  }
};

}  // namespace tessar
