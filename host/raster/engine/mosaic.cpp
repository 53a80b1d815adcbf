#include "raster/engine/mosaic.hpp"

#include <cmath>
#include <map>

#include "core/aligned_buffer.hpp"
#include "core/error.hpp"
#include "core/regrid/regridded_source.hpp"

namespace tessar::raster {
namespace {

int count_non_mask_bands(const Source& source) {
  return static_cast<int>(std::ranges::count_if(
      source.bands, [](const Band& band) { return band.role != Band::Role::mask; }));
}

/// A source in which each cell comes from the first part that is valid there. Each data band has
/// its own mask band.
class Mosaic final : public Source {
 public:
  explicit Mosaic(std::vector<MosaicPart> parts)
      : parts_(std::move(parts)), band_count_(count_non_mask_bands(*parts_[0].source)) {
    const Source& first = *parts_[0].source;
    grid = first.grid;
    blocks = first.blocks;
    if (blocks.is_striped) blocks = {.shape = {256, 256}};
    bands_are_times = first.bands_are_times;
    bands.assign(first.bands.begin(), first.bands.begin() + band_count_);
    scaled_.resize(band_count_);
    for (const MosaicPart& part : parts_) {
      if (count_non_mask_bands(*part.source) != band_count_) {
        throw Error("scenes with the same time have different numbers of bands");
      }
      for (int i = 0; i < band_count_; ++i) {
        merge_band_format(i, first.bands[i], part.source->bands[i]);
      }
    }
    for (int i = 0; i < band_count_; ++i) bands[i].mask = band_count_ + i;
    bands.resize(std::size_t{2} * band_count_, {.role = Band::Role::mask});
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    regrid::fill_with_nodata(bands, window, requested);
    std::map<int, std::array<std::byte*, 2>> pairs;
    for (const auto& [band, cells] : requested) {
      pairs[band % band_count_].at(band / band_count_) = cells;
    }
    for (auto& [band, buffers] : pairs) {
      std::vector<std::byte> unrequested(
          buffers[0] == nullptr   ? window.shape.count_cells() * bands[band].format.get_cell_bytes()
          : buffers[1] == nullptr ? window.shape.count_cells()
                                  : 0);
      std::ranges::replace(buffers, nullptr, unrequested.data());
      auto* is_filled = reinterpret_cast<std::uint8_t*>(buffers[1]);
      for (const auto& [source, footprint] : parts_) {
        const Window part = window.intersect_with(footprint);
        if (part.empty()) continue;
        visit_cell_type(source->bands[band].format.type, [&]<class T>(T) {
          const auto add = [&](auto* out) {
            add_part<T>(*source, band, window, part, out, is_filled);
          };
          scaled_[band] ? add(reinterpret_cast<double*>(buffers[0]))
                        : add(reinterpret_cast<T*>(buffers[0]));
        });
      }
    }
  }

 private:
  /// Reconciles band `index` with another part's band: drops a NoData value that differs, and
  /// switches to scaled float64 if the type, scale or offset differs.
  void merge_band_format(int index, const Band& first, const Band& other) {
    Band& band = bands[index];
    if (other.nodata != first.nodata) band.nodata.reset();
    if (other.format == first.format && other.scale == first.scale &&
        other.offset == first.offset) {
      return;
    }
    if (other.format.complex || first.format.complex) {
      throw Error("complex scenes with the same time differ in data type, scale or offset");
    }
    band = {.format = {CellType::f64},
            .role = band.role,
            .name = band.name,
            .unit = band.unit,
            .date = band.date};
    scaled_[index] = true;
  }

  /// Reads band `index` of `source` in `part`, and copies its valid cells to `out`, which holds
  /// `window`, wherever `is_filled` is still zero. It sets `is_filled` there.
  template <class T, class Out>
  void add_part(Source& source, int index, const Window& window, const Window& part, Out* out,
                std::uint8_t* is_filled) const {
    const Band& band = source.bands[index];
    const int mask_bytes = band.mask ? source.bands[*band.mask].format.get_cell_bytes() : 0;
    const Index padded_count = ceil_div(part.shape.count_cells(), 8) * 8;
    const AlignedBuffer memory(padded_count * (band.format.get_cell_bytes() + mask_bytes));
    std::byte* mask = memory.get_pointer<std::byte>() + padded_count * band.format.get_cell_bytes();
    std::vector<BandCells> requested{{index, memory.get_pointer<std::byte>()}};
    if (band.mask) requested.push_back({*band.mask, mask});
    source.read_window(part, requested);

    const auto stored =
        band.nodata ? try_convert_value(band.format.type, *band.nodata) : std::nullopt;
    const bool has_nodata = stored.has_value();
    const auto nodata = static_cast<T>(stored.value_or(0));
    const bool is_scaled = scaled_[index];
    const Index components = band.format.complex ? 2 : 1;
    const T* cells = memory.get_pointer<T>();
    const auto is_valid = [=](Index i) {
      const T* cell = cells + i * components;
      if (std::isnan(static_cast<double>(*cell))) return false;
      if (has_nodata && *cell == nodata && (components == 1 || cell[1] == 0)) return false;
      return mask_bytes == 0 || mask[i * mask_bytes] != std::byte{} ||
             mask[(i + 1) * mask_bytes - 1] != std::byte{};
    };
    const auto [top, left, shape] = part.make_relative_to(window);
    for (Index row = 0, i = 0; row < shape.rows; ++row) {
      Index target = (top + row) * window.shape.columns + left;
      for (const Index end = i + shape.columns; i < end; ++i, ++target) {
        if (is_filled[target] != 0 || !is_valid(i)) continue;
        is_filled[target] = 1;
        std::copy_n(cells + i * components, components, out + target * components);
        if (!is_scaled) continue;
        out[target] = static_cast<Out>(static_cast<double>(cells[i]) * band.scale + band.offset);
      }
    }
  }

  std::vector<MosaicPart> parts_;
  int band_count_;  ///< The number of bands, excluding mask bands.
  std::vector<bool> scaled_;
};

}  // namespace

std::shared_ptr<Source> make_mosaic(std::vector<MosaicPart> parts) {
  return parts.size() == 1 ? parts[0].source : std::make_shared<Mosaic>(std::move(parts));
}

}  // namespace tessar::raster
