// Support for the radar cases, whose files are in `BenchContext::directory`.
#pragma once

#include <string>
#include <vector>

#include "bench/harness.hpp"

namespace tessar::bench {

/// Return the cases of the joint solver, of focusing, of the point fit and of the choice of a
/// device. `make_sar_cases` includes them all.
std::vector<Case> make_joint_cases();
std::vector<Case> make_focusing_cases();
std::vector<Case> make_point_cases();
std::vector<Case> make_sar_device_cases();

/// Runs sar-cs-image from echo.npy to image.npy several times, and returns the best times.
Result measure_imaging(const BenchContext& bench, const Arguments& options);

/// Reads image.npy, which the most recent run of Tessar or a peer wrote.
ComplexMatrix read_last_image(const BenchContext& bench);

}  // namespace tessar::bench
