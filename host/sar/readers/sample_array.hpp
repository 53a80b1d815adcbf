// Finds the echo among the variables of an array file, and joins separate I and Q parts.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/arrays/array_file.hpp"
#include "io/arrays/complex_fields.hpp"

namespace tessar::sar {

/// The arrays that are accepted as an echo besides a complex matrix.
struct SampleRequirements {
  bool allows_real = false;  ///< Real samples, as in an FMCW beat signal.
  bool allows_cube = false;  ///< Three dimensions, as in a planar scan.
};

/// The one or two variables that hold an echo's samples.
struct SampleArray {
  io::Variable variable;
  std::optional<io::Variable> second_part;  ///< The other of two real variables.
  bool is_interleaved = false;              ///< The last axis of `variable` holds the two parts.
  io::ComplexFields fields;                 ///< The meaning of the two parts.

  /// Returns the name, the dimensions and the kind of the array once its parts are joined.
  [[nodiscard]] io::Variable describe_samples() const;
};

/// Returns the samples that `name` selects in `file`: a variable, a slice, or two of them separated
/// by a comma. If `name` is empty, returns the only candidate. Throws a UsageError or an IoError
/// that lists the file's variables if there is not exactly one.
SampleArray select_sample_array(const io::ArrayFile& file, std::string_view name,
                                SampleRequirements requirements);

/// Reads `samples`, with the shape of `describe_samples`.
io::Array read_sample_array(io::ArrayFile& file, const SampleArray& samples);

}  // namespace tessar::sar
