#include "raster/blocks/manifest.hpp"

#include <nlohmann/json.hpp>

#include "core/error.hpp"
#include "io/files/block_names.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/inputs.hpp"
#include "raster/expr/functions.hpp"

namespace tessar::blocks {
namespace {

/// A JSON type with sorted keys, so that the manifest's checksum does not depend on key order.
using Json = nlohmann::json;

constexpr const char* format_name = "tessar-blocks";

/// Returns `text` as a JSON string, or as a list of bytes if it is not UTF-8, as in some old files.
Json encode_text(const std::string& text) {
  const Json text_value = text;
  const auto dumped = [&](Json::error_handler_t handler) {
    return text_value.dump(-1, ' ', false, handler);
  };
  const bool utf8 = dumped(Json::error_handler_t::ignore) == dumped(Json::error_handler_t::replace);
  return utf8 ? text_value : Json(std::vector<std::uint8_t>(text.begin(), text.end()));
}

/// Reverses `encode_text`.
std::string decode_text(const Json& json) {
  if (json.is_string()) return json;
  const auto bytes = json.get<std::vector<std::uint8_t>>();
  return {bytes.begin(), bytes.end()};
}

/// Returns `lines` as a JSON array, with each line converted by `encode_text`.
Json encode_lines(const std::vector<std::string>& lines) {
  Json json = Json::array();
  for (const std::string& line : lines) json.push_back(encode_text(line));
  return json;
}

std::vector<std::string> decode_lines(const Json& json) {
  std::vector<std::string> lines;
  for (const Json& line : json) lines.push_back(decode_text(line));
  return lines;
}

bool is_64_bit_integer(CellType type) { return type == CellType::i64 || type == CellType::u64; }

/// Returns the band's type, NoData value, scaling, names and classes as manifest JSON.
Json encode_band(const Band& band) {
  const CellType type = is_64_bit_integer(band.format.type) ? band.format.type : CellType::f64;
  const ClassTable classes = band.classes ? *band.classes : ClassTable{};
  return {{"type", band.format.get_name()},
          {"nodata", band.nodata ? Json(format_cell_value(type, *band.nodata)) : Json()},
          {"scale", band.scale},
          {"offset", band.offset},
          {"name", encode_text(band.name)},
          {"colour", band.colour},
          {"unit", encode_text(band.unit)},
          {"palette", classes.colours},
          {"classes", encode_lines(classes.names)}};
}

Band decode_band(const Json& json) {
  const auto format = expr::parse_cell_format(to_lower_case(json.at("type").get<std::string>()));
  if (!format) throw IoError("a band has an unknown data type");
  Band band{.format = *format,
            .scale = json.at("scale"),
            .offset = json.at("offset"),
            .name = decode_text(json.at("name")),
            .colour = json.at("colour"),
            .unit = decode_text(json.at("unit"))};
  if (!json.at("nodata").is_null()) {
    const std::string text = json.at("nodata");
    band.nodata = is_64_bit_integer(format->type) ? std::strtold(text.c_str(), nullptr)
                                                  : std::strtod(text.c_str(), nullptr);
  }
  const ClassTable classes{json.at("palette"), decode_lines(json.at("classes"))};
  if (classes != ClassTable{}) band.classes = std::make_shared<const ClassTable>(classes);
  return band;
}

/// Returns the raster's grid, bands, mask count and metadata as manifest JSON.
Json encode_layout(const geo::RasterLayout& layout) {
  const Grid& grid = layout.grid;
  Json json{{"rows", grid.shape.rows},
            {"columns", grid.shape.columns},
            {"transform", grid.transform ? Json(grid.transform->coefficients) : Json()},
            {"crs", grid.crs ? encode_text(grid.crs->get_wkt()) : Json()},
            {"control_points", Json::array()},
            {"rpc", grid.rpc},
            {"point_samples", grid.point_samples},
            {"masks", layout.mask_count},
            {"metadata", Json::array()}};
  for (const auto& [id, info, cell, ground, height] : grid.control_points) {
    json["control_points"].push_back(Json::array(
        {encode_text(id), encode_text(info), cell.x, cell.y, ground.x, ground.y, height}));
  }
  for (const Band& band : layout.bands) json["bands"].push_back(encode_band(band));
  for (const Metadata& metadata : layout.metadata) {
    Json& domains = json["metadata"].emplace_back(Json::object());
    for (const auto& [domain, lines] : metadata) domains[domain] = encode_lines(lines);
  }
  return json;
}

geo::RasterLayout decode_layout(const Json& json) {
  geo::RasterLayout layout{.grid = {{json.at("rows"), json.at("columns")}},
                           .mask_count = json.at("masks")};
  Grid& grid = layout.grid;
  if (!json.at("transform").is_null()) grid.transform = Transform{json.at("transform")};
  if (!json.at("crs").is_null()) grid.crs = geo::parse_crs(decode_text(json.at("crs")));
  for (const Json& p : json.at("control_points")) {
    grid.control_points.push_back({decode_text(p.at(0)),
                                   decode_text(p.at(1)),
                                   {p.at(2), p.at(3)},
                                   {p.at(4), p.at(5)},
                                   p.at(6)});
  }
  json.at("rpc").get_to(grid.rpc);
  grid.point_samples = json.at("point_samples");
  for (const Json& band : json.at("bands")) layout.bands.push_back(decode_band(band));
  for (const Json& domains : json.at("metadata")) {
    Metadata& metadata = layout.metadata.emplace_back();
    for (const auto& [domain, lines] : domains.items()) metadata[domain] = decode_lines(lines);
  }
  return layout;
}

/// Serializes `json`, replacing any bytes that are not UTF-8.
std::string format_json(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

/// Returns whether the manifest's sizes are in range, and its mask and block counts match them.
bool is_consistent(const Manifest& manifest) {
  const auto is_side = [](Index side) {
    return side > 0 && side <= std::numeric_limits<int>::max();
  };
  const auto& [layout, partition, blocks] = manifest;
  return is_side(layout.grid.shape.rows) && is_side(layout.grid.shape.columns) &&
         is_side(partition.size.rows) && is_side(partition.size.columns) &&
         is_side(partition.halo + 1) && !layout.bands.empty() &&
         (layout.mask_count <= 1 || layout.mask_count == layout.bands.size()) &&
         (blocks.empty() || std::ssize(blocks) == manifest.make_tiling().get_shard_count());
}

/// Rejects deep nesting, because some JSON operations recurse; a manifest has six levels. The
/// parser's own depth callback takes time quadratic in the number of blocks.
void check_depth(std::string_view json) {
  int depth = 0;
  bool quoted = false;
  for (std::size_t i = 0; i < json.size(); ++i) {
    const char character = json[i];
    if (character == '\\') ++i;
    if (character == '"') quoted = !quoted;
    if (quoted) continue;
    if (character == '[' || character == '{') ++depth;
    if (character == ']' || character == '}') --depth;
    if (depth > 16) throw IoError("it is nested too deeply for a manifest");
  }
}

}  // namespace

std::string format_hex(std::uint64_t hash) { return fmt::format("{:016x}", hash); }

raster::Tiling Manifest::make_tiling() const {
  const raster::Tiling tiling{
      .area = layout.grid.get_full_extent(), .shard = partition.size, .halo = partition.halo};
  if (tiling.get_shard_count() > block_count_limit) {
    throw UsageError("the raster would have {} blocks, and the limit is {}; increase {}",
                     tiling.get_shard_count(), block_count_limit, option_reference("size"));
  }
  return tiling;
}

std::string Manifest::format_block_name(Index block) const {
  const Index column_count = make_tiling().get_column_count();
  return fmt::format("{}{:04}_{:04}.tif", io::block_file_prefix, block / column_count,
                     block % column_count);
}

std::string Manifest::to_json() const {
  Json json{{"format", format_name},
            {"version", format_version},
            {"raster", encode_layout(layout)},
            {"cut",
             {{"rows", partition.size.rows},
              {"columns", partition.size.columns},
              {"halo", partition.halo}}},
            {"blocks", Json::array()}};
  const auto encode_window = [](const Window& window) {
    return Json{window.column, window.row, window.shape.columns, window.shape.rows};
  };
  for (Index block = 0; block < std::ssize(blocks); ++block) {
    json["blocks"].push_back({{"file", format_block_name(block)},
                              {"core", encode_window(make_tiling().get_core(block))},
                              {"extent", encode_window(make_tiling().get_extent(block))},
                              {"cells", blocks[block].cells},
                              {"metadata", blocks[block].metadata}});
  }
  json["checksum"] = format_hex(compute_hash(format_json(json)));
  return format_json(json, 1) + '\n';
}

Manifest Manifest::parse_json(const std::string& json) try {
  check_depth(json);
  Json tree = Json::parse(json);
  if (tree.value("format", "") != format_name) throw IoError("not a manifest of Tessar's blocks");
  if (const int version = tree.at("version"); version > format_version) {
    throw IoError("its format has version {}, and this Tessar reads up to {}; upgrade Tessar",
                  version, format_version);
  }
  const std::string checksum = tree.at("checksum");
  tree.erase("checksum");
  if (checksum != format_hex(compute_hash(format_json(tree)))) {
    throw IoError("it has changed since it was written");
  }
  const Json& partition = tree.at("cut");
  Manifest manifest{decode_layout(tree.at("raster")),
                    {{partition.at("rows"), partition.at("columns")}, partition.at("halo")}};
  for (const Json& block : tree.at("blocks")) {
    manifest.blocks.push_back({block.at("cells"), block.at("metadata")});
  }
  if (!is_consistent(manifest)) {
    throw IoError("the raster size, block size and block count are inconsistent");
  }
  return manifest;
} catch (const Json::exception& error) {
  throw IoError("it is damaged or truncated: {}", error.what());
}

std::string get_manifest_path(const std::string& directory) {
  return (std::filesystem::path(directory) / io::manifest_file_name).string();
}

Manifest read_manifest(const std::string& directory) {
  return add_error_context(get_manifest_path(directory), [&] {
    const io::LocalFile file(get_manifest_path(directory));
    if (file_size(file.get_path()) > 512 * block_count_limit) {
      throw IoError("it is too large for a manifest");
    }
    Manifest manifest = Manifest::parse_json(io::read_bytes(file.get_path()));
    if (manifest.blocks.empty()) throw IoError("it lists no blocks");
    return manifest;
  });
}

}  // namespace tessar::blocks
