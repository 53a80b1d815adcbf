// Orders the files of one echo by the numbers in their names.
#pragma once

#include <string>
#include <vector>

namespace tessar::sar {

/// Returns `paths` in numeric order if they differ only in numbers, and those numbers are not
/// padded to one width. Otherwise returns them in the given order.
std::vector<std::string> sort_numbered_files(const std::vector<std::string>& paths);

}  // namespace tessar::sar
