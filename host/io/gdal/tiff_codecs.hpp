// Decompresses a strip or tile of a TIFF piece by piece. Internal to io/gdal.
//
// libtiff holds all compressed bytes of a strip in memory, and all decoded cells of a tile.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

namespace tessar::geo {

/// Returns the next compressed bytes, which stay valid until the next call, or none at the end.
using CompressedInput = std::function<std::span<std::uint8_t>()>;

/// A stream of decompressed bytes.
class Decompressor {
 public:
  Decompressor() = default;
  Decompressor(const Decompressor&) = delete;
  Decompressor& operator=(const Decompressor&) = delete;
  virtual ~Decompressor() = default;

  /// Fills `output` with the next bytes. Throws an IoError if the data are invalid or end early.
  virtual void read_bytes(std::span<std::byte> output) = 0;
};

/// Returns a decompressor of `input` for a value of TIFF's Compression tag. Returns null unless
/// that denotes DEFLATE, LZW, ZSTD or no compression.
std::unique_ptr<Decompressor> make_decompressor(int compression, CompressedInput input);

}  // namespace tessar::geo
