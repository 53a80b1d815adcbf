// Holds the profiles of level 1 in a scratch file, so that many regions need one pass over the
// echo.
#pragma once

#include <filesystem>

#include "io/files/scratch_file.hpp"
#include "sar/projection/region_projection.hpp"

namespace tessar::sar {

/// The profiles of the blocks of one `RegionGroup`, stored as [node, pulse, bin]. The functions
/// throw an IoError if the scratch file fails.
class ProfileSpill {
 public:
  /// `plan` must have a level 1, and must outlive this object.
  ProfileSpill(const ProjectionPlan& plan, const RegionGroup& group,
               const std::filesystem::path& directory);

  /// Merges all pulses into the profiles, and stores those. `work` is for the group's blocks.
  void store_profiles(const RegionProjection& work, ProjectionSteps& steps,
                      const PulseSource& get_pulses, Progress& progress) const;

  /// Gives `steps` the stored profiles of `nodes`, which must be among the group's blocks.
  void load_profiles(ProjectionSteps& steps, projection::IndexRange nodes) const;

 private:
  /// Copies the profiles of `pulses` in `set` from the file to `steps`.
  void read_pulses(ProjectionSteps& steps, const projection::ProfileSet& set,
                   projection::IndexRange pulses) const;

  const ProjectionPlan& plan_;
  projection::ProfileSet stored_;
  int window_size_;
  io::ScratchFile file_;
};

}  // namespace tessar::sar
