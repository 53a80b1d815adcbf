// Reads attributes, and formats the coordinates of layers.
#include "core/layer_labels.hpp"

#include <fmt/format.h>

#include <charconv>
#include <cmath>
#include <utility>

#include "core/text_scanner.hpp"

namespace tessar {

std::string get_attribute_text(const Attributes& attributes, const std::string& name) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return "";
  TextScanner scanner{found->second.text};
  scanner.read_run(" ");
  return std::string(scanner.remaining.substr(0, scanner.remaining.find_last_not_of(' ') + 1));
}

std::vector<ScalarValue> get_attribute_numbers(const Attributes& attributes,
                                               const std::string& name) {
  const auto found = attributes.find(name);
  if (found == attributes.end()) return {};
  std::vector<ScalarValue> numbers = found->second.numbers;
  TextScanner scanner{found->second.text};
  // GDAL's metadata write a list as "{1,2}" or "1, 2". Some files end a number with "f".
  while (true) {
    scanner.read_run("{}, +f");
    if (scanner.is_at_end()) return numbers;
    double number = 0;
    const auto [end, error] =
        std::from_chars(scanner.remaining.begin(), scanner.remaining.end(), number);
    if (error != std::errc{}) return {};
    numbers.push_back(number);
    scanner.remaining = {end, scanner.remaining.end()};
  }
}

std::optional<double> find_attribute_number(const Attributes& attributes, const std::string& name) {
  const std::vector<ScalarValue> numbers = get_attribute_numbers(attributes, name);
  return numbers.empty() ? std::nullopt : std::optional(static_cast<double>(numbers[0]));
}

double to_decimal_value(double value, CellType type) {
  if (type != CellType::f32 || !std::isfinite(value)) return value;
  const std::string text = fmt::format("{}", static_cast<float>(value));
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

std::string LayerCoordinate::format_value() const {
  return text.empty() ? fmt::format("{}", value) : text;
}

std::span<const LayerCoordinate> get_coordinates(const Band& band) {
  return band.labels ? band.labels->coordinates : std::span<const LayerCoordinate>{};
}

const LayerCoordinate* find_coordinate(const Band& band, const std::string& name) {
  for (const LayerCoordinate& coordinate : get_coordinates(band)) {
    if (coordinate.dimension->name == name) return &coordinate;
  }
  return nullptr;
}

const LayerCoordinate* find_time_coordinate(const Band& band) {
  for (const LayerCoordinate& coordinate : get_coordinates(band)) {
    if (coordinate.dimension->is_time) return &coordinate;
  }
  return nullptr;
}

std::string format_coordinates(std::span<const LayerCoordinate> coordinates) {
  std::string text;
  for (const LayerCoordinate& coordinate : coordinates) {
    text += fmt::format("{}{}={}", text.empty() ? "" : ", ", coordinate.dimension->name,
                        coordinate.format_value());
  }
  return text;
}

void set_coordinates(Band& band, std::vector<LayerCoordinate> coordinates) {
  band.labels = std::make_shared<const LayerLabels>(band.labels ? band.labels->variable : nullptr,
                                                    std::move(coordinates));
}

}  // namespace tessar
