// Copies finished outputs to virtual paths, such as those of an object store.
#pragma once

#include <filesystem>
#include <string>

namespace tessar::io {

/// Uploads the local file or directory `source` to `target`, which ends in a slash if it is a block
/// directory. Throws an IoError on failure; an earlier block directory at `target` then still
/// opens.
void upload_path(const std::filesystem::path& source, const std::string& target);

}  // namespace tessar::io
