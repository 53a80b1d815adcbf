// The imaging method "omp": OMP along range in each burst, then along azimuth in each range cell.
//
// Zheng, Liao, Ouyang, Xie and Jiang published these two passes of OMP for SAR imaging on Spark.
#pragma once

#include "sar/method/imaging_method.hpp"

namespace tessar::sar {

extern const ImagingMethod omp_method;

/// The image of an echo whose gaps OMP has filled.
struct OmpCompletion {
  Reconstruction reconstruction;
  bool is_exact = false;  ///< Along each axis with gaps, the signals are exact sums of a few atoms.
};

/// Returns the Fourier image of `echo`, with each axis's gaps filled by OMP if its predictions of
/// held-out samples are clearly better than zeros.
OmpCompletion complete_by_omp(const DeviceEcho& echo, runtime::StageExecutor& executor,
                              Progress& progress);

/// Returns whether the scatterers lie exactly on image cells, as only in synthetic data. It tests
/// whether OMP fits most of the strongest signals exactly.
bool is_scene_on_grid(const DeviceEcho& echo, runtime::DeviceSelector& devices);

/// Returns the bytes of host memory for OMP, with the echo but without the solver's state.
double estimate_omp_bytes(const DeviceEcho& echo, const ImagingOptions& options);

/// Returns the bytes of one thread's solver state at the largest cross-validated atom count.
double estimate_omp_solver_bytes(const DeviceEcho& echo);

}  // namespace tessar::sar
