// Streams DEFLATE through ISA-L and ZSTD through libzstd, and decodes TIFF's variant of LZW.
#include "io/gdal/tiff_codecs.hpp"

#include <isa-l/igzip_lib.h>
#include <tiff.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "core/error.hpp"

namespace tessar::geo {
namespace {

[[noreturn]] void throw_invalid_stream() {
  throw IoError("the file is damaged or truncated: a block's compressed data are invalid");
}

/// Copies the pieces that a function returns. It serves uncompressed data and LZW.
class PieceCopier final : public Decompressor {
 public:
  explicit PieceCopier(CompressedInput input) : input_(std::move(input)) {}

  void read_bytes(std::span<std::byte> output) override {
    while (!output.empty()) {
      if (piece_.empty()) piece_ = input_();
      if (piece_.empty()) throw_invalid_stream();
      const std::size_t count = std::min(output.size(), piece_.size());
      std::memcpy(output.data(), piece_.data(), count);
      output = output.subspan(count);
      piece_ = piece_.subspan(count);
    }
  }

 private:
  CompressedInput input_;
  std::span<std::uint8_t> piece_;
};

class DeflateDecompressor final : public Decompressor {
 public:
  explicit DeflateDecompressor(CompressedInput input) : input_(std::move(input)) {
    isal_inflate_init(&state_);
    state_.crc_flag = ISAL_ZLIB;
  }

  void read_bytes(std::span<std::byte> output) override {
    state_.next_out = reinterpret_cast<std::uint8_t*>(output.data());
    state_.avail_out = output.size();
    while (state_.avail_out > 0) {
      if (state_.avail_in == 0) {
        const std::span<std::uint8_t> piece = input_();
        state_.next_in = piece.data();
        state_.avail_in = piece.size();
      }
      const std::pair before(state_.avail_in, state_.avail_out);
      if (isal_inflate(&state_) != ISAL_DECOMP_OK ||
          before == std::pair(state_.avail_in, state_.avail_out)) {
        throw_invalid_stream();
      }
    }
  }

 private:
  CompressedInput input_;
  inflate_state state_{};
};

class ZstdDecompressor final : public Decompressor {
 public:
  explicit ZstdDecompressor(CompressedInput input) : input_(std::move(input)) {
    if (!stream_) throw std::bad_alloc();
  }

  void read_bytes(std::span<std::byte> output) override {
    for (ZSTD_outBuffer target{output.data(), output.size(), 0}; target.pos < target.size;) {
      if (source_.pos == source_.size) {
        const std::span<std::uint8_t> piece = input_();
        source_ = {piece.data(), piece.size(), 0};
      }
      const std::pair before(source_.pos, target.pos);
      if (ZSTD_isError(ZSTD_decompressStream(stream_.get(), &target, &source_)) != 0 ||
          before == std::pair(source_.pos, target.pos)) {
        throw_invalid_stream();
      }
    }
  }

 private:
  CompressedInput input_;
  std::unique_ptr<ZSTD_DStream, decltype(&ZSTD_freeDStream)> stream_{ZSTD_createDStream(),
                                                                     ZSTD_freeDStream};
  ZSTD_inBuffer source_{};
};

/// Decodes LZW (TIFF 6.0, section 13) from one clear code to the next. The code 258 + i stands for
/// the output of the i-th code since the clear code and the byte after it, so the output itself
/// serves as the string table.
class LzwDecoder {
 public:
  explicit LzwDecoder(CompressedInput input) : input_(std::move(input)) {}

  /// Returns the output up to the next clear code, or none at the end of the data.
  std::span<std::uint8_t> operator()() {
    std::size_t size = 0;
    for (std::size_t count = 0; !is_finished_;) {
      const std::size_t code = read_code(std::min<int>(12, std::bit_width(first_string + count)));
      is_finished_ = code == end_code;
      if (is_finished_ || (code == clear_code && count > 0)) break;
      if (code == clear_code) continue;
      if (count == starts_.size() || code >= first_string + count) throw_invalid_stream();
      starts_.at(count++) = size;
      size += append_string(code, size);
    }
    return {output_.data(), size};
  }

 private:
  static constexpr std::size_t clear_code = 256;
  static constexpr std::size_t end_code = 257;
  static constexpr std::size_t first_string = 258;

  /// Returns the next code of `width` bits, or `end_code` if the input is exhausted.
  std::size_t read_code(int width) {
    for (; bit_count_ < width; bit_count_ += 8) {
      if (piece_.empty()) piece_ = input_();
      if (piece_.empty()) return end_code;
      bits_ = bits_ << 8U | piece_.front();
      piece_ = piece_.subspan(1);
    }
    bit_count_ -= width;
    return bits_ >> bit_count_ & ((1U << width) - 1);
  }

  /// Writes the bytes that `code` stands for at `offset` of the output, and returns their number.
  std::size_t append_string(std::size_t code, std::size_t offset) {
    // Copying a fixed number of bytes is faster than copying fewer.
    constexpr std::size_t min_copy_bytes = 16;
    const std::size_t max_end = offset + starts_.size() + min_copy_bytes;
    if (output_.size() < max_end) output_.resize(2 * max_end);
    if (code < clear_code) {
      output_[offset] = code;
      return 1;
    }
    const std::size_t start = starts_.at(code - first_string);
    const std::size_t length = starts_.at(code - first_string + 1) - start;
    if (length <= min_copy_bytes) {
      std::memmove(&output_[offset], &output_[start], min_copy_bytes);
    } else {
      std::memcpy(&output_[offset], &output_[start], length);
    }
    output_[offset + length] = output_[start + length];
    return length + 1;
  }

  CompressedInput input_;
  std::span<std::uint8_t> piece_;
  std::uint32_t bits_ = 0;
  int bit_count_ = 0;
  bool is_finished_ = false;
  /// The offset of each code's output. Some encoders clear the table later than at 4096 entries.
  std::array<std::uint32_t, 5120> starts_{};
  std::vector<std::uint8_t> output_;
};

}  // namespace

std::unique_ptr<Decompressor> make_decompressor(int compression, CompressedInput input) {
  switch (compression) {
    case COMPRESSION_NONE:
      return std::make_unique<PieceCopier>(std::move(input));
    case COMPRESSION_LZW:
      return std::make_unique<PieceCopier>(LzwDecoder(std::move(input)));
    case COMPRESSION_DEFLATE:
    case COMPRESSION_ADOBE_DEFLATE:
      return std::make_unique<DeflateDecompressor>(std::move(input));
    case COMPRESSION_ZSTD:
      return std::make_unique<ZstdDecompressor>(std::move(input));
    default:
      return nullptr;
  }
}

}  // namespace tessar::geo
