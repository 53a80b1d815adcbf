// Reads and writes matrices in all supported formats, at local or GDAL virtual paths.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/axis_scale.hpp"
#include "io/arrays/array_view.hpp"

namespace tessar::io {

/// The kind of variable that a caller expects. Only `any_array` may have more than two dimensions.
enum class ArrayKind : std::uint8_t { complex_matrix, matrix, real_matrix, real_vector, any_array };

enum class ArrayFormat : std::uint8_t { npy, npz, mat, hdf5, csv, touchstone, raster };

/// An open file of matrices: NPY, NPZ, MAT, HDF5, CSV, Touchstone or a raster that GDAL reads.
class ArrayFile {
 public:
  /// Detects the format from the file's signature, or otherwise from its extension. If `path` is a
  /// key of `views`, that array is read instead of a file. Throws an IoError on failure.
  ArrayFile(std::string path, const MemoryLimit& memory, const NamedArrayViews& views = {});

  [[nodiscard]] const std::string& get_path() const { return path_; }
  /// Returns the file's format. An array in memory counts as NPY.
  [[nodiscard]] ArrayFormat get_format() const { return format_; }
  [[nodiscard]] const std::vector<Variable>& get_variables() const { return variables_; }
  [[nodiscard]] std::size_t get_variable_count() const { return variables_.size(); }

  [[nodiscard]] FileMetadata read_metadata() const { return reader_->read_metadata(); }

  /// Returns the variable `name`, or null if the file does not have it. Letter case counts only
  /// where it tells two variables apart.
  [[nodiscard]] const Variable* find_variable(std::string_view name) const;

  /// Returns the variable `name`, or, if that is empty, the only variable of `kind`. `name` may end
  /// in the subscripts of `slice_variable`.
  /// Otherwise throws an error that lists the variables, and names `option` as the way to select
  /// one.
  [[nodiscard]] Variable select_variable(std::string_view name, ArrayKind kind,
                                         std::string_view option) const;

  /// Reads `variable`; one with more than two dimensions is returned in row-major order.
  /// Throws a MemoryError if it exceeds the memory limit, and an IoError if it is
  /// damaged.
  Array read_variable(const Variable& variable);

 private:
  std::string path_;
  MemoryLimit memory_;
  ArrayFormat format_ = ArrayFormat::npy;
  std::unique_ptr<ArrayReader> reader_;
  std::vector<Variable> variables_;
};

/// Formats `variables` for a message, the largest first.
std::string format_variables(std::vector<Variable> variables);

/// Returns the VARIABLE of a `source` that has the form FILE:VARIABLE, or "" for FILE alone.
std::string extract_variable_name(const std::string& source);

/// Reads the array that `source` names as FILE or FILE:VARIABLE.
Array read_array(const std::string& source, ArrayKind kind, const MemoryLimit& memory,
                 const NamedArrayViews& views = {});

/// The coordinates of a matrix's rows and columns, for the formats that can store them.
struct MatrixCoordinates {
  AxisScale rows;
  AxisScale columns;
};

/// Throws a UsageError unless `write_array` supports the extension of `path`.
void check_array_extension(const std::string& path);

/// Writes a .npy, .mat or .tif file. `name` is the variable's name in a .mat file.
void write_array(const std::filesystem::path& path, const ComplexMatrix& matrix,
                 const std::string& name, const std::optional<MatrixCoordinates>& coordinates = {});
void write_array(const std::filesystem::path& path, const Mask& matrix, const std::string& name);

}  // namespace tessar::io
