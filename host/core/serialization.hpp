// Serializes values with cereal. All ranks must have the same version of Tessar and byte order.
#pragma once

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/complex.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

#include "core/cell_type.hpp"
#include "core/grid.hpp"
#include "core/payload.hpp"

/// Makes the aggregate `Type` serializable; use it in the type's namespace. It does not compile
/// unless it lists one name per member, so a new member cannot be omitted.
// NOLINTBEGIN(bugprone-macro-parentheses): Type is a type's name
#define TESSAR_SERIALIZABLE(Type, ...)             \
  template <class Archive>                         \
  void serialize(Archive& archive, Type& packed) { \
    auto& [__VA_ARGS__] = packed;                  \
    archive(__VA_ARGS__);                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace tessar {

TESSAR_SERIALIZABLE(CellFormat, type, complex)
TESSAR_SERIALIZABLE(Shape, rows, columns)
TESSAR_SERIALIZABLE(Window, row, column, shape)

/// cereal calls `save` and `load` to serialize a Matrix.
template <class Archive, class T>
void save(Archive& archive, const Matrix<T>& matrix) {
  archive(matrix.get_shape(), cereal::binary_data(matrix.data(), matrix.get_cells().size_bytes()));
}

template <class Archive, class T>
void load(Archive& archive, Matrix<T>& matrix) {
  Shape shape;
  archive(shape);
  matrix = shape.count_cells() > 0 ? Matrix<T>(shape) : Matrix<T>();
  archive(cereal::binary_data(matrix.data(), matrix.get_cells().size_bytes()));
}

template <class... Values>
std::string serialize_values(const Values&... values) {
  std::ostringstream stream;
  cereal::BinaryOutputArchive{stream}(values...);
  return std::move(stream).str();
}

/// Reads `values`, in order, from the `bytes` that `serialize_values` returned.
template <class... Values>
void deserialize_into(std::string_view bytes, Values&... values) {
  // An istringstream would copy the bytes.
  struct Buffer : std::streambuf {
    Buffer(char* first, std::size_t size) { setg(first, first, first + size); }
  } buffer(const_cast<char*>(bytes.data()), bytes.size());  // NOLINT(*-const-cast): only read
  std::istream stream(&buffer);
  cereal::BinaryInputArchive{stream}(values...);
}

template <class Value>
Value deserialize_as(std::string_view bytes) {
  Value value{};
  deserialize_into(bytes, value);
  return value;
}

}  // namespace tessar
