// Interprets two named real fields, such as (Q, I) or (magnitude, phase), as a complex number.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/matrix.hpp"

namespace tessar::io {

/// The quantity that one field holds. `phase` is an angle whose name gives no unit.
enum class ComplexPart : std::uint8_t {
  unknown,
  real,
  imaginary,
  magnitude,
  decibels,
  phase,
  degrees,
  radians
};

/// The meaning of a pair of fields. The default is a real part followed by an imaginary part.
struct ComplexFields {
  ComplexPart primary = ComplexPart::real;         ///< `real`, `magnitude` or `decibels`.
  ComplexPart secondary = ComplexPart::imaginary;  ///< `imaginary` or an angle.
  bool is_reversed = false;                        ///< The secondary field is stored first.
};

/// Returns the runs of letters and digits in `name`, in lower case.
std::vector<std::string> split_tokens(std::string_view name);

/// Returns the quantity that a field called `name` holds. "i" alone is `unknown`, because its
/// meaning depends on the other field.
ComplexPart find_complex_part(std::string_view name);

/// Returns the meaning of the fields `first` and `second`, or nothing if their names do not
/// describe a complex number.
std::optional<ComplexFields> find_complex_fields(std::string_view first, std::string_view second);

/// As `find_complex_fields`, but throws an IoError for unknown names.
ComplexFields parse_complex_fields(std::string_view first, std::string_view second);

/// Converts `pairs`, which hold the two fields in their stored order, to complex numbers in place.
/// A `phase` is in radians. Throws an IoError if it exceeds 2 pi, or if a magnitude is negative.
void convert_fields(std::span<Sample> pairs, ComplexFields fields);

}  // namespace tessar::io
