// Reads the small arrays that describe an echo: frequencies, distances, positions and indices.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/memory_limit.hpp"
#include "io/arrays/array_view.hpp"
#include "sar/projection/pulse_geometry.hpp"

namespace tessar::sar {

/// Reads arrays that are named as FILE, FILE:VARIABLE or a key of `arrays`. A heading of a text
/// file may give a unit. Each function throws an Error that names the source if the array has the
/// wrong shape or a value that is not finite.
struct NumberTableReader {
  const io::NamedArrayViews& arrays;
  const MemoryLimit& memory;

  /// Returns a list of frequencies in Hz. A network analyser's file gives those of its sweep.
  [[nodiscard]] std::vector<double> read_frequencies(const std::string& source) const;

  /// Returns a list of distances in metres.
  [[nodiscard]] std::vector<double> read_distances(const std::string& source) const;

  /// Returns rows of x, y and optionally z in metres. Three rows of another length are transposed.
  [[nodiscard]] std::vector<Position> read_positions(const std::string& source) const;

  /// Returns the numbers of an array in row-major order. With a `column_count` of 1 it must be a
  /// list; otherwise it is transposed if only its row count is `column_count`.
  [[nodiscard]] std::vector<double> read_indices(const std::string& source,
                                                 Index column_count) const;
};

/// Returns `values` as indices from 0 to `size` - 1, given that they count from `base`. Throws a
/// UsageError that names `source` and the option `size_option` if one is out of range.
std::vector<Index> convert_indices(std::span<const double> values, Index size, int base,
                                   const std::string& source, std::string_view size_option);

/// Throws the UsageError that says that the indices in `source` may count from 0 or from 1.
[[noreturn]] void throw_ambiguous_index_base(const std::string& source);

}  // namespace tessar::sar
