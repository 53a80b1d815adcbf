// The numeric types of raster cells, and conversions of single values.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>

namespace tessar {

/// The numeric type of a cell, or of each part of a complex cell.
/// Operations compute in i32, i64, u64, f32 and f64, with booleans in u8. The other types occur
/// only in storage.
enum class CellType : std::uint8_t { u8, i8, u16, i16, u32, i32, u64, i64, f32, f64 };

/// Holds every value of every cell type exactly.
using ScalarValue = long double;
static_assert(std::numeric_limits<ScalarValue>::digits >= 64);

/// Returns `visitor(T{})`, where T is the C++ type of `type`.
template <class Visitor>
constexpr auto visit_cell_type(CellType type, const Visitor& visitor) {
  // NOLINTBEGIN(bugprone-branch-clone)
  switch (type) {
    case CellType::u8:
      return visitor(std::uint8_t{});
    case CellType::i8:
      return visitor(std::int8_t{});
    case CellType::u16:
      return visitor(std::uint16_t{});
    case CellType::i16:
      return visitor(std::int16_t{});
    case CellType::u32:
      return visitor(0U);
    case CellType::i32:
      return visitor(0);
    case CellType::u64:
      return visitor(0ULL);
    case CellType::i64:
      return visitor(0LL);
    case CellType::f32:
      return visitor(0.0F);
    default:
      return visitor(0.0);
  }
  // NOLINTEND(bugprone-branch-clone)
}

/// Returns the CellType of the C++ type T.
template <class T>
constexpr CellType get_cell_type() {
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? CellType::f32 : CellType::f64;
  const int width = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 2 : sizeof(T) == 4 ? 4 : 6;
  return static_cast<CellType>(width + (std::is_signed_v<T> ? 1 : 0));
}

constexpr bool is_floating_point(CellType type) { return type >= CellType::f32; }

/// Returns the size of one value of `type`, in bytes.
constexpr int get_type_size(CellType type) {
  return visit_cell_type(type, [](auto zero) { return static_cast<int>(sizeof zero); });
}

/// Returns the lowest finite value of `type`; for a signed type it is negative.
constexpr ScalarValue get_type_min(CellType type) {
  return visit_cell_type(type,
                         []<class T>(T) { return ScalarValue(std::numeric_limits<T>::lowest()); });
}

constexpr ScalarValue get_type_max(CellType type) {
  return visit_cell_type(type,
                         []<class T>(T) { return ScalarValue(std::numeric_limits<T>::max()); });
}

/// Returns `value` as `type` stores it, or nothing if an integer type cannot represent it exactly
/// or it overflows a floating-point type.
std::optional<ScalarValue> try_convert_value(CellType type, ScalarValue value);

/// Returns the bits of `value` in `type`, zero-extended. `decode_cell` is the inverse.
std::uint64_t encode_cell(CellType type, ScalarValue value);
ScalarValue decode_cell(CellType type, std::uint64_t bits);

/// Sets `count` consecutive cells of `type` to `value`.
void fill_cells(std::byte* cells, std::ptrdiff_t count, CellType type, ScalarValue value);

/// Returns the shortest decimal text that identifies `value` in `type`.
std::string format_cell_value(CellType type, ScalarValue value);

/// The memory format of a band's cells. A complex cell stores its real part first.
struct CellFormat {
  CellType type = CellType::u8;
  bool complex = false;

  [[nodiscard]] constexpr int get_cell_bytes() const {
    return get_type_size(type) * (complex ? 2 : 1);
  }

  /// Returns GDAL's name for the format, such as "CFloat32".
  [[nodiscard]] std::string get_name() const;
  bool operator==(const CellFormat&) const = default;
};

}  // namespace tessar
