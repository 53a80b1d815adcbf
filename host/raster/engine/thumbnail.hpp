// A subsampled copy of a pass's output, for previews.
#pragma once

#include "core/raster.hpp"

namespace tessar::raster {

/// Keeps evenly spaced cells of one float32 band.
class Thumbnail final : public Sink {
 public:
  static constexpr const char* kind = "thumbnail";
  /// Creates a replica of this sink for a worker, from the result of `get_mapper_config`.
  static std::unique_ptr<Sink> make_mapper(std::string_view serialized_config);

  /// Creates a thumbnail of `area` in which neither side exceeds `max_side` cells.
  Thumbnail(Shape area, Index max_side);

  /// Creates a worker's replica, which samples cells `cell_stride` apart but stores no thumbnail.
  explicit Thumbnail(Shape cell_stride) : stride_(cell_stride) {}

  /// Stores the cells that are sampled from `window` as the only part of `result`.
  void map_window(const Window& window, BandBuffers bands, PartialResult& result) override;
  void merge_result(PartialResult& result) override;
  [[nodiscard]] MapperConfig get_mapper_config() const override;

  [[nodiscard]] const Matrix<float>& get_cells() const { return cells_; }

  /// Returns the distance between the sampled cells, in rows and columns of the area.
  [[nodiscard]] Shape get_stride() const { return stride_; }

 private:
  Shape stride_;
  Matrix<float> cells_;
};

}  // namespace tessar::raster
