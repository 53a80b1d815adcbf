// Detects the format of a matrix file, and selects a variable in it.
#include "io/arrays/array_file.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <fstream>
#include <utility>

#include "core/error.hpp"
#include "core/shared_library.hpp"
#include "core/text.hpp"
#include "io/arrays/array_slices.hpp"
#include "io/arrays/gdal_arrays.hpp"
#include "io/arrays/readers.hpp"
#include "io/arrays/sweep_file.hpp"
#include "io/arrays/writers.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

/// Loads the module "gdal" on the first call, and returns its matrix reading and writing functions.
const GdalArrayFunctions& load_gdal() {
  static const auto* const functions =
      TESSAR_FUNCTION(SharedLibrary::load_module("gdal"), tessar_gdal_arrays_1)();
  return *functions;
}

/// Returns N for a Touchstone `extension` of the form .sNp, and otherwise 0.
Index parse_port_count(std::string_view extension) {
  if (!extension.starts_with(".s")) return 0;
  Index count = 0;
  const char* end = std::from_chars(extension.begin() + 2, extension.end(), count).ptr;
  return std::string_view(end, extension.end()) == "p" ? count : 0;
}

ArrayFormat infer_format_from_extension(const std::string& path) {
  const std::string extension = get_extension(path);
  if (extension == ".ts" || parse_port_count(extension) > 0) return ArrayFormat::touchstone;
  if (extension == ".npy") return ArrayFormat::npy;
  if (extension == ".npz") return ArrayFormat::npz;
  if (extension == ".mat") return ArrayFormat::mat;
  if (extension == ".h5" || extension == ".hdf5" || extension == ".he5") return ArrayFormat::hdf5;
  if (extension == ".csv" || extension == ".tsv" || extension == ".txt") return ArrayFormat::csv;
  return ArrayFormat::raster;
}

/// Returns the format that the first bytes of `file` identify, or otherwise its extension.
ArrayFormat detect_format(const std::filesystem::path& file) {
  std::string signature(8, '\0');
  std::ifstream(file, std::ios::binary).read(signature.data(), std::ssize(signature));
  if (signature.starts_with("\x93NUMPY")) return ArrayFormat::npy;
  if (signature.starts_with("MATLAB 5") || signature.starts_with("MATLAB 7")) {
    return ArrayFormat::mat;
  }
  if (signature.starts_with("\x89HDF")) return ArrayFormat::hdf5;
  return infer_format_from_extension(file);
}

/// Returns whether only GDAL can open `path`: a virtual raster, a connection string such as
/// NETCDF:file.nc:variable, or a directory such as a Zarr store.
bool requires_gdal(const std::string& path) {
  if (is_virtual_path(path)) return infer_format_from_extension(path) == ArrayFormat::raster;
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) return true;
  return is_gdal_name(path) && !exists(path);
}

std::unique_ptr<ArrayReader> open_local_file(const std::filesystem::path& path, ArrayFormat format,
                                             const MemoryLimit& memory) {
  if (format == ArrayFormat::npy) return open_npy(path);
  if (format == ArrayFormat::npz) return open_npz(path);
  if (format == ArrayFormat::mat) return open_mat(path);
  if (format == ArrayFormat::hdf5) return open_hdf5(path);
  if (format == ArrayFormat::touchstone) {
    return open_sweep(
        parse_touchstone(read_text(path, memory), parse_port_count(get_extension(path))));
  }
  return format == ArrayFormat::csv ? open_csv(path, memory) : load_gdal().open_raster(path);
}

/// Returns whether `variable` is a non-empty numeric array whose rank and element type fit `kind`.
bool has_kind(const Variable& variable, ArrayKind kind) {
  if (variable.kind == Variable::Kind::other || variable.count_cells() == 0) return false;
  if (kind == ArrayKind::any_array) return true;
  const bool is_complex = variable.kind == Variable::Kind::complex;
  return variable.get_rank() <= (kind == ArrayKind::real_vector ? 1 : 2) &&
         (kind == ArrayKind::matrix || is_complex == (kind == ArrayKind::complex_matrix));
}

std::string_view get_kind_name(ArrayKind kind) {
  constexpr std::array nouns{"complex matrix", "matrix", "real matrix", "list of real numbers",
                             "numeric array"};
  return nouns.at(std::to_underlying(kind));
}

}  // namespace

std::string format_variables(std::vector<Variable> variables) {
  constexpr std::size_t max_listed = 12;
  if (variables.empty()) return "nothing";
  std::ranges::stable_sort(variables, std::greater{}, [](const Variable& variable) {
    return variable.kind == Variable::Kind::other ? -1 : variable.count_cells();
  });
  std::vector<std::string> texts;
  for (std::size_t i = 0; i < std::min(max_listed, variables.size()); ++i) {
    texts.push_back(variables[i].format_summary());
  }
  if (variables.size() > max_listed) {
    texts.push_back(fmt::format("and {} more", variables.size() - max_listed));
  }
  return fmt::format("{}", fmt::join(texts, ", "));
}

ArrayFile::ArrayFile(std::string path, const MemoryLimit& memory, const NamedArrayViews& views)
    : path_(std::move(path)), memory_(memory) {
  add_error_context(path_, [&] {
    if (views.contains(path_)) {
      reader_ = open_array_view(views.at(path_));
    } else if (requires_gdal(path_)) {
      format_ = ArrayFormat::raster;
      reader_ = load_gdal().open_raster(path_);
    } else {
      // Readers keep their file open, so a downloaded copy may be removed afterwards.
      const LocalFile file(path_);
      format_ = detect_format(file.get_path());
      reader_ = open_local_file(file.get_path(), format_, memory);
    }
    variables_ = reader_->list_variables();
  });
}

const Variable* ArrayFile::find_variable(std::string_view name) const {
  if (name.starts_with('/')) name.remove_prefix(1);
  const auto entry = std::ranges::find(variables_, name, &Variable::name);
  if (entry != variables_.end()) return &*entry;
  const auto matches_name = [&](const Variable& variable) {
    return to_lower_case(variable.name) == to_lower_case(name);
  };
  return std::ranges::count_if(variables_, matches_name) == 1
             ? &*std::ranges::find_if(variables_, matches_name)
             : nullptr;
}

Variable ArrayFile::select_variable(std::string_view name, ArrayKind kind,
                                    std::string_view option) const {
  if (!name.empty()) {
    const std::size_t split = find_variable(name) != nullptr ? name.size() : find_subscripts(name);
    const bool is_implied = split < name.size() && variables_.size() == 1 &&
                            (split == 0 || variables_.front().name.empty());
    const Variable* stored = is_implied ? variables_.data() : find_variable(name.substr(0, split));
    if (stored == nullptr) {
      throw UsageError("{} has no variable '{}'; it holds {}", path_, name.substr(0, split),
                       format_variables(variables_));
    }
    Variable variable = add_error_context(path_, [&] {
      return split < name.size() ? slice_variable(*stored, name.substr(split)) : *stored;
    });
    if (!has_kind(variable, kind)) {
      throw UsageError("{}: {} is not a {}", path_, variable.format_summary(), get_kind_name(kind));
    }
    return variable;
  }
  if (variables_.size() == 1 && has_kind(variables_.front(), kind)) return variables_.front();

  const Index rank = kind == ArrayKind::real_vector ? 1 : 2;
  std::vector<Variable> candidates;
  std::ranges::copy_if(variables_, std::back_inserter(candidates), [&](const Variable& v) {
    return has_kind(v, kind) && v.get_rank() == rank;
  });
  if (candidates.size() == 1) return candidates.front();
  if (candidates.empty()) {
    throw IoError("{} has no {}; it holds {}", path_, get_kind_name(kind),
                  format_variables(variables_));
  }
  throw UsageError("{} has more than one {}: {}; pick one with {}", path_, get_kind_name(kind),
                   format_variables(candidates), option);
}

Array ArrayFile::read_variable(const Variable& variable) {
  return add_error_context(path_, [&] {
    const Variable& stored = variable.slice.empty()
                                 ? variable
                                 : *std::ranges::find(variables_, variable.name, &Variable::name);
    const bool may_be_copied = !variable.slice.empty() || variable.get_rank() > 2;
    memory_.require_bytes(
        (stored.count_cells() + (may_be_copied ? variable.count_cells() : 0)) * sizeof(Sample),
        stored.format_summary());
    Array array = reader_->read_variable(stored, memory_);
    if (variable.slice.empty() && !(may_be_copied && array.transposed)) return array;
    return copy_slice(array, stored, variable);
  });
}

std::string extract_variable_name(const std::string& source) {
  return source.substr(std::min(source.size(), extract_file_path(source).size() + 1));
}

Array read_array(const std::string& source, ArrayKind kind, const MemoryLimit& memory,
                 const NamedArrayViews& views) {
  ArrayFile file(extract_file_path(source), memory, views);
  return file.read_variable(
      file.select_variable(extract_variable_name(source), kind, file.get_path() + ":NAME"));
}

void check_array_extension(const std::string& path) {
  const std::string extension = get_extension(path);
  if (extension != ".npy" && extension != ".mat" && extension != ".tif" && extension != ".tiff") {
    throw UsageError(
        "{}: the name must end in .tif, .npy or .mat{}", path,
        extension == ".png" ? "; " + option_reference("preview") + " writes a PNG image" : "");
  }
}

void write_labelled_arrays(const std::filesystem::path& path, const LabelledArrays& arrays) {
  const ArrayFormat format = infer_format_from_extension(path);
  if (format == ArrayFormat::npz) return write_npz(path, arrays);
  format == ArrayFormat::mat ? write_mat(path, arrays) : write_npy(path, arrays);
}

void write_array(const std::filesystem::path& path, const ComplexMatrix& matrix,
                 const std::string& name, const std::optional<MatrixCoordinates>& coordinates) {
  const ArrayFormat format = infer_format_from_extension(path);
  if (format == ArrayFormat::npy) return write_npy(path, matrix);
  if (format == ArrayFormat::mat) {
    const Shape shape = matrix.get_shape();
    return write_mat(path, LabelledArrays{name, {&matrix, 1}, {shape.rows, shape.columns}});
  }
  load_gdal().write_complex_tiff(path, matrix, coordinates);
}

void write_array(const std::filesystem::path& path, const Mask& matrix, const std::string& name) {
  const ArrayFormat format = infer_format_from_extension(path);
  if (format == ArrayFormat::npy) return write_npy(path, matrix);
  if (format == ArrayFormat::mat) return write_mat(path, matrix, name);
  load_gdal().write_mask_tiff(path, matrix, {});
}

}  // namespace tessar::io
