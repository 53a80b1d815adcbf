// The byte containers that are sent between ranks and stored in the journal, and their hashes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tessar {

/// The parts of one message. Each part is a separate allocation, so that cells are sent without
/// concatenation and are aligned on arrival.
using Payload = std::vector<std::string>;

/// Returns the 64-bit XXH3 hash.
std::uint64_t compute_hash(std::string_view bytes, std::uint64_t seed = 0);
std::uint64_t compute_hash(std::span<const std::string> parts, std::uint64_t seed = 0);

template <class T>
std::string_view to_byte_view(std::span<const T> values) {
  return {reinterpret_cast<const char*>(values.data()), values.size_bytes()};
}

/// Returns a view of one part of a payload as values of type T.
template <class T>
std::span<const T> to_value_span(const std::string& bytes) {
  return {reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T)};
}

/// Returns a copy of the bytes of `values`, for use as one part of a Payload.
template <class T>
std::string to_payload_part(const std::vector<T>& values) {
  return std::string(to_byte_view<T>(values));
}

}  // namespace tessar
