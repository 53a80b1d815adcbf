// Implements the rules for missing data and packing of CF, NetCDF and HDF4.
#include "io/cf/cell_encoding.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/error.hpp"
#include "core/text.hpp"

namespace tessar::cf {
namespace {

constexpr ScalarValue no_limit = std::numeric_limits<ScalarValue>::infinity();

/// Returns `type` with the signedness that the attribute _Unsigned gives.
CellType apply_signedness(CellType type, const Attributes& attributes) {
  const std::string flag = to_lower_case(get_attribute_text(attributes, "_Unsigned"));
  if (is_floating_point(type) || (flag != "true" && flag != "false")) return type;
  // CellType lists each unsigned type directly before the signed type of its size.
  return static_cast<CellType>(static_cast<int>(type) / 2 * 2 + (flag == "false" ? 1 : 0));
}

/// Returns the value that the bits of `value` have in `type`, if it was written with the opposite
/// signedness. Other values are returned unchanged.
ScalarValue wrap_to_type(ScalarValue value, CellType type) {
  if (is_floating_point(type)) return value;
  const ScalarValue period = get_type_max(type) - get_type_min(type) + 1;
  if (value < get_type_min(type) && value >= -period / 2) return value + period;
  return value > get_type_max(type) && value < period ? value - period : value;
}

/// Returns the multiplier that the scale_factor of an HDF4 variable stands for. Some MODIS products
/// store a divisor there, which is always a power of ten.
double resolve_hdf4_scale(double factor, const Attributes& attributes) {
  if (factor < 10 || std::pow(10.0, std::round(std::log10(factor))) != factor) return factor;
  const std::string product = get_attribute_text(attributes, "SHORTNAME");
  if (product.starts_with("MOD13") || product.starts_with("MYD13") ||
      is_listed_name(get_attribute_text(attributes, "units"), " ndvi evi evi2 reflectance ")) {
    return 1 / factor;
  }
  throw UsageError("its HDF4 scale_factor of {} may be a divisor or a multiplier; give {} or {}",
                   factor, option_reference("input", fmt::format("NAME:scale={}", 1 / factor)),
                   option_reference("input", fmt::format("NAME:scale={}", factor)));
}

/// Returns the valid range in stored values, or nothing if it excludes no value or all of them.
std::optional<std::array<ScalarValue, 2>> read_valid_range(const Attributes& attributes,
                                                           const CellEncoding& encoding,
                                                           bool may_wrap) {
  const CellType type = encoding.format.type;
  std::array range{-no_limit, no_limit};
  bool has_float_limits = false;
  const bool has_pair = get_attribute_numbers(attributes, "valid_range").size() == 2;
  for (std::size_t end = 0; end < 2; ++end) {
    const std::string name =
        has_pair ? "valid_range" : std::array{"valid_min", "valid_max"}.at(end);
    const std::vector<ScalarValue> numbers = get_attribute_numbers(attributes, name);
    if (numbers.empty()) continue;
    const Attribute& attribute = attributes.at(name);
    const ScalarValue number = numbers[has_pair ? end : 0];
    const bool is_float = !attribute.numbers.empty() && is_floating_point(attribute.type);
    has_float_limits = has_float_limits || is_float;
    const ScalarValue limit = may_wrap && !is_float ? wrap_to_type(number, type) : number;
    range.at(end) = try_convert_value(type, limit).value_or(limit);
  }
  if (!is_floating_point(type)) {
    // netCDF4 and GDAL ignore limits that integer cells cannot equal.
    if (range[0] != std::floor(range[0]) || range[1] != std::floor(range[1])) return std::nullopt;
    // CF requires the stored type. Floating-point limits are physical values if, when packed, they
    // are of the magnitude of the stored type.
    std::array packed = range;
    for (ScalarValue& limit : packed) {
      limit = std::round((limit - encoding.offset) / encoding.scale);
    }
    const auto fits_type = [&](ScalarValue limit) {
      return std::isinf(limit) || std::abs(limit) <= 2 * get_type_max(type);
    };
    if (has_float_limits && std::ranges::all_of(packed, fits_type)) {
      range = {std::ranges::min(packed), std::ranges::max(packed)};
    }
  }
  range = {std::max(range[0], get_type_min(type)), std::min(range[1], get_type_max(type))};
  if (!(range[0] <= range[1]) || range == std::array{get_type_min(type), get_type_max(type)}) {
    return std::nullopt;
  }
  return range;
}

/// Returns the distinct missing values that cells can equal, with the _FillValue first.
std::vector<ScalarValue> read_missing_values(const Attributes& attributes, CellType type,
                                             Convention convention, bool may_wrap) {
  std::vector<ScalarValue> declared;
  for (const char* name : {"_FillValue", "missing_value", "nodata"}) {
    declared.append_range(get_attribute_numbers(attributes, name));
  }
  if (convention == Convention::netcdf && !attributes.contains("_FillValue") && !may_wrap &&
      get_type_size(type) > 1) {
    declared.push_back(get_default_fill_value(type));
  }
  std::vector<ScalarValue> values;
  for (const ScalarValue number : declared) {
    const auto value = try_convert_value(type, may_wrap ? wrap_to_type(number, type) : number);
    if (value && !std::ranges::contains(values, *value) &&
        (values.empty() || !std::isnan(*value))) {
      values.push_back(*value);
    }
  }
  return values;
}

}  // namespace

ScalarValue get_default_fill_value(CellType type) {
  if (is_floating_point(type)) return 0x1.ep122L;
  const int margin = get_type_size(type) == 8 ? 1 : 0;
  return get_type_min(type) < 0 ? get_type_min(type) + 1 + margin : get_type_max(type) - margin;
}

CellEncoding::CellEncoding(const Attributes& attributes, CellFormat stored, Convention convention,
                           std::optional<double> scale_override)
    : format{apply_signedness(stored.type, attributes), stored.complex},
      scale(find_attribute_number(attributes, "scale_factor").value_or(1)),
      offset(find_attribute_number(attributes, "add_offset").value_or(0)),
      unit(get_attribute_text(attributes, "units")) {
  if (convention == Convention::hdf4) {
    scale = scale_override ? *scale_override : resolve_hdf4_scale(scale, attributes);
    offset = 0 - scale * offset;
  }
  // The attributes of unsigned cells may have a signed type.
  const bool may_wrap = attributes.contains("_Unsigned") || convention == Convention::hdf4;
  if (!format.complex) valid_range = read_valid_range(attributes, *this, may_wrap);
  scale = scale_override.value_or(scale);

  const CellType type = format.type;
  const std::vector<ScalarValue> missing =
      read_missing_values(attributes, type, convention, may_wrap);
  if (!missing.empty()) {
    nodata = missing[0];
    if (!format.complex) other_missing_values.assign(missing.begin() + 1, missing.end());
  } else if (valid_range && is_floating_point(type)) {
    nodata = std::numeric_limits<ScalarValue>::quiet_NaN();
  } else if (valid_range) {
    nodata = (*valid_range)[1] < get_type_max(type) ? get_type_max(type) : get_type_min(type);
  }
}

void CellEncoding::apply_to(Band& band) const {
  band.format = format;
  band.nodata = nodata;
  band.scale = scale;
  band.offset = offset;
  band.unit = unit;
}

void CellEncoding::replace_missing_cells(std::span<std::byte> cells) const {
  if (!has_other_missing_cells()) return;
  visit_cell_type(format.type, [&]<class T>(T) {
    const std::span values(reinterpret_cast<T*>(cells.data()), cells.size() / sizeof(T));
    const auto marker = static_cast<T>(nodata.value_or(0));
    for (const ScalarValue value : other_missing_values) {
      const auto missing = static_cast<T>(value);
      for (T& cell : values) cell = cell == missing ? marker : cell;
    }
    if (!valid_range) return;
    const auto low = static_cast<T>((*valid_range)[0]);
    const auto high = static_cast<T>((*valid_range)[1]);
    for (T& cell : values) cell = cell < low || cell > high ? marker : cell;
  });
}

double CellEncoding::decode_value(double stored) const {
  const ScalarValue value = wrap_to_type(stored, format.type);
  const auto is_equal = [&](ScalarValue missing) {
    return static_cast<double>(missing) == static_cast<double>(value);
  };
  const bool is_missing = (nodata && is_equal(*nodata)) ||
                          std::ranges::any_of(other_missing_values, is_equal) ||
                          (valid_range && (value < (*valid_range)[0] || value > (*valid_range)[1]));
  return is_missing ? std::numeric_limits<double>::quiet_NaN()
                    : static_cast<double>(value) * scale + offset;
}

}  // namespace tessar::cf
