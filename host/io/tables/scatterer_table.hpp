// Reads the point scatterers of a simulated target.
#pragma once

#include <string>
#include <vector>

#include "core/memory_limit.hpp"
#include "core/progress.hpp"
#include "core/scatterer.hpp"

namespace tessar::io {

/// Reads a CSV file of range and cross-range in metres, with optional amplitude and phase. Columns
/// are matched by their headings. Without a header they are in that order, with the phase in
/// degrees. The headings x, y and z are also known. With `may_have_heights`, a third column needs a
/// heading. Throws an IoError for a malformed table.
std::vector<Scatterer> read_scatterers(const std::string& path, bool may_have_heights,
                                       const MemoryLimit& memory, Progress& progress);

}  // namespace tessar::io
