#include "compute/sar_kernels.hpp"

#include "core/error.hpp"

namespace tessar {

void check_omp_passes(Shape shape, std::span<const OmpPass> passes) {
  if (shape.count_cells() == 0 || passes.empty()) {
    throw Error("OMP needs at least one signal and one pass");
  }
  for (const OmpPass& pass : passes) {
    const Dictionary& dictionary = *pass.dictionary;
    const auto& masks = dictionary.mask_of_signal;
    if (shape.columns != dictionary.get_signal_length() ||
        (!masks.empty() && std::ssize(masks) != shape.rows)) {
      throw Error(
          "a signal matrix of {} does not match the dictionary's signal length or mask count",
          shape.to_string());
    }
    if (pass.limits.atoms < 1 ||
        dictionary.clamp_atom_limit(pass.limits.atoms) > atom_count_limit) {
      throw UsageError("the atom count is {}; an OMP problem takes from 1 to {}", pass.limits.atoms,
                       atom_count_limit);
    }
    shape = {dictionary.size, shape.rows};
  }
}

OmpResult SarKernels::solve_omp(const ComplexMatrix& signals, std::span<const OmpPass> passes,
                                Progress& progress) {
  check_omp_passes(signals.get_shape(), passes);
  return run_omp_passes(signals, passes, progress);
}

}  // namespace tessar
