// Complex matrix products in vector registers, for jobs that are too short to load OpenBLAS.
#pragma once

#include <cstdint>

#include "core/matrix.hpp"

namespace tessar::cpu {

enum class RightOperand : std::uint8_t { plain, adjoint };

/// Overwrites `product`, which must have the result's shape, with `left` times `right` or its
/// conjugate transpose. The result does not depend on the thread count.
void multiply_panels(const ComplexMatrix& left, const ComplexMatrix& right, RightOperand form,
                     ComplexMatrix& product);

}  // namespace tessar::cpu
