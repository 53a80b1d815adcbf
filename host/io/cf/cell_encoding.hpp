// Interprets the CF attributes for missing data, packing and signedness.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/cf/variable.hpp"

namespace tessar::cf {

/// Returns the value that the NetCDF library gives to unwritten cells of `type`.
ScalarValue get_default_fill_value(CellType type);

/// Describes how the stored cells of a variable map to physical values.
struct CellEncoding {
  /// Interprets the `attributes` of a variable of the format `stored`. `scale_override` replaces
  /// scale_factor. Throws a UsageError if an HDF4 scale_factor may be a multiplier or a divisor.
  CellEncoding(const Attributes& attributes, CellFormat stored, Convention convention,
               std::optional<double> scale_override = std::nullopt);

  CellFormat format;  ///< The stored format, with the signedness that _Unsigned gives.
  std::optional<ScalarValue> nodata;
  std::vector<ScalarValue> other_missing_values;
  std::optional<std::array<ScalarValue, 2>> valid_range;  ///< In stored values, both included.
  double scale = 1;  ///< A physical value is `stored * scale + offset`.
  double offset = 0;
  std::string unit;

  /// Sets the format, NoData value, scale, offset and unit of `band`.
  void apply_to(Band& band) const;

  /// Returns whether a cell can be missing without being equal to `nodata`.
  [[nodiscard]] bool has_other_missing_cells() const {
    return valid_range || !other_missing_values.empty();
  }

  /// Replaces each missing cell among `cells`, which have `format`, with `nodata`.
  void replace_missing_cells(std::span<std::byte> cells) const;

  /// Returns the physical value of one `stored` value, or NaN if it is missing.
  [[nodiscard]] double decode_value(double stored) const;
};

}  // namespace tessar::cf
