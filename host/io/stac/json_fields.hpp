// Reads optional members of JSON objects, and checks their types. Internal to io/stac.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tessar::stac {

using Json = nlohmann::json;

/// Returns the member `key` of `object`. It is null if `object` lacks it or is not an object.
const Json& get_member(const Json& object, std::string_view key);

/// Returns the elements of the member `key`. Throws an IoError unless it is an array or absent.
std::span<const Json> get_array(const Json& object, const std::string& key);

/// Returns the member `key`, or "". Throws an IoError unless it is a string or absent.
std::string get_string(const Json& object, const std::string& key);

/// Returns the member `key`. Throws an IoError unless it is a number or absent.
std::optional<double> find_number(const Json& object, const std::string& key);

/// Returns the elements of `array`. Throws an IoError that names `key` unless they are numbers.
std::vector<double> to_numbers(const Json& array, const std::string& key);

}  // namespace tessar::stac
