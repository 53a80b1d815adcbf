// Reads palettes from the file formats that gdal_calc.py and QGIS use.
#include <cpl_minixml.h>

#include <charconv>
#include <map>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/dataset_properties.hpp"
#include "io/gdal/inputs.hpp"
#include "io/tables/text_table.hpp"

namespace tessar::geo {
namespace {

using Colour = std::array<std::uint8_t, 4>;
/// The RGBA colour of each listed cell value.
using PaletteEntries = std::map<int, Colour>;

/// Returns the integer in `text`, or nothing unless it is in [0, `max_value`].
std::optional<int> parse_bounded_integer(std::string_view text, int max_value) {
  const double value = io::parse_real(text).value_or(-1);
  return value >= 0 && value <= max_value && value == std::floor(value)
             ? std::optional(static_cast<int>(value))
             : std::nullopt;
}

/// Parses #rrggbb, #rrggbbaa, or one of gdaldem's colour names.
std::optional<Colour> parse_colour_name(std::string_view text) {
  static const std::map<std::string, std::uint32_t> names{
      {"white", 0xFFFFFF}, {"black", 0},         {"red", 0xFF0000},     {"green", 0x00FF00},
      {"blue", 0x0000FF},  {"yellow", 0xFFFF00}, {"magenta", 0xFF00FF}, {"cyan", 0x00FFFF},
      {"aqua", 0x00BFBF},  {"grey", 0xBFBFBF},   {"gray", 0xBFBFBF},    {"orange", 0xFF7F00},
      {"brown", 0xBF7F3F}, {"purple", 0x7F00FF}, {"violet", 0x7F00FF},  {"indigo", 0x007FFF}};
  std::uint32_t bits = 0;
  if (const auto entry = names.find(to_lower_case(text)); entry != names.end()) {
    bits = entry->second;
  } else if (!text.starts_with('#') || (text.size() != 7 && text.size() != 9) ||
             std::from_chars(text.begin() + 1, text.end(), bits, 16).ptr != text.end()) {
    return std::nullopt;
  }
  if (text.size() != 9 || !text.starts_with('#')) bits = bits << 8U | 0xFFU;
  const auto channel = [&](unsigned shift) { return static_cast<std::uint8_t>(bits >> shift); };
  return Colour{channel(24), channel(16), channel(8), channel(0)};
}

/// Parses a colour name, or red, green and blue with an optional alpha.
std::optional<Colour> parse_colour(std::span<const std::string_view> fields) {
  if (const auto named = fields.empty() ? std::nullopt : parse_colour_name(fields[0])) return named;
  Colour colour{0, 0, 0, 255};
  for (std::size_t channel = 0; channel < colour.size(); ++channel) {
    const auto level =
        channel < fields.size() ? parse_bounded_integer(fields[channel], 255) : std::nullopt;
    if (!level && channel < 3) return std::nullopt;
    if (level) colour.at(channel) = static_cast<std::uint8_t>(*level);
  }
  return colour;
}

/// Reads lines of `value red green blue [alpha]` or `value colour`, as gdaldem does.
PaletteEntries read_text_palette(const std::string& path) {
  const io::TextTable table(io::LocalFile(path).get_path(), MemoryLimit(64 << 20));
  PaletteEntries entries;
  for (std::size_t row = 0; row < table.get_row_count(); ++row) {
    std::vector<std::string_view> fields = table.get_fields(row);
    std::erase(fields, "");
    const auto value = parse_bounded_integer(fields[0], 65535);
    const auto colour = parse_colour(std::span(fields).subspan(1));
    const bool heading =
        entries.empty() && !colour && (!io::parse_number(fields[0]) || fields.size() < 2);
    if (heading || to_lower_case(fields[0]) == "nv") continue;
    if (!value || !colour) {
      throw IoError(
          "line {}: expected an integer value up to 65535, then red, green and blue up to 255",
          table.get_line_number(row));
    }
    entries[*value] = *colour;
  }
  return entries;
}

PaletteEntries read_qgis_palette(const std::string& path) {
  const GdalErrorScope errors;
  const CPLXMLTreeCloser tree(CPLParseXMLFile(path.c_str()));
  errors.check_status(tree != nullptr, "the file is not a QGIS style");
  PaletteEntries entries;
  for (std::vector<const CPLXMLNode*> nodes{tree.get()}; !nodes.empty();) {
    const CPLXMLNode* node = nodes.back();
    nodes.pop_back();
    if (node == nullptr) continue;
    nodes.insert(nodes.end(), {node->psNext, node->psChild});
    if (!EQUAL(node->pszValue, "paletteEntry") && !EQUAL(node->pszValue, "item")) continue;
    const auto value = parse_bounded_integer(CPLGetXMLValue(node, "value", ""), 65535);
    auto colour = parse_colour_name(CPLGetXMLValue(node, "color", ""));
    if (!value || !colour) {
      throw IoError("a palette entry needs a colour and an integer value from 0 to 65535");
    }
    (*colour)[3] = static_cast<std::uint8_t>(
        parse_bounded_integer(CPLGetXMLValue(node, "alpha", ""), 255).value_or(255));
    entries[*value] = *colour;
  }
  return entries;
}

}  // namespace

ClassTable read_colour_table(const std::string& path) {
  return add_error_context(path, [&] {
    const GdalErrorScope errors;
    // GDAL's XYZ driver would accept a text palette as a raster.
    if (const Dataset raster(GDALDataset::Open(path.c_str(), GDAL_OF_RASTER));
        raster && !EQUAL(raster->GetDriverName(), "XYZ")) {
      std::vector<int> masks;
      const std::vector<Band> bands = read_bands(*raster, masks);
      if (bands.empty() || !bands[0].classes || bands[0].classes->colours.empty()) {
        throw IoError("this raster has no palette");
      }
      return *bands[0].classes;
    }
    const std::string extension = io::get_extension(path);
    const PaletteEntries entries = extension == ".qlr" || extension == ".qml"
                                       ? read_qgis_palette(path)
                                       : read_text_palette(path);
    if (entries.empty()) throw IoError("the file has no line of the form 'value red green blue'");
    // Each colour applies from its value up to the next entry's value.
    ClassTable classes;
    for (const auto& [value, colour] : entries) {
      classes.colours.resize(value, classes.colours.empty() ? colour : classes.colours.back());
      classes.colours.push_back(colour);
    }
    return classes;
  });
}

}  // namespace tessar::geo
