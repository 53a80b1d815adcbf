// The imaging method "joint", and the parts of it that the methods "auto" and "points" use.
#pragma once

#include <functional>
#include <string_view>

#include "sar/joint/model_search.hpp"
#include "sar/method/imaging_method.hpp"
#include "sar/validation/completion.hpp"

namespace tessar::sar {

extern const ImagingMethod joint_method;

/// Throws a UsageError that names `method` if `echo` has a measurement matrix that
/// `orthonormalize_echo` does not accept.
void check_sample_basis(const DeviceEcho& echo, std::string_view method);

/// Returns `form_image(echo)`, or the plain transform if `echo` leaves nothing to solve for. An
/// echo with measurement matrices is first orthonormalized, and moved to the faster device.
Reconstruction solve_in_sample_basis(
    const DeviceEcho& echo, const ImagingOptions& options, runtime::StageExecutor& executor,
    Progress& progress, const std::function<Reconstruction(const DeviceEcho&)>& form_image);

/// Returns the image of the measurements of `echo`, with `estimate` times `scale` and `gains` in
/// its gaps. `estimate` has all samples, before any measurement matrix.
DeviceSamples form_completed_image(const ScaledEcho& echo, DeviceSamples estimate, double scale,
                                   const GapGains& gains);

/// Solves `model` and forms its image. Unless the model is sparse, the measured samples are kept,
/// and predictions times `gains` fill the gaps. For `baseline`, see `solve_joint`.
Reconstruction form_joint_image(const ScaledEcho& echo, const JointModel& model, Progress& progress,
                                const GapGains& gains = {}, const DeviceSamples& baseline = {});

/// Returns `model`'s parameters as report entries.
Json serialize_model(const JointModel& model);

/// Adds the parameters and the held-out error of each candidate of `search` to `report["trials"]`.
void report_candidates(Json& report, const ModelSearch& search);

}  // namespace tessar::sar
