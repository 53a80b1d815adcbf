// Reads and writes MATLAB files with matio.
#include <fmt/format.h>
#include <hdf5.h>
#include <matio.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <utility>

#include "core/cell_type.hpp"
#include "core/error.hpp"
#include "core/matrix_ops.hpp"

#include "io/arrays/readers.hpp"
#include "io/arrays/writers.hpp"
#include "io/files/paths.hpp"

namespace tessar::io {
namespace {

using MatFile = std::unique_ptr<mat_t, decltype([](mat_t* file) { Mat_Close(file); })>;
using MatValue = std::unique_ptr<matvar_t, decltype([](matvar_t* value) { Mat_VarFree(value); })>;

/// Returns and clears the last error that matio logged. It reports some failures only in its log.
std::string consume_matio_error() {
  thread_local std::string message;
  Mat_LogInitFunc("", [](int level, auto* text) {  // `text` is const in later versions.
    if ((level & (MATIO_LOG_LEVEL_ERROR | MATIO_LOG_LEVEL_CRITICAL)) != 0) message = text;
  });
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  return std::exchange(message, {});
}

/// Returns a `Variable` called `name` with the dimensions and element kind of `value`.
Variable describe_mat_value(const matvar_t& value, std::string name) {
  Variable variable{std::move(name)};
  if (value.dims != nullptr) variable.dimensions.assign(value.dims, value.dims + value.rank);
  if (value.class_type >= MAT_C_SPARSE && value.class_type <= MAT_C_UINT64) {
    variable.kind = value.isComplex != 0 ? Variable::Kind::complex : Variable::Kind::real;
  }
  return variable;
}

using MatVisitor = std::function<void(const matvar_t&, const Variable&)>;

/// Calls `visit` for each array nested in `value`, with its MATLAB name, such as runs(2).echo.
// NOLINTNEXTLINE(misc-no-recursion): check_mat_layout bounds the depth
void visit_arrays(matvar_t* value, const std::string& name, const MatVisitor& visit) {
  if (value == nullptr) return;
  const Variable variable = describe_mat_value(*value, name);
  const bool is_struct = value->class_type == MAT_C_STRUCT;
  if (!is_struct && value->class_type != MAT_C_CELL) return visit(*value, variable);
  const unsigned fields = is_struct ? Mat_VarGetNumberOfFields(value) : 1;
  if (value->data == nullptr || fields == 0) return;

  const auto count = static_cast<int>(variable.count_cells());
  for (int i = 0; i < count; ++i) {
    if (!is_struct) {
      visit_arrays(Mat_VarGetCell(value, i), fmt::format("{}{{{}}}", name, i + 1), visit);
    }
    const std::string element = count > 1 ? fmt::format("{}({})", name, i + 1) : name;
    for (unsigned field = 0; is_struct && field < fields; ++field) {
      visit_arrays(Mat_VarGetStructFieldByIndex(value, field, i),
                   fmt::format("{}.{}", element, Mat_VarGetStructFieldnames(value)[field]), visit);
    }
  }
}

/// Returns value number `index` of `data`, which is a split complex array of `T`.
template <class T>
Sample get_split_value(const void* data, std::size_t index) {
  const auto& parts = *static_cast<const mat_complex_split_t*>(data);
  return {static_cast<float>(static_cast<const T*>(parts.Re)[index]),
          static_cast<float>(static_cast<const T*>(parts.Im)[index])};
}

/// Returns the column-major offset of each stored value of `sparse`, whose transpose has
/// `transposed_shape`. Throws an IoError if its indices are inconsistent.
std::vector<std::size_t> list_sparse_offsets(const mat_sparse_t& sparse, Shape transposed_shape) {
  const auto [column_count, row_count] = transposed_shape;
  const auto check_index = [](bool is_valid) {
    if (!is_valid) throw IoError("the file is damaged: a sparse matrix has invalid indices");
  };
  check_index(std::cmp_equal(sparse.njc, column_count + 1) && sparse.jc != nullptr &&
              sparse.jc[0] == 0);
  std::vector<std::size_t> offsets;
  for (Index column = 0; column < column_count; ++column) {
    const std::size_t end = sparse.jc[column + 1];
    check_index(end >= offsets.size() && end <= sparse.nir && end <= sparse.ndata);
    while (offsets.size() < end) {
      check_index(std::cmp_less(sparse.ir[offsets.size()], row_count));
      offsets.push_back(column * row_count + sparse.ir[offsets.size()]);
    }
  }
  return offsets;
}

/// Copies the values of `value`, whose stored type is `T`, into `array`.
template <class T>
void convert_values(const matvar_t& value, Array& array) {
  const bool is_complex = value.isComplex != 0;
  if (value.class_type == MAT_C_SPARSE) {
    const auto& sparse = *static_cast<const mat_sparse_t*>(value.data);
    const std::vector<std::size_t> offsets = list_sparse_offsets(
        sparse, is_complex ? array.complex.get_shape() : array.real.get_shape());
    for (std::size_t i = 0; i < offsets.size(); ++i) {
      if (is_complex) {
        array.complex.data()[offsets[i]] = get_split_value<T>(sparse.data, i);
      } else {
        array.real.data()[offsets[i]] = static_cast<double>(static_cast<const T*>(sparse.data)[i]);
      }
    }
  } else if (is_complex) {
    const std::span cells = array.complex.get_cells();
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = get_split_value<T>(value.data, i);
  } else {
    std::copy_n(static_cast<const T*>(value.data), array.real.get_cells().size(),
                array.real.data());
  }
}

/// Converts the numbers that matio has read into `value` to an `Array` shaped like `variable`.
Array to_array(const matvar_t& value, const Variable& variable) {
  using enum CellType;
  static const std::map<matio_types, CellType> cell_types{
      {MAT_T_DOUBLE, f64}, {MAT_T_SINGLE, f32}, {MAT_T_INT8, i8},   {MAT_T_UINT8, u8},
      {MAT_T_INT16, i16},  {MAT_T_UINT16, u16}, {MAT_T_INT32, i32}, {MAT_T_UINT32, u32},
      {MAT_T_INT64, i64},  {MAT_T_UINT64, u64}};
  if (!cell_types.contains(value.data_type)) {
    throw IoError("{} has values of an unknown type", variable.name);
  }
  Array array(variable, true);
  visit_cell_type(cell_types.at(value.data_type),
                  [&]<class T>(T) { convert_values<T>(value, array); });
  return array;
}

/// Reads MAT files of version 4 or 5 with matio. Arrays in structs and cells are variables too.
class MatReader final : public ArrayReader {
 public:
  explicit MatReader(const std::filesystem::path& path) {
    check_mat_layout(path);
    consume_matio_error();
    file_.reset(Mat_Open(path.c_str(), MAT_ACC_RDONLY));
    if (!file_) throw IoError("not a MAT file, or one that is truncated");
  }

  std::vector<Variable> list_variables() override {
    std::vector<Variable> variables;
    while (const MatValue root{Mat_VarReadNextInfo(file_.get())}) {
      if (root->name == nullptr) continue;
      double& bytes = variable_bytes_[root->name];
      visit_arrays(root.get(), root->name, [&](const matvar_t& value, const Variable& variable) {
        variables.push_back(variable);
        if (variable.kind == Variable::Kind::other) return;
        const auto part_bytes = static_cast<double>(Mat_SizeOfClass(value.class_type));
        bytes += variable.count_cells() * part_bytes * (value.isComplex != 0 ? 2 : 1);
      });
    }
    return variables;
  }

  Array read_variable(const Variable& variable, const MemoryLimit& memory) override {
    // matio reads an entire struct or cell array at once.
    const std::string root = variable.name.substr(0, variable.name.find_first_of(".({"));
    memory.require_bytes(variable_bytes_[root] + variable.count_cells() * sizeof(Sample),
                         variable.format_summary());
    consume_matio_error();
    if (!cached_ || cached_->name != root) cached_.reset(Mat_VarRead(file_.get(), root.c_str()));
    Array array;
    const std::string message = consume_matio_error();
    visit_arrays(cached_.get(), root, [&](const matvar_t& value, const Variable& nested) {
      if (nested.name == variable.name && value.data != nullptr) array = to_array(value, nested);
    });
    if (!message.empty() || (array.complex.empty() && array.real.empty())) {
      throw IoError("{} is damaged: {}", variable.name,
                    message.empty() ? "it has no values" : message);
    }
    if (root == variable.name) cached_.reset();
    return array;
  }

 private:
  MatFile file_;
  MatValue cached_;  ///< The last struct, whose other fields are often read next.
  /// The size of the numeric data in each top-level variable, by name.
  std::map<std::string, double> variable_bytes_;
};

/// A variable to write, whose `data` is column-major and in matio's representation.
struct MatOutput {
  std::string name;
  std::vector<std::size_t> dimensions;
  matio_classes kind;
  matio_types type;
  void* data;
  int flags;

  [[nodiscard]] std::size_t count_bytes() const {
    const std::size_t cell_bytes = Mat_SizeOf(type) * ((flags & MAT_F_COMPLEX) != 0 ? 2 : 1);
    return std::ranges::fold_left(dimensions, cell_bytes, std::multiplies{});
  }
};

/// Writes a MAT file with `variables`, of which the first is the largest.
void write_mat_variables(const std::filesystem::path& path, std::vector<MatOutput> variables) {
  // Version 5 is the most portable, but limits a variable to 2 GiB.
  const std::size_t bytes = variables.front().count_bytes();
  const mat_ft version = bytes < (1U << 31U) - 1024 ? MAT_FT_MAT5 : MAT_FT_MAT73;
  consume_matio_error();
  errno = 0;
  MatFile file(Mat_CreateVer(path.c_str(), nullptr, version));
  bool written = file != nullptr;
  for (auto& [name, dimensions, kind, type, data, flags] : variables) {
    const MatValue value(Mat_VarCreate(name.c_str(), kind, type,
                                       static_cast<int>(dimensions.size()), dimensions.data(), data,
                                       flags | MAT_F_DONT_COPY_DATA));
    written = written && value && Mat_VarWrite(file.get(), value.get(), MAT_COMPRESSION_NONE) == 0;
  }
  file.reset();
  // matio ignores the result of fwrite, so the file is verified by reading it back.
  const std::string cause = get_errno_message();
  try {
    if (!written || file_size(path) < bytes ||
        open_mat(path)->list_variables().size() != variables.size()) {
      throw IoError("no variable");
    }
  } catch (const Error&) {
    throw IoError("cannot write: {}", cause);
  }
}

/// Stores the real parts of `cells` in row 0 of `split` and the imaginary parts in row 1, from
/// column `first` on. `cells` is row-major with `dimensions`, and is stored in column-major order.
void split_complex_cells(const Sample* cells, std::span<const Index> dimensions, Index first,
                         Matrix<float>& split) {
  const Index column_count = dimensions.back();
  const Index row_count = dimensions[dimensions.size() - 2];
  const Index layer_count = dimensions.size() > 2 ? dimensions.front() : 1;
  constexpr Index block = 16;
  for_each_index(ceil_div(column_count, block), block * row_count * layer_count, [&](Index band) {
    const Index end_column = std::min(column_count, (band + 1) * block);
    for (Index line = 0; line < row_count * layer_count; ++line) {
      const Sample* row =
          cells + (line % layer_count * row_count + line / layer_count) * column_count;
      for (Index column = band * block; column < end_column; ++column) {
        const Index offset = first + column * row_count * layer_count + line;
        split(0, offset) = row[column].real();
        split(1, offset) = row[column].imag();
      }
    }
  });
}

}  // namespace

std::unique_ptr<ArrayReader> open_mat(const std::filesystem::path& path) {
  if (is_hdf5_mat(path)) return open_hdf5(path, true);
  return std::make_unique<MatReader>(path);
}

void write_mat(const std::filesystem::path& path, const LabelledArrays& arrays) {
  const Index cell_count = arrays.frames.front().get_shape().count_cells();
  Matrix<float> split({2, std::ssize(arrays.frames) * cell_count});
  for (Index i = 0; i < std::ssize(arrays.frames); ++i) {
    split_complex_cells(arrays.frames[i].data(), arrays.dimensions, i * cell_count, split);
  }
  std::vector<std::size_t> dimensions(arrays.dimensions.begin(), arrays.dimensions.end());
  if (arrays.frames.size() > 1) dimensions.push_back(arrays.frames.size());
  mat_complex_split_t parts{split.get_row(0).data(), split.get_row(1).data()};
  std::vector<MatOutput> variables{
      {arrays.name, dimensions, MAT_C_SINGLE, MAT_T_SINGLE, &parts, MAT_F_COMPLEX}};
  auto axes = arrays.axes;
  for (auto& [name, values] : axes) {
    variables.push_back({name, {1, values.size()}, MAT_C_DOUBLE, MAT_T_DOUBLE, values.data(), 0});
  }
  write_mat_variables(path, std::move(variables));
}

void write_mat(const std::filesystem::path& path, const Mask& matrix, const std::string& name) {
  Mask columns = transpose_matrix(matrix);
  const std::vector dimensions{static_cast<std::size_t>(matrix.get_row_count()),
                               static_cast<std::size_t>(matrix.get_column_count())};
  write_mat_variables(
      path, {{name, dimensions, MAT_C_UINT8, MAT_T_UINT8, columns.data(), MAT_F_LOGICAL}});
}

}  // namespace tessar::io
