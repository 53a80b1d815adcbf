#include "core/cell_type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace tessar {

std::optional<ScalarValue> try_convert_value(CellType type, ScalarValue value) {
  if (is_floating_point(type)) {
    const ScalarValue rounded = decode_cell(type, encode_cell(type, value));
    return std::isinf(rounded) && !std::isinf(value) ? std::nullopt : std::optional(rounded);
  }
  const bool is_in_range = value >= get_type_min(type) && value <= get_type_max(type);
  return is_in_range && value == std::floor(value) ? std::optional(value) : std::nullopt;
}

std::uint64_t encode_cell(CellType type, ScalarValue value) {
  return visit_cell_type(type, [&]<class T>(T) {
    const auto cell = static_cast<T>(value);
    std::uint64_t bits = 0;
    std::memcpy(&bits, &cell, sizeof cell);
    return bits;
  });
}

ScalarValue decode_cell(CellType type, std::uint64_t bits) {
  return visit_cell_type(type, [&](auto cell) -> ScalarValue {
    std::memcpy(&cell, &bits, sizeof cell);
    return cell;
  });
}

void fill_cells(std::byte* cells, std::ptrdiff_t count, CellType type, ScalarValue value) {
  visit_cell_type(type, [&]<class T>(T) {
    std::fill_n(reinterpret_cast<T*>(cells), count, static_cast<T>(value));
  });
}

std::string format_cell_value(CellType type, ScalarValue value) {
  if (std::isnan(value)) return "nan";
  return visit_cell_type(type,
                         [&]<class T>(T) { return fmt::format("{}", +static_cast<T>(value)); });
}

std::string CellFormat::get_name() const {
  constexpr std::array names{"Byte",  "Int8",   "UInt16", "Int16",   "UInt32",
                             "Int32", "UInt64", "Int64",  "Float32", "Float64"};
  return std::string(complex ? "C" : "") + names.at(static_cast<std::size_t>(type));
}

}  // namespace tessar
