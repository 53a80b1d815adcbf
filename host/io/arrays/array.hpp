// The variables in a matrix file, and the interface that each format's reader implements.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/matrix.hpp"
#include "core/memory_limit.hpp"

namespace tessar::io {

/// Consecutive indices along one dimension.
struct IndexRange {
  Index first = 0;
  Index count = 0;
};

/// The name, dimensions and element kind of one array in a file.
struct Variable {
  enum class Kind : std::uint8_t { real, complex, other };

  std::string name;
  std::vector<Index> dimensions;  ///< In the order in which MATLAB or NumPy shows them.
  Kind kind = Kind::other;
  /// For a part of a stored array, the selected indices along each stored dimension.
  std::vector<IndexRange> slice;

  /// Returns the element count, as a double because a damaged header could overflow an integer.
  [[nodiscard]] double count_cells() const;

  /// Returns the number of dimensions longer than 1: 0 for a scalar, 1 for a vector, 2 for a
  /// matrix.
  [[nodiscard]] Index get_rank() const;

  /// Returns rows and columns. With more than two dimensions, those of length 1 are dropped,
  /// and all others but the last count as rows.
  [[nodiscard]] Shape get_shape() const;

  /// Returns a text for messages, such as "data.fp (424 x 117 complex)".
  [[nodiscard]] std::string format_summary() const;
};

/// A variable's values in storage order. One of the two matrices is empty.
struct Array {
  ComplexMatrix complex;
  Matrix<double> real;
  /// Whether the matrices hold the transpose of the variable, as they do for a column-major file.
  bool transposed = false;

  Array() = default;
  /// Allocates the real or the complex matrix for `variable`, transposed if `column_major`.
  Array(const Variable& variable, bool column_major);

  /// Returns the matrix as MATLAB or NumPy shows it, or its transpose if `transpose` is set. Data
  /// that are already in that order are moved, not copied.
  ComplexMatrix to_complex_matrix(bool transpose = false) &&;
  Matrix<double> to_real_matrix(bool transpose = false) &&;
};

/// What a file says about its variables besides their values. Each member may be empty.
struct FileMetadata {
  std::vector<double> frequencies_hz;  ///< Of a network analyser's sweep.
  std::vector<std::string> labels;  ///< The headings of a table, or the names of a raster's bands.
  std::optional<std::size_t> empty_line;  ///< The first empty line between the rows of a table.
};

/// Reads one file format. Its errors give only the cause, and `ArrayFile` adds the file name.
class ArrayReader {
 public:
  ArrayReader() = default;
  ArrayReader(const ArrayReader&) = delete;
  ArrayReader& operator=(const ArrayReader&) = delete;
  virtual ~ArrayReader() = default;

  virtual std::vector<Variable> list_variables() = 0;

  /// Reads `variable`, which must come from `list_variables`, be numeric and not be empty.
  /// Throws a MemoryError if temporary buffers would exceed `memory`.
  virtual Array read_variable(const Variable& variable, const MemoryLimit& memory) = 0;

  virtual FileMetadata read_metadata() { return {}; }
};

}  // namespace tessar::io
