// Lists the files that one of many inputs consists of.
#pragma once

#include <string>
#include <vector>

#include "io/files/sidecars.hpp"
#include "io/gdal/inputs.hpp"

namespace tessar::geo {

/// Like `list_dataset_files(name)`, and faster if `sidecars` has listed the input's directory.
std::vector<std::string> list_dataset_files(const InputName& name,
                                            const io::SidecarIndex& sidecars);

}  // namespace tessar::geo
