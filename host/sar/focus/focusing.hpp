// Applies the motion corrections that sharpen the image, in the required order, and forms it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sar/imaging/imaging.hpp"
#include "sar/model/geometry.hpp"

namespace tessar::sar {

/// A request to remove the target's radial velocity.
struct VelocityOption {
  std::optional<double> known_speed;  ///< In m/s, away from the radar. If empty, it is estimated.
};

/// The motion corrections that are requested.
struct FocusOptions {
  std::optional<VelocityOption> velocity;
  bool align = false;  ///< Implies `autofocus`, since a range shift also changes the phase.
  bool autofocus = false;
  bool keystone = false;

  [[nodiscard]] bool has_corrections() const { return velocity || align || autofocus || keystone; }
};

/// The decrease of the entropy below which a correction is not applied.
inline constexpr double min_entropy_gain = 1e-3;

/// Throws a UsageError that names `option` unless `radar` has valid frequencies for `echo`, and a
/// PRF if `needs_prf` is set.
void require_radar_settings(const std::string& option, const DeviceEcho& echo,
                            const RadarSettings& radar, bool needs_prf);

/// Checks that `echo`, `radar` and `memory` allow the corrections; throws a UsageError or
/// MemoryError.
void check_focusing(const DeviceEcho& echo, const FocusOptions& options, const RadarSettings& radar,
                    const MemoryLimit& memory);

/// A radial velocity, as given or estimated.
struct VelocityCorrection {
  double speed = 0;  ///< In m/s.
  bool is_applied = false;
};

/// Removes the radial velocity that `focus` requests from `echo`, unless that blurs the image.
VelocityCorrection remove_velocity(Echo& echo, const FocusOptions& focus,
                                   const RadarSettings& radar);

/// The corrections of each burst: empty if not requested, and zero for a missing burst or if
/// they are not applied.
struct Corrections {
  std::vector<double> shifts;  ///< The range offsets that were removed, in cells.
  std::vector<double> phases;  ///< The phases that autofocus added, in radians.
  double entropy_before = 0;   ///< Of the zero-filled image, as is `entropy_after`.
  double entropy_after = 0;
  /// For the option name of each requested correction, whether it was applied.
  std::map<std::string, bool> applied;
};

/// An image, and the motion corrections that were applied to its echo.
struct FocusedImage {
  Reconstruction reconstruction;
  Corrections corrections;
};

/// Applies all corrections except the velocity's to `echo`, in place, and forms its image on the
/// same device. A correction that does not lower the entropy is left out. Range alignment and the
/// keystone transform run on the host.
///
/// The keystone transform interpolates between bursts, so it runs after the gaps are filled. A
/// sparse method then receives the echo as "auto" completes it.
FocusedImage form_focused_image(DeviceEcho& echo, const FocusOptions& focus,
                                const RadarSettings& radar, const ImagingOptions& options,
                                runtime::StageExecutor& executor, Progress& progress);

/// Returns the approximate time of `form_focused_image` on the CPU's threads, without the steps
/// that always run on the host.
double estimate_cpu_seconds(const DeviceEcho& echo, const FocusOptions& focus,
                            const ImagingOptions& options);

/// Returns the bytes that `form_focused_image` needs. It may reduce the concurrency in `options`.
/// Throws a MemoryError if `memory` is too small.
double fit_to_memory(const DeviceEcho& echo, const FocusOptions& focus, ImagingOptions& options,
                     const MemoryLimit& memory);

}  // namespace tessar::sar
