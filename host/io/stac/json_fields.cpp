// Treats a null member as an absent one, and names a member that has the wrong type.
#include "io/stac/json_fields.hpp"

#include "core/error.hpp"

namespace tessar::stac {
namespace {

[[noreturn]] void throw_wrong_type(const std::string& key, const Json& value,
                                   const char* expected) {
  throw IoError("'{}' has a value of the type {}; expected {}", key, value.type_name(), expected);
}

}  // namespace

const Json& get_member(const Json& object, std::string_view key) {
  static const Json absent;
  const auto member = object.find(std::string(key));
  return member != object.end() ? *member : absent;
}

std::span<const Json> get_array(const Json& object, const std::string& key) {
  const Json& value = get_member(object, key);
  if (value.is_null()) return {};
  if (!value.is_array()) throw_wrong_type(key, value, "an array");
  return value.get_ref<const Json::array_t&>();
}

std::string get_string(const Json& object, const std::string& key) {
  const Json& value = get_member(object, key);
  if (value.is_null()) return "";
  if (!value.is_string()) throw_wrong_type(key, value, "a string");
  return value.get<std::string>();
}

std::optional<double> find_number(const Json& object, const std::string& key) {
  const Json& value = get_member(object, key);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number()) throw_wrong_type(key, value, "a number");
  return value.get<double>();
}

std::vector<double> to_numbers(const Json& array, const std::string& key) {
  if (!array.is_null() && !array.is_array()) throw_wrong_type(key, array, "an array of numbers");
  std::vector<double> numbers;
  for (const Json& value : array) {
    if (!value.is_number()) throw_wrong_type(key, value, "a number");
    numbers.push_back(value.get<double>());
  }
  return numbers;
}

}  // namespace tessar::stac
