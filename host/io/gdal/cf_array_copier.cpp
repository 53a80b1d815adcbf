// Divides a variable into hyperslabs, and fills each in the stored order, direction and type.
#include "io/gdal/cf_array_copier.hpp"

#include <algorithm>
#include <cstdint>
#include <ranges>
#include <utility>

#include "io/gdal/dataset_properties.hpp"

namespace tessar::geo {

CfArrayCopier::CfArrayCopier(const cf::OutputPlan& plan, CellFormat stored_format, bool is_chunked)
    : plan_(plan), stored_format_(stored_format), chunk_shape_(plan.variable.shape) {
  constexpr Index max_slab_bytes = 4 << 20;
  constexpr Index max_chunk_bytes = 1 << 20;
  constexpr Index max_chunk_side = 512;
  const auto [x, y] = plan.layout.axes;
  const auto [rows, columns] = plan.layout.grid.shape;
  const Index layer_count = std::ssize(plan.bands);
  // A slab has all layers if they vary faster than the rows or the columns.
  const bool has_leading_layers = std::min(x, y) + 2 == chunk_shape_.size();
  slab_layer_count_ = has_leading_layers ? 1 : layer_count;
  const Index row_bytes = columns * stored_format.get_cell_bytes();
  strip_rows_ = std::clamp<Index>(
      (is_chunked ? 2 : 1) * max_slab_bytes / row_bytes / slab_layer_count_, 1, rows);
  if (is_chunked) strip_rows_ = std::min(strip_rows_, max_chunk_side);
  if (has_leading_layers) std::ranges::fill(chunk_shape_, 1);
  chunk_shape_[y] = strip_rows_;
  chunk_shape_[x] = std::min(columns, max_chunk_side);
  if (!has_leading_layers || chunk_shape_.size() == 2 || strip_rows_ < rows) return;

  // Small layers are written several steps of the first dimension at a time.
  const Index step_layer_count = layer_count / plan.variable.shape[0];
  const Index step_count =
      std::min(max_slab_bytes / (step_layer_count * rows * row_bytes), plan.variable.shape[0]);
  if (step_count == 0) return;
  chunk_shape_[0] = std::clamp<Index>(max_chunk_bytes / (rows * row_bytes), 1, step_count);
  slab_layer_count_ = step_count / chunk_shape_[0] * chunk_shape_[0] * step_layer_count;
}

void CfArrayCopier::copy_cells(CellStore& store, GDALMDArray& array, Progress& progress,
                               double progress_fraction) {
  std::vector layers(std::from_range, std::views::iota(0UZ, plan_.bands.size()));
  std::ranges::sort(layers, {},
                    [&](std::size_t layer) -> const auto& { return plan_.band_indices[layer]; });
  const Window raster = plan_.layout.grid.get_full_extent();
  const double row_fraction =
      progress_fraction / static_cast<double>(raster.shape.rows * std::ssize(layers));
  for (const auto slab : layers | std::views::chunk(slab_layer_count_)) {
    for (Index row = 0; row < raster.shape.rows; row += strip_rows_) {
      const Window strip = raster.intersect_with({row, 0, {strip_rows_, raster.shape.columns}});
      write_slab(store, array, strip, slab);
      progress.report_progress(row_fraction *
                               static_cast<double>(strip.shape.rows * std::ssize(slab)));
    }
  }
}

void CfArrayCopier::write_slab(CellStore& store, GDALMDArray& array, const Window& strip,
                               std::span<const std::size_t> layers) {
  const cf::SpatialLayout& layout = plan_.layout;
  const auto [x, y] = layout.axes;
  const std::vector<Index>& first = plan_.band_indices[layers.front()];
  const std::vector<Index>& last = plan_.band_indices[layers.back()];
  std::vector<GUInt64> start(first.begin(), first.end());
  start[y] = strip.row;
  std::vector<std::size_t> count(first.size());
  std::vector<Index> strides(first.size());
  Index bytes = plan_.variable.format.get_cell_bytes();
  for (std::size_t axis = first.size(); axis-- > 0;) {
    Index length = last[axis] - first[axis] + 1;
    if (axis == x || axis == y) length = axis == x ? strip.shape.columns : strip.shape.rows;
    count[axis] = length;
    strides[axis] = std::exchange(bytes, bytes * length);
  }
  cells_.resize(bytes);

  Window window = strip;
  if (layout.y.is_reversed) window.row = layout.grid.shape.rows - strip.get_end_row();
  const auto is_next_band = [&](std::size_t layer, std::size_t next) {
    return plan_.bands[layer] + 1 == plan_.bands[next];
  };
  for (const auto run : layers | std::views::chunk_by(is_next_band)) {
    std::vector<StridedCells> targets;
    for (const std::size_t layer : run) {
      std::byte* target = cells_.data();
      for (std::size_t axis = 0; axis < first.size(); ++axis) {
        target += (plan_.band_indices[layer][axis] - first[axis]) * strides[axis];
      }
      targets.push_back(StridedCells{target, strides[y], strides[x]}.reverse_axes(
          strip.shape, layout.y.is_reversed, layout.x.is_reversed));
    }
    store.read_bands(window, plan_.bands[run.front()], targets);
  }
  const GdalErrorScope errors;
  errors.check_written(array.Write(start.data(), count.data(), nullptr, nullptr,
                                   array.GetDataType(),
                                   convert_cells(strip.shape.count_cells() * std::ssize(layers))));
}

const std::byte* CfArrayCopier::convert_cells(Index cell_count) {
  const CellFormat format = plan_.variable.format;
  if (format == stored_format_) return cells_.data();
  converted_cells_.resize(cell_count * stored_format_.get_cell_bytes());
  if (format.type == CellType::i8) {  // Before 3.7, GDAL has no Int8. It is stored as Int16.
    std::copy_n(reinterpret_cast<const std::int8_t*>(cells_.data()), cell_count,
                reinterpret_cast<std::int16_t*>(converted_cells_.data()));
  } else {
    GDALCopyWords64(cells_.data(), to_gdal_type(format), format.get_cell_bytes(),
                    converted_cells_.data(), to_gdal_type(stored_format_),
                    stored_format_.get_cell_bytes(), cell_count);
  }
  return converted_cells_.data();
}

}  // namespace tessar::geo
