// Parses a CPHD file's header, XML and per-vector parameters (PVP), and decodes its samples.
#include "sar/readers/cphd_file.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <map>
#include <pugixml.hpp>
#include <ranges>
#include <utility>

#include "core/error.hpp"
#include "io/tables/text_table.hpp"
#include "sar/model/echo.hpp"

namespace tessar::sar {
namespace {

constexpr std::string_view cphd_signature = "CPHD/";

/// Returns the big-endian value of type `Value` at `bytes`. `Bits` is an integer of its size.
template <class Value, class Bits>
Value load_big_endian(const char* bytes) {
  Bits bits{};
  std::memcpy(&bits, bytes, sizeof bits);
  return std::bit_cast<Value>(std::byteswap(bits));
}

/// Converts the big-endian parts at `bytes` to `samples`, and multiplies them by the two scales.
template <class Part, class Bits>
void decode_cphd_samples(const char* bytes, float real_scale, float imaginary_scale,
                         std::span<Sample> samples) {
  for (std::size_t i = 0; i < samples.size(); ++i) {
    const auto load_part = [&](std::size_t index) {
      return static_cast<float>(load_big_endian<Part, Bits>(bytes + index * sizeof(Part)));
    };
    const float real = real_scale * load_part(2 * i);
    const float imaginary = imaginary_scale * load_part(2 * i + 1);
    samples[i] = std::isfinite(real + imaginary) ? Sample{real, imaginary} : Sample{};
  }
}

/// Returns the children of `parent` that are called `name` after any namespace prefix.
std::vector<pugi::xml_node> list_xml_children(pugi::xml_node parent, std::string_view name) {
  std::vector<pugi::xml_node> children;
  for (const pugi::xml_node child : parent.children()) {
    const std::string_view full_name = child.name();
    if (full_name.substr(full_name.find(':') + 1) == name) children.push_back(child);
  }
  return children;
}

/// Returns the first element at `path`, such as "Global/SGN", or a null node.
pugi::xml_node find_xml_element(pugi::xml_node node, std::string_view path) {
  for (const auto name : std::views::split(path, '/')) {
    const std::vector<pugi::xml_node> children = list_xml_children(node, std::string_view(name));
    node = children.empty() ? pugi::xml_node{} : children.front();
  }
  return node;
}

std::string get_xml_text(pugi::xml_node parent, std::string_view path) {
  const pugi::xml_node node = find_xml_element(parent, path);
  if (node.empty()) throw IoError("the XML has no {}", path);
  return node.text().get();
}

/// Parses the field `name`. Throws an IoError unless it is a number from `low` to `high`.
double parse_cphd_number(std::string_view text, std::string_view name, double low, double high) {
  const auto value = io::parse_real(text);
  if (!value || std::isnan(*value) || *value < low || *value > high) {
    throw IoError("{} is '{:.40}', but must be from {} to {}; the file is damaged or truncated",
                  name, text, low, high);
  }
  return *value;
}

double get_xml_number(pugi::xml_node parent, std::string_view path, double low, double high) {
  return parse_cphd_number(get_xml_text(parent, path), path, low, high);
}

Index get_xml_integer(pugi::xml_node parent, std::string_view path, Index low, Index high) {
  return static_cast<Index>(
      get_xml_number(parent, path, static_cast<double>(low), static_cast<double>(high)));
}

/// Returns the image area that the element SceneCoordinates describes.
CphdScene parse_cphd_scene(pugi::xml_node coordinates) {
  const auto parse_point = [](pugi::xml_node point, double height) {
    return GeodeticPoint{get_xml_number(point, "Lon", -360, 360),
                         get_xml_number(point, "Lat", -90, 90), height};
  };
  const double height = get_xml_number(coordinates, "IARP/LLH/HAE", -1e5, 1e6);
  CphdScene scene{parse_point(find_xml_element(coordinates, "IARP/LLH"), height)};
  std::vector<pugi::xml_node> corners =
      list_xml_children(find_xml_element(coordinates, "ImageAreaCornerPoints"), "IACP");
  if (corners.size() != 4) {
    throw IoError("the XML has {} of the 4 image area corners", corners.size());
  }
  std::ranges::stable_sort(
      corners, {}, [](pugi::xml_node corner) { return corner.attribute("index").as_int(); });
  for (const pugi::xml_node corner : corners) scene.corners.push_back(parse_point(corner, height));
  const pugi::xml_node plane = find_xml_element(coordinates, "ReferenceSurface/Planar");
  if (plane.empty()) return scene;
  const auto parse_axis = [&](std::string_view name) {
    const pugi::xml_node axis = find_xml_element(plane, name);
    return LocalFrame(scene.reference_point)
        .convert_direction({get_xml_number(axis, "X", -2, 2), get_xml_number(axis, "Y", -2, 2),
                            get_xml_number(axis, "Z", -2, 2)});
  };
  const Position u = parse_axis("uIAX");
  const Position v = parse_axis("uIAY");
  const Position normal{u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2],
                        u[0] * v[1] - u[1] * v[0]};
  if (std::abs(normal[2]) < 0.01) throw IoError("the reference plane is vertical or degenerate");
  scene.plane_normal = normal;
  return scene;
}

}  // namespace

/// Fills a CphdFile from the header, the XML block and the PVP block of its file.
class CphdMetadataReader {
 public:
  CphdMetadataReader(CphdFile& file, const MemoryLimit& memory, Progress& progress)
      : file_(file),
        memory_(memory),
        progress_(progress),
        file_bytes_(static_cast<Index>(std::filesystem::file_size(file.local_file_.get_path()))) {}

  void read_metadata() {
    read_header();
    const io::IndexRange xml = get_block("XML");
    memory_.require_bytes(8 * static_cast<double>(xml.count), "the XML block");
    file_.read_block(xml.first, xml.count);
    if (const auto result = document_.load_buffer(file_.buffer_.data(), file_.buffer_.size(),
                                                  pugi::parse_default | pugi::parse_trim_pcdata);
        result.status != pugi::status_ok) {
      throw IoError("the XML is damaged: {}", result.description());
    }
    root_ = document_.document_element();
    read_signal_format();
    file_.scene_ = parse_cphd_scene(find_xml_element(root_, "SceneCoordinates"));
    read_channel(select_channel());
  }

 private:
  void read_header() {
    file_.read_block(0, std::min<Index>(file_bytes_, 1 << 16));
    const std::string_view header =
        std::string_view(file_.buffer_).substr(0, file_.buffer_.find('\f'));
    if (!header.starts_with(cphd_signature)) {
      throw IoError("not a CPHD file: it lacks the signature");
    }
    const std::string_view version =
        header.substr(0, header.find('\n')).substr(cphd_signature.size());
    if (!version.starts_with("1.0") && !version.starts_with("1.1")) {
      throw IoError("CPHD version {:.10} is not supported; versions 1.0.1 and 1.1.0 are", version);
    }
    for (const auto part : std::views::split(header, '\n')) {
      const std::string_view line(part);
      const std::size_t separator = line.find(" := ");
      if (separator == std::string_view::npos) continue;
      header_.emplace(line.substr(0, separator), line.substr(separator + 4));
    }
  }

  /// Returns the offset and the size of the block `name`, which must lie within the file.
  io::IndexRange get_block(const std::string& name) {
    const auto get_field = [&](const std::string& key, Index high) {
      return static_cast<Index>(parse_cphd_number(header_[key], key, 0, static_cast<double>(high)));
    };
    const Index offset = get_field(name + "_BLOCK_BYTE_OFFSET", file_bytes_);
    return {offset, get_field(name + "_BLOCK_SIZE", file_bytes_ - offset)};
  }

  void read_signal_format() {
    if (const std::string domain = get_xml_text(root_, "Global/DomainType"); domain != "FX") {
      throw IoError("the {:.10} domain is not supported; convert the file to the FX domain",
                    domain);
    }
    if (!find_xml_element(root_, "Data/SignalCompressionID").empty()) {
      throw IoError("compressed signals ({:.40}) are not supported; decompress the file",
                    get_xml_text(root_, "Data/SignalCompressionID"));
    }
    const std::string format = get_xml_text(root_, "Data/SignalArrayFormat");
    if (format != "CI2" && format != "CI4" && format != "CF8") {
      throw IoError("the signal format {:.10} is not CI2, CI4 or CF8", format);
    }
    file_.sample_bytes_ = format.back() - '0';
    file_.is_conjugated_ = file_.is_conjugated_ != (get_xml_number(root_, "Global/SGN", -1, 1) > 0);
  }

  /// Returns the element Data/Channel of the requested channel, or of the reference channel.
  pugi::xml_node select_channel() {
    const bool is_default = file_.channel_.empty();
    if (is_default) file_.channel_ = get_xml_text(root_, "Channel/RefChId");
    const auto channels = list_xml_children(find_xml_element(root_, "Data"), "Channel");
    std::vector<std::string> names;
    names.reserve(channels.size());
    for (const pugi::xml_node channel : channels) {
      names.push_back(get_xml_text(channel, "Identifier"));
    }
    const auto match = std::ranges::find(names, file_.channel_);
    if (match == names.end()) {
      throw UsageError("there is no channel '{}'; give {} with one of {}", file_.channel_,
                       option_reference("channel"), fmt::join(names, ", "));
    }
    if (is_default && names.size() > 1) {
      progress_.report_note(fmt::format("imaging the reference channel {}; {} selects one of {}",
                                        file_.channel_, option_reference("channel"),
                                        fmt::join(names, ", ")));
    }
    return channels[match - names.begin()];
  }

  /// Returns the file offset of an array of `bytes` that `channel` locates in the block
  /// `block_name`.
  Index find_array(pugi::xml_node channel, const std::string& block_name,
                   std::string_view offset_name, Index bytes) {
    const io::IndexRange block = get_block(block_name);
    const Index offset = get_xml_integer(channel, offset_name, 0, block.count);
    if (bytes > block.count - offset) {
      throw IoError("the {} block has {} bytes, but the channel needs {}", block_name, block.count,
                    offset + bytes);
    }
    return block.first + offset;
  }

  /// Finds the byte offset of each parameter within a vector of `vector_bytes`.
  void find_parameter_offsets(Index vector_bytes) {
    for (const std::string name :
         {"TxPos", "RcvPos", "SRPPos", "SC0", "SCSS", "FX1", "FX2", "AmpSF", "SIGNAL"}) {
      const std::string path = "PVP/" + name;
      const bool is_optional = name == "AmpSF" || name == "SIGNAL";
      if (is_optional && find_xml_element(root_, path).empty()) continue;
      const Index word_count = name.ends_with("Pos") ? 3 : 1;
      offsets_[name] =
          8 * get_xml_integer(root_, path + "/Offset", 0, vector_bytes / 8 - word_count);
    }
  }

  void read_channel(pugi::xml_node channel) {
    const Index vector_count = get_xml_integer(channel, "NumVectors", 1, max_dimension);
    file_.stored_vector_count_ = vector_count;
    sample_count_ = get_xml_integer(channel, "NumSamples", 1, max_dimension);
    const Index vector_bytes = get_xml_integer(root_, "Data/NumBytesPVP", 8, 1 << 20);
    const Index first_byte =
        find_array(channel, "PVP", "PVPArrayByteOffset", vector_count * vector_bytes);
    file_.signal_offset_ = find_array(channel, "SIGNAL", "SignalArrayByteOffset",
                                      vector_count * sample_count_ * file_.sample_bytes_);
    find_parameter_offsets(vector_bytes);
    const LocalFrame frame(file_.scene_.reference_point);
    for (Index index = 0; index < vector_count; ++index) {
      file_.read_block(first_byte + index * vector_bytes, vector_bytes);
      add_vector(index, frame);
    }
    PulseGeometry& geometry = file_.geometry_;
    if (geometry.sweeps.empty()) throw IoError("none of the {} vectors has a signal", vector_count);
    if (const Index skipped_count = vector_count - std::ssize(geometry.sweeps); skipped_count > 0) {
      progress_.report_note(fmt::format("skipped {} of {} vectors without a signal or a position",
                                        skipped_count, vector_count));
    }
    const FrequencySweep middle = geometry.sweeps[geometry.sweeps.size() / 2];
    for (Index i = 0; i < sample_count_; ++i) {
      geometry.frequencies.push_back(middle.start + static_cast<double>(i) * middle.step);
    }
    if (std::ranges::all_of(geometry.sweeps, [&](const FrequencySweep& sweep) {
          return sweep.start == middle.start && sweep.step == middle.step;
        })) {
      geometry.sweeps.clear();
    }
    if (geometry.receivers == geometry.transmitters) geometry.receivers.clear();
  }

  /// Appends the vector `index`, whose parameters have just been read, if it is usable.
  void add_vector(Index index, const LocalFrame& frame) {
    const auto get_word = [&](const char* name, Index word = 0) {
      return file_.buffer_.data() + offsets_.at(name) + 8 * word;
    };
    const auto get_number = [&](const char* name, Index word = 0) {
      return load_big_endian<double, std::uint64_t>(get_word(name, word));
    };
    const auto get_position = [&](const char* name) {
      return frame.convert_position(
          {get_number(name, 0), get_number(name, 1), get_number(name, 2)});
    };
    const Position transmitter = get_position("TxPos");
    const Position receiver = get_position("RcvPos");
    const Position reference = get_position("SRPPos");
    const double range = (compute_vector_length(subtract_vectors(transmitter, reference)) +
                          compute_vector_length(subtract_vectors(receiver, reference))) /
                         2;
    const FrequencySweep sweep{get_number("SC0"), get_number("SCSS")};
    const double scale = offsets_.contains("AmpSF") ? get_number("AmpSF") : 1;
    const bool has_signal = !offsets_.contains("SIGNAL") ||
                            load_big_endian<std::int64_t, std::uint64_t>(get_word("SIGNAL")) != 0;
    const double low = (get_number("FX1") - sweep.start) / sweep.step;
    const double high = (get_number("FX2") - sweep.start) / sweep.step;
    if (!has_signal || !std::isfinite(range)) return;
    if (!std::isfinite(low + high + sweep.step + scale) || sweep.step <= 0) {
      throw IoError("vector {} has an invalid SC0, SCSS, FX1, FX2 or AmpSF", index);
    }
    const auto round_to_sample = [&](double position) {
      return std::lround(std::clamp(position, 0.0, static_cast<double>(sample_count_)));
    };
    const io::IndexRange band{round_to_sample(low),
                              round_to_sample(high + 1) - round_to_sample(low)};
    if (band.count <= 0) return;
    file_.vectors_.push_back({index, static_cast<float>(scale), band});
    file_.geometry_.transmitters.push_back(transmitter);
    file_.geometry_.receivers.push_back(receiver);
    file_.geometry_.reference_ranges.push_back(range);
    file_.geometry_.sweeps.push_back(sweep);
  }

  CphdFile& file_;
  const MemoryLimit& memory_;
  Progress& progress_;
  Index file_bytes_;
  std::map<std::string, std::string> header_;
  pugi::xml_document document_;
  pugi::xml_node root_;
  std::map<std::string, Index> offsets_;  ///< Of each parameter within a vector, in bytes.
  Index sample_count_ = 0;
};

bool is_cphd_file(const std::string& path) {
  std::error_code ignored;
  std::string signature(cphd_signature.size(), '\0');
  if (std::filesystem::is_regular_file(path, ignored)) {
    std::ifstream(path, std::ios::binary).read(signature.data(), std::ssize(signature));
  }
  return signature == cphd_signature || io::get_extension(path) == ".cphd";
}

CphdFile::CphdFile(const std::string& path, std::string channel, bool conjugate,
                   const MemoryLimit& memory, Progress& progress)
    : local_file_(path),
      stream_(local_file_.get_path(), std::ios::binary),
      channel_(std::move(channel)),
      is_conjugated_(conjugate) {
  CphdMetadataReader(*this, memory, progress).read_metadata();
}

void CphdFile::read_block(Index offset, Index count) {
  buffer_.resize(count);
  if (!stream_.seekg(offset).read(buffer_.data(), count)) {
    throw IoError("cannot read {} bytes at offset {}; the file may be truncated", count, offset);
  }
}

void CphdFile::read_pulses(Index first_pulse, std::span<Sample> samples) {
  const Index sample_count = std::ssize(geometry_.frequencies);
  for (Index i = 0; i < std::ssize(samples) / sample_count; ++i) {
    const auto& [index, scale, band] = vectors_[first_pulse + i];
    read_block(signal_offset_ + (index * sample_count + band.first) * sample_bytes_,
               band.count * sample_bytes_);
    const std::span row = samples.subspan(i * sample_count, sample_count);
    std::ranges::fill(row.first(band.first), Sample{});
    std::ranges::fill(row.subspan(band.first + band.count), Sample{});
    auto* decode = decode_cphd_samples<float, std::uint32_t>;
    if (sample_bytes_ == 4) decode = decode_cphd_samples<std::int16_t, std::uint16_t>;
    if (sample_bytes_ == 2) decode = decode_cphd_samples<std::int8_t, std::uint8_t>;
    decode(buffer_.data(), scale, is_conjugated_ ? -scale : scale,
           row.subspan(band.first, band.count));
  }
}

}  // namespace tessar::sar
