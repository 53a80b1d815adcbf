#include "python/bridge.hpp"

#include <bit>
#include <charconv>
#include <cmath>
#include <set>

#include "options/raster/raster_options.hpp"
#include "options/sar/sar_options.hpp"

namespace tessar::python {
namespace {

/// Returns the names of the options that Python sets with True.
std::set<std::string, std::less<>> find_flag_names() {
  sar::ImageOptions image_options;
  calc::CalcOptions calc_options;
  options::OptionTable table(options::add_image_options, image_options);
  options::add_calc_options(table, calc_options);
  std::set<std::string, std::less<>> names;
  for (const options::Option& option : table.get_options()) {
    if (option.type == options::ValueType::flag) names.insert(option.name);
  }
  return names;
}

}  // namespace

std::string format_as_keyword(std::string_view name, std::string_view value) {
  static const std::set<std::string, std::less<>> flag_names = find_flag_names();
  std::string keyword(name == "from" ? "from_" : name);
  std::ranges::replace(keyword, '-', '_');
  if (value.empty()) return keyword + (flag_names.contains(name) ? "=True" : "=");
  double number = 0;
  const bool is_number = std::from_chars(value.begin(), value.end(), number).ptr == value.end();
  return fmt::format("{0}={1}{2}{1}", keyword, is_number && std::isfinite(number) ? "" : "\"",
                     value);
}

nb::object decode_message(std::string_view message) {
  const std::string text = format_option_references(message, format_as_keyword);
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

CellFormat to_cell_format(nb::dlpack::dtype type) {
  using Code = nb::dlpack::dtype_code;
  const auto code = static_cast<Code>(type.code);
  const bool complex = code == Code::Complex;
  const unsigned bits = type.bits / (complex ? 2U : 1U);
  if ((code == Code::Float || complex) && (bits == 32 || bits == 64)) {
    return {bits == 32 ? CellType::f32 : CellType::f64, complex};
  }
  if ((code != Code::Int && code != Code::UInt && code != Code::Bool) || bits < 8 || bits > 64) {
    throw UsageError("an array must contain integers, float32, float64, complex64 or complex128");
  }
  using enum CellType;
  return {(code == Code::Int ? std::array{i8, i16, i32, i64} : std::array{u8, u16, u32, u64})
              .at(std::countr_zero(bits / 8))};
}

}  // namespace tessar::python
