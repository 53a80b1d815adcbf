// Finds out what a format cannot store, before the work starts, by writing a small sample with it.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <random>
#include <set>
#include <span>
#include <utility>

#include "core/error.hpp"
#include "core/text.hpp"
#include "io/files/paths.hpp"
#include "io/gdal/outputs.hpp"
#include "io/gdal/round_trip.hpp"

namespace tessar::geo {
namespace {

/// Returns whether a sample can reveal anything about `format` that `check_layout` does not know.
bool needs_sample(const OutputFormat& format) {
  // These drivers accept only certain sizes, so only their complete file is compared.
  if (format.is_vector ||
      std::ranges::contains(std::array{"SRTMHGT", "DTED", "USGSDEM", "BLX"}, format.driver)) {
    return false;
  }
  if (format.driver == "netCDF" || format.driver == "Zarr") {
    return format.options.contains("FORMAT");
  }
  static const std::set<std::string> layout_keys{"TILED", "BLOCKXSIZE", "BLOCKYSIZE", "BIGTIFF"};
  const auto is_harmless = [](const auto& option) {
    return layout_keys.contains(option.first) ||
           (option.first == "COMPRESS" && is_general_lossless_codec(option.second));
  };
  return (format.driver != "GTiff" && format.driver != "COG") ||
         !std::ranges::all_of(format.options, is_harmless);
}

/// Returns `layout` reduced to its first cells and bands.
RasterLayout make_sample_layout(RasterLayout layout) {
  constexpr std::size_t max_band_count = 8;
  layout.grid = layout.grid.crop_to(layout.grid.get_full_extent().intersect_with({0, 0, {24, 40}}));
  layout.bands.resize(std::min(layout.bands.size(), max_band_count));
  layout.mask_count = std::min(layout.mask_count, max_band_count);
  return layout;
}

/// Returns whether the sample's `cell` is invalid in the band or mask with the index `plane`.
bool is_invalid_sample_cell(Index cell, std::size_t plane) { return (cell + plane) % 7 == 1; }

/// Returns seeded cells for the band `index`. They are small, because the result's range is not
/// known yet, and use all digits of a floating-point type.
std::string make_sample_band(const RasterLayout& layout, std::size_t index,
                             const OutputFormat& format) {
  const Band& band = layout.bands[index];
  const CellType type = band.format.type;
  double limit = std::min(100.0, std::exp2(format.get_bit_depth().value_or(8)));
  if (band.classes && !band.classes->colours.empty()) {
    limit = std::min(limit, static_cast<double>(band.classes->colours.size()));
  }
  // The result may have no invalid cell, so that is left to the complete file where it is compared.
  const bool has_nodata = copies_cells_verbatim(format) || format.has_lossy_codec();
  std::mt19937 engine(index);
  std::uniform_real_distribution<double> distribution(0, limit);
  std::string cells(layout.grid.shape.count_cells() * band.format.get_cell_bytes(), '\0');
  for (Index cell = 0; cell < layout.grid.shape.count_cells(); ++cell) {
    ScalarValue value = distribution(engine);
    if (!is_floating_point(type) || layout.is_float16) value = std::floor(value);
    if (has_nodata && band.nodata && is_invalid_sample_cell(cell, index)) {
      value = try_convert_value(type, *band.nodata).value_or(value);
    }
    const std::uint64_t bits = encode_cell(type, value);
    std::memcpy(&cells[cell * band.format.get_cell_bytes()], &bits, get_type_size(type));
  }
  return cells;
}

/// Writes the sample raster of `layout`, for the output format `target`, to `path` in `format`.
void write_sample(const std::filesystem::path& path, const OutputFormat& format,
                  const RasterLayout& layout, const OutputFormat& target) {
  std::vector<std::string> planes;
  while (planes.size() < layout.bands.size()) {
    planes.push_back(make_sample_band(layout, planes.size(), target));
  }
  for (std::size_t index = 0; index < layout.mask_count; ++index) {
    std::string& mask = planes.emplace_back();
    for (Index cell = 0; cell < layout.grid.shape.count_cells(); ++cell) {
      mask += is_invalid_sample_cell(cell, index) ? '\0' : '\xff';
    }
  }
  std::vector<std::byte*> buffers(planes.size());
  std::ranges::transform(planes, buffers.begin(), [](std::string& plane) {
    return std::as_writable_bytes(std::span(plane)).data();
  });
  const Shape block = format.get_requested_block_shape(layout.grid.shape).value_or(Shape{64, 64});
  const auto writer = create_raster(path, format, layout, block);
  PartialResult result{.window = layout.grid.get_full_extent(), .bands = buffers};
  writer->map_window(result.window, buffers, result);
  writer->merge_result(result);
  Progress silent;
  writer->finish_file(silent);
}

}  // namespace

std::vector<std::string> probe_output(const std::function<std::filesystem::path()>& get_sample_path,
                                      const OutputFormat& format, const RasterLayout& layout) {
  if (!needs_sample(format)) return {};
  const std::filesystem::path path = get_sample_path();
  const RasterLayout sample = make_sample_layout(layout);
  try {
    // The writer compares any other format with the GeoTIFF that it converts.
    write_sample(path, format, sample, format);
    if (format.driver == "GTiff") {
      const io::TemporaryDirectory directory(path.parent_path());
      const std::filesystem::path expected = directory.get_path() / "expected.tif";
      write_sample(expected, {"GTiff"}, sample, format);
      Progress silent;
      check_round_trip(expected, path, format, silent);
    }
  } catch (const Error& error) {
    if (error.get_kind() != ErrorKind::general) throw;
    throw UsageError("{}", error.what());
  }
  std::vector<std::string> names = io::list_directory(path.parent_path());
  std::erase(names, path.filename());
  return names;
}

}  // namespace tessar::geo
