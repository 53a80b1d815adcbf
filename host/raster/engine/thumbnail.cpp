#include "raster/engine/thumbnail.hpp"

#include "core/serialization.hpp"

namespace tessar::raster {
namespace {

/// Returns the thumbnail cells that are sampled from `window`.
Window compute_sampled_window(const Window& window, Shape stride) {
  const Index row = ceil_div(window.row, stride.rows);
  const Index column = ceil_div(window.column, stride.columns);
  return {row,
          column,
          {ceil_div(window.get_end_row(), stride.rows) - row,
           ceil_div(window.get_end_column(), stride.columns) - column}};
}

}  // namespace

Thumbnail::Thumbnail(Shape area, Index max_side)
    : stride_{ceil_div(area.rows, max_side), ceil_div(area.columns, max_side)},
      cells_({ceil_div(area.rows, stride_.rows), ceil_div(area.columns, stride_.columns)}) {}

std::unique_ptr<Sink> Thumbnail::make_mapper(std::string_view serialized_config) {
  return std::make_unique<Thumbnail>(deserialize_as<Shape>(serialized_config));
}

Sink::MapperConfig Thumbnail::get_mapper_config() const {
  return {kind, serialize_values(stride_)};
}

void Thumbnail::map_window(const Window& window, BandBuffers bands, PartialResult& result) {
  const auto* values = reinterpret_cast<const float*>(bands[0]);
  const Window sampled = compute_sampled_window(window, stride_);
  auto* next = reinterpret_cast<float*>(
      result.parts.emplace_back(sampled.shape.count_cells() * sizeof(float), '\0').data());
  for (Index row = sampled.row; row < sampled.get_end_row(); ++row) {
    const float* line = values + (row * stride_.rows - window.row) * window.shape.columns;
    for (Index column = sampled.column; column < sampled.get_end_column(); ++column) {
      *next++ = line[column * stride_.columns - window.column];
    }
  }
}

void Thumbnail::merge_result(PartialResult& result) {
  copy_overlap(reinterpret_cast<const std::byte*>(result.parts.at(0).data()),
               compute_sampled_window(result.window, stride_),
               reinterpret_cast<std::byte*>(cells_.data()), {0, 0, cells_.get_shape()},
               sizeof(float));
}

}  // namespace tessar::raster
