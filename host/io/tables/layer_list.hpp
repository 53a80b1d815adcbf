// Reads a table that lists the files of a stack.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/calendar.hpp"
#include "core/progress.hpp"

namespace tessar::io {

/// One file of a stack, with the time, scale and offset that its row in the table gives.
struct ListedLayer {
  std::string path;
  std::optional<Time> time;
  std::optional<double> scale;
  std::optional<double> offset;
};

/// Returns whether `path` ends in .csv, .tsv, .txt or .lst.
bool has_table_extension(const std::string& path);

/// Reads a table of a stack's files: the column `path`, and optionally `time`, `scale` and
/// `offset`. A list of paths alone needs no header. A relative path is resolved against the list's
/// directory if that file exists. Returns nothing if the table is not such a list, and throws an
/// IoError for an invalid row.
std::optional<std::vector<ListedLayer>> read_layer_list(const std::string& path,
                                                        Progress& progress);

}  // namespace tessar::io
