// Cross-validates the model of point scatterers, alone and with the joint solver on its residual.
#pragma once

#include <optional>
#include <vector>

#include "sar/joint/model_search.hpp"
#include "sar/points/point_fit.hpp"

namespace tessar::sar {

/// A model with points, and its cross-validation score.
struct PointCandidate {
  PointFit fit;                              ///< Of all measured samples of the validated echo.
  std::optional<JointModel> residual_model;  ///< The joint model of what the points leave.
  ValidationScore score;
  /// Whether the points alone predict held-out samples about as well as they fit the others. If
  /// not, some only imitate the scene near the measured samples, and fail deep in a gap.
  bool generalizes = false;
};

/// Returns the largest number of points that are fitted to fill the gaps of `echo`.
int compute_max_point_count(const DeviceEcho& echo);

/// Returns whether hundreds of points are tried on `echo`, whose gaps are `gap_map`. With random
/// gaps in a large echo, they take long and gain little.
bool tries_many_points(const DeviceEcho& echo, const GapMap& gap_map);

/// Returns the bytes of host memory for fitting and validating points on `echo`, including it.
/// `allows_many_points`: see `search_point_models`.
double estimate_point_validation_bytes(const DeviceEcho& echo, bool allows_many_points);

/// Calls `fit_fourier_points`, on the host if `echo` has a measurement matrix.
PointFit fit_echo_points(const DeviceEcho& echo, const PointFitOptions& options,
                         Progress& progress);

/// Returns the complete samples of `fit`, before any measurement matrix, on the device of `echo`.
DeviceSamples synthesize_echo_points(const DeviceEcho& echo, const PointFit& fit);

/// Returns a fit that starts from at most `point_count` points of the joint solver's estimate under
/// `model`. That has no gaps, and so none of the grating lobes on which a greedy fit can settle.
PointFit fit_from_joint_estimate(const ScaledEcho& scaled, const JointModel& model, int point_count,
                                 Progress& progress);

/// Returns the score of the points of `fit`, which it refits to each fold of `validator`.
ValidationScore validate_points(const JointValidator& validator, const PointFit& fit,
                                Progress& progress);

/// Validates points alone and then with a residual model like that of `joint`, the best candidate
/// of `validator`. Returns nothing if the echo has no point. With `allows_many_points` it also
/// tries hundreds of points, as long as they may yet beat `joint`.
std::vector<PointCandidate> search_point_models(const JointValidator& validator,
                                                const JointCandidate& joint,
                                                bool allows_many_points, Progress& progress);

}  // namespace tessar::sar
