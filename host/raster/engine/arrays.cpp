#include "raster/engine/arrays.hpp"

#include <cstring>

#include "core/regrid/regridded_source.hpp"

namespace tessar::raster {
namespace {

/// Copies `window` of `array` to `destination`, whose rows are `row_bytes` apart.
template <class T>
void gather_window(const StridedArray& array, const Window& window, std::byte* destination,
                   Index row_bytes) {
  const auto [rows, columns] = window.shape;
  const std::byte* corner =
      array.origin + window.row * array.row_stride + window.column * array.column_stride;
  if (array.column_stride == sizeof(T)) {
    for (Index row = 0; row < rows; ++row) {
      std::memcpy(destination + row * row_bytes, corner + row * array.row_stride,
                  columns * sizeof(T));
    }
    return;
  }
  // Copy a column-major array 8 columns at a time, so that the next rows hit the same cache lines.
  const Index run_length = std::abs(array.row_stride) < std::abs(array.column_stride) ? 8 : columns;
  for (Index first = 0; first < columns; first += run_length) {
    const Index end = std::min(columns, first + run_length);
    for (Index row = 0; row < rows; ++row) {
      for (Index column = first; column < end; ++column) {
        std::memcpy(destination + row * row_bytes + column * sizeof(T),
                    corner + row * array.row_stride + column * array.column_stride, sizeof(T));
      }
    }
  }
}

}  // namespace

ArraySource::ArraySource(Shape shape) {
  grid.shape = shape;
  blocks = {.shape = {1, shape.columns}, .is_striped = true, .is_in_memory = true};
}

void ArraySource::add_band(const Band& band, const void* cells) {
  bands.push_back(band);
  const Index bytes = band.format.get_cell_bytes();
  arrays_.push_back({static_cast<const std::byte*>(cells), grid.shape.columns * bytes, bytes});
}

void ArraySource::set_band_array(int band, const StridedArray& array, const Window& extent) {
  arrays_[band] = array;
  arrays_[band].origin -= extent.row * array.row_stride + extent.column * array.column_stride;
}

void ArraySource::read_window(const Window& window, std::span<const BandCells> requested) {
  read_into_region(window, requested, window);
}

bool ArraySource::read_into_region(const Window& window, std::span<const BandCells> requested,
                                   const Window& region) {
  for (const auto& [band, cells] : requested) {
    const Index bytes = bands[band].format.get_cell_bytes();
    const Index row_bytes = region.shape.columns * bytes;
    std::byte* destination =
        cells + (window.row - region.row) * row_bytes + (window.column - region.column) * bytes;
    regrid::visit_type_of_size(bands[band].format.get_cell_bytes(), [&]<class T>(T) {
      gather_window<T>(arrays_[band], window, destination, row_bytes);
    });
    for (Index row = 0; bands[band].role == Band::Role::mask && row < window.shape.rows; ++row) {
      for (std::byte& flag : std::span(destination + row * row_bytes, window.shape.columns)) {
        flag = std::byte{flag == std::byte{}};
      }
    }
  }
  return true;
}

ConstPlaneView ArraySource::get_view(int band) {
  const auto& [origin, row_stride, column_stride, device] = arrays_[band];
  // A mask has to be inverted while it is read.
  const bool is_usable = bands[band].role != Band::Role::mask &&
                         (device || column_stride == bands[band].format.get_cell_bytes());
  return {is_usable ? origin : nullptr, row_stride, device, column_stride};
}

void ArraySink::map_window(const Window& window, BandBuffers bands, PartialResult& /*result*/) {
  for (std::size_t band = 0; const auto& [cells, cell_bytes] : bands_) {
    const std::byte* computed = bands[band++];
    const bool is_in_place =
        computed == cells + (window.row * shape_.columns + window.column) * cell_bytes;
    if (!is_in_place) copy_overlap(computed, window, cells, {0, 0, shape_}, cell_bytes);
  }
}

}  // namespace tessar::raster
