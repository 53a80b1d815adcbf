#include "core/payload.hpp"

#include <xxhash.h>

namespace tessar {

std::uint64_t compute_hash(std::string_view bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

std::uint64_t compute_hash(std::span<const std::string> parts, std::uint64_t seed) {
  for (const std::string& part : parts) seed = compute_hash(part, seed);
  return seed;
}

}  // namespace tessar
