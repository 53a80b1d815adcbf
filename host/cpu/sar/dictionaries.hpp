// Builds the tables that OMP reads, for any back end.
#pragma once

#include "compute/dictionary.hpp"
#include "core/matrix.hpp"

namespace tessar::cpu {

/// Returns the dictionary whose atom j is exp(-2 pi i j t / size) at the samples t that a mask
/// keeps. `masks` has one row for all signals, or one for each; an empty row marks a zero signal.
Dictionary make_fourier_dictionary(const Mask& masks);

/// Returns a dictionary of the rows of `atoms`, of any norm. A zero atom is never selected.
Dictionary make_dense_dictionary(ComplexMatrix atoms);

}  // namespace tessar::cpu
