// Decodes raw int16, float32 and DCA1000 samples.
#include "sar/readers/raw_samples.hpp"

#include <cstdint>
#include <cstring>
#include <filesystem>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "io/files/paths.hpp"
#include "sar/readers/echo_formats.hpp"

namespace tessar::sar {

ComplexMatrix read_raw_samples(const std::string& path, const RawLayout& layout,
                               const MemoryLimit& memory) {
  const io::LocalFile file(path);
  const bool is_float = layout.type == RawLayout::Type::float32;
  const Index pulse_bytes = layout.sample_count * (is_float ? 4 : 2) * (layout.is_real ? 1 : 2);
  const auto file_bytes = static_cast<Index>(std::filesystem::file_size(file.get_path()));
  if (file_bytes % pulse_bytes != 0) {
    throw IoError("its {} bytes are not a whole number of pulses of {} bytes; check {}", file_bytes,
                  pulse_bytes, option_reference("raw"));
  }
  const Shape shape{file_bytes / pulse_bytes, layout.sample_count};
  check_echo_size(shape, memory);
  const std::string bytes = io::read_bytes(file.get_path());
  if (std::ssize(bytes) != file_bytes) throw IoError("the file changed while it was read");
  const auto read_word = [&](Index index) {
    float value = 0;
    std::int16_t integer = 0;
    if (is_float) std::memcpy(&value, bytes.data() + 4 * index, sizeof value);
    if (!is_float) std::memcpy(&integer, bytes.data() + 2 * index, sizeof integer);
    return is_float ? value : static_cast<float>(integer);
  };
  ComplexMatrix samples(shape);
  for_each_index(shape.count_cells(), 1, [&](Index i) {
    if (layout.is_real) {
      samples.data()[i] = read_word(i);
    } else if (layout.type == RawLayout::Type::dca1000) {  // The words are I0 I1 Q0 Q1.
      samples.data()[i] = {read_word(2 * i - i % 2), read_word(2 * i - i % 2 + 2)};
    } else {
      samples.data()[i] = {read_word(2 * i), read_word(2 * i + 1)};
    }
  });
  return samples;
}

}  // namespace tessar::sar
