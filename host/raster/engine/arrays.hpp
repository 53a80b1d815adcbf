// A source for rasters in the caller's host or GPU memory, and a sink for those in host memory.
#pragma once

#include <vector>

#include "core/raster.hpp"

namespace tessar::raster {

/// A two-dimensional array. The strides are in bytes, and may be zero or negative.
struct StridedArray {
  const std::byte* origin = nullptr;
  Index row_stride = 0;
  Index column_stride = 0;
  std::optional<DeviceLocation> device;  ///< Empty for host memory.
};

/// Reads arrays that it does not own. The array of a mask band is non-zero at NoData cells, as in
/// NumPy, and is inverted on reading.
class ArraySource final : public Source {
 public:
  explicit ArraySource(Shape shape);

  /// Adds a band whose `cells` are contiguous and row-major. They must outlive every read.
  void add_band(const Band& band, const void* cells);

  /// Replaces the cells of `band` with `array`, which covers `extent` of the grid. No cell outside
  /// `extent` may be read.
  void set_band_array(int band, const StridedArray& array, const Window& extent);

  void read_window(const Window& window, std::span<const BandCells> requested) override;
  bool read_into_region(const Window& window, std::span<const BandCells> requested,
                        const Window& region) override;
  ConstPlaneView get_view(int band) override;

 private:
  /// One array per band.
  std::vector<StridedArray> arrays_;
};

/// Writes each band into a contiguous row-major array.
class ArraySink final : public Sink {
 public:
  explicit ArraySink(Shape shape) : shape_(shape) {}

  /// Appends an output band that is written to `cells`, which must hold the full shape.
  void add_band(CellFormat format, void* cells) {
    bands_.emplace_back(static_cast<std::byte*>(cells), format.get_cell_bytes());
  }

  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override;
  PlaneView get_view(int band) override {
    return {bands_[band].first, shape_.columns * bands_[band].second};
  }

 private:
  Shape shape_;
  std::vector<std::pair<std::byte*, int>> bands_;  ///< The first cell and the bytes per cell.
};

}  // namespace tessar::raster
