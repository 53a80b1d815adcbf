// Classifies field names, and converts polar and reversed pairs to complex numbers.
#include "io/arrays/complex_fields.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <cmath>
#include <numbers>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::io {
namespace {

/// Returns whether `primary` and `secondary` together determine a complex number.
bool is_complex_pair(ComplexPart primary, ComplexPart secondary) {
  using enum ComplexPart;
  if (primary == real) return secondary == imaginary;
  return (primary == magnitude || primary == decibels) && secondary >= phase;
}

/// Converts one `level` and `angle` of the polar form `fields`.
Sample convert_polar_pair(double level, double angle, ComplexFields fields) {
  constexpr double max_radians = 2.001 * std::numbers::pi;
  if (fields.secondary == ComplexPart::phase && std::abs(angle) > max_radians) {
    throw IoError("the phase {:g} has no unit; name its field phase_deg or phase_rad", angle);
  }
  if (fields.primary == ComplexPart::magnitude && level < 0) {
    throw IoError("the magnitude {:g} is negative; if it is in dB, name its field magnitude_db",
                  level);
  }
  const double magnitude =
      fields.primary == ComplexPart::decibels ? std::pow(10.0, level / 20) : level;
  if (fields.secondary == ComplexPart::degrees) angle *= std::numbers::pi / 180;
  return {static_cast<float>(magnitude * std::cos(angle)),
          static_cast<float>(magnitude * std::sin(angle))};
}

}  // namespace

std::vector<std::string> split_tokens(std::string_view name) {
  std::vector<std::string> tokens(1);
  for (const char character : to_lower_case(name)) {
    if (std::isalnum(static_cast<unsigned char>(character)) != 0) {
      tokens.back() += character;
    } else if (!tokens.back().empty()) {
      tokens.emplace_back();
    }
  }
  if (tokens.back().empty()) tokens.pop_back();
  return tokens;
}

ComplexPart find_complex_part(std::string_view name) {
  using enum ComplexPart;
  if (normalize_name(name) == "inphase") return real;
  if (name.contains("°")) return degrees;
  // A unit takes precedence over the quantity, as in "Magnitude (dB)".
  constexpr std::array<std::pair<ComplexPart, std::string_view>, 7> keywords{
      {{degrees, " deg degree degrees phasedeg "},
       {radians, " rad radian radians phaserad "},
       {phase, " phase pha phs ang angle arg "},
       {decibels, " db logmag magdb log "},
       {real, " r re real realpart "},
       {imaginary, " im imag imaginary imagpart j q quadrature "},
       {magnitude, " mag magnitude amp amplitude abs modulus lin linmag "}}};
  const std::vector<std::string> tokens = split_tokens(name);
  for (const auto& [part, list] : keywords) {
    for (const std::string& token : tokens) {
      if (list.contains(" " + token + " ")) return part;
    }
  }
  return unknown;
}

std::optional<ComplexFields> find_complex_fields(std::string_view first, std::string_view second) {
  using enum ComplexPart;
  const auto find_part = [](std::string_view name, std::string_view other_name) {
    const ComplexPart part = find_complex_part(name);
    if (part != unknown || !std::ranges::contains(split_tokens(name), "i")) return part;
    return find_complex_part(other_name) == real ? imaginary : real;
  };
  const ComplexPart first_part = find_part(first, second);
  // NOLINTNEXTLINE(readability-suspicious-call-argument)
  const ComplexPart second_part = find_part(second, first);
  if (is_complex_pair(first_part, second_part)) return ComplexFields{first_part, second_part};
  if (is_complex_pair(second_part, first_part)) return ComplexFields{second_part, first_part, true};
  return std::nullopt;
}

ComplexFields parse_complex_fields(std::string_view first, std::string_view second) {
  if (const auto fields = find_complex_fields(first, second)) return *fields;
  throw IoError(
      "the fields '{}' and '{}' are not known; name them real and imag, I and Q, or magnitude and "
      "phase",
      first, second);
}

void convert_fields(std::span<Sample> pairs, ComplexFields fields) {
  if (fields.is_reversed) {
    for (Sample& pair : pairs) pair = {pair.imag(), pair.real()};
  }
  if (fields.primary == ComplexPart::real) return;
  for (Sample& pair : pairs) pair = convert_polar_pair(pair.real(), pair.imag(), fields);
}

}  // namespace tessar::io
