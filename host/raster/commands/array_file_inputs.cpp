// Maps the axes of an array to layers, rows and columns, and reads its windows.
#include "raster/commands/array_file_inputs.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <limits>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "io/arrays/array_file.hpp"
#include "io/arrays/npy_layout.hpp"
#include "io/files/paths.hpp"
#include "io/files/positional_io.hpp"
#include "raster/engine/arrays.hpp"

namespace tessar::calc {
namespace {

/// One axis of an array.
struct ArrayAxis {
  Index length = 1;
  Index stride = 0;  ///< In bytes.
};

/// The axes of an image.
struct ImageAxes {
  ArrayAxis layers;
  ArrayAxis rows;
  ArrayAxis columns;
};

/// Assigns the `dimensions` of a contiguous array, whose cells have `cell_bytes`, to image axes.
ImageAxes find_image_axes(std::span<const Index> dimensions, Index cell_bytes, bool is_column_major,
                          bool has_layers_last) {
  std::vector<ArrayAxis> axes(dimensions.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::size_t axis = is_column_major ? i : axes.size() - 1 - i;
    axes[axis] = {dimensions[axis], cell_bytes};
    cell_bytes *= dimensions[axis];
  }
  if (axes.size() > 3) std::erase_if(axes, [](const ArrayAxis& axis) { return axis.length == 1; });
  while (axes.size() < 2) axes.insert(axes.begin(), {1, cell_bytes});
  if (axes.size() > 3 ||
      std::ranges::max(axes, {}, &ArrayAxis::length).length > std::numeric_limits<int>::max()) {
    throw UsageError("an image has at most 3 dimensions, each of at most 2147483647 cells");
  }
  if (axes.size() == 2) return {{1, cell_bytes}, axes[0], axes[1]};
  constexpr Index max_colour_count = 4;
  if (has_layers_last ||
      (axes[2].length <= max_colour_count && axes[0].length > max_colour_count)) {
    return {axes[2], axes[0], axes[1]};
  }
  return {axes[0], axes[1], axes[2]};
}

/// Reads windows of an NPY file in their stored type.
class NpySource final : public Source {
 public:
  NpySource(std::string path, const io::NpyLayout& layout)
      : path_(std::move(path)),
        data_offset_(layout.data_offset),
        cell_bytes_(layout.format.get_cell_bytes()),
        axes_(find_image_axes(layout.dimensions, cell_bytes_, layout.is_column_major, false)) {
    grid.shape = {axes_.rows.length, axes_.columns.length};
    bands.resize(axes_.layers.length,
                 {layout.format, layout.is_boolean ? Band::Role::boolean : Band::Role::data});
    bands_are_times = true;
    blocks = {.shape = {1, grid.shape.columns}, .is_striped = true};
    if (axes_.rows.stride < axes_.columns.stride) blocks = {.shape = {1024, 256}};
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    // Interleaved layers are all read at once.
    if (axes_.layers.stride < std::min(axes_.rows.stride, axes_.columns.stride)) {
      return read_layers(window, requested, 0, axes_.layers.length);
    }
    for (const BandCells& request : requested) read_layers(window, {&request, 1}, request.band, 1);
  }

 private:
  /// Reads `requested` from `layer_count` layers that start at `first_layer`, a few lines at a
  /// time. A line is a row or a column, whichever is contiguous in the file.
  void read_layers(const Window& window, std::span<const BandCells> requested, int first_layer,
                   Index layer_count) const {
    const bool is_by_column = axes_.rows.stride < axes_.columns.stride;
    const auto [rows, columns] = window.shape;
    const Index line_stride = std::max(axes_.rows.stride, axes_.columns.stride);
    const Index cell_stride = std::min(axes_.rows.stride, axes_.columns.stride);
    const Index line_bytes = ((is_by_column ? rows : columns) - 1) * cell_stride +
                             (layer_count - 1) * axes_.layers.stride + cell_bytes_;
    const Index line_count = is_by_column ? columns : rows;
    const Index batch_size = std::clamp<Index>((256 << 10) / line_bytes, 1, line_count);
    const Index start = data_offset_ + first_layer * axes_.layers.stride +
                        window.row * axes_.rows.stride + window.column * axes_.columns.stride;
    std::vector<std::byte> lines(batch_size * line_bytes);
    for (Index first = 0; first < line_count; first += batch_size) {
      const Index count = std::min(batch_size, line_count - first);
      read_lines(start + first * line_stride, line_stride, line_bytes,
                 std::span(lines).first(count * line_bytes));
      const Window part =
          is_by_column ? Window{0, first, {rows, count}} : Window{first, 0, {count, columns}};
      for (const auto& [band, cells] : requested) {
        raster::ArraySource batch(window.shape);
        batch.add_band(bands[band], nullptr);
        batch.set_band_array(
            0,
            {&lines[(band - first_layer) * axes_.layers.stride],
             is_by_column ? cell_stride : line_bytes, is_by_column ? line_bytes : cell_stride},
            part);
        batch.read_into_region(part, std::array{BandCells{0, cells}}, {0, 0, window.shape});
      }
    }
  }

  /// Fills `lines` with runs of `line_bytes` that are `stride` bytes apart from `offset` on.
  void read_lines(Index offset, Index stride, Index line_bytes, std::span<std::byte> lines) const {
    // The file does not stay open, because a stack may have more files than a process may open.
    const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path_.c_str(), "rbe"),
                                                               std::fclose);
    const std::size_t run_bytes = stride == line_bytes ? lines.size() : line_bytes;
    for (; !lines.empty(); lines = lines.subspan(run_bytes), offset += stride) {
      if (!file || !io::transfer_all(pread, fileno(file.get()), offset, lines.first(run_bytes))) {
        throw IoError("{}: the file is truncated or has changed", path_);
      }
    }
  }

  std::string path_;
  Index data_offset_;
  int cell_bytes_;
  ImageAxes axes_;
};

/// Loads `variable` of `file`, as float64 or complex64, and returns a source that owns the cells.
std::shared_ptr<Source> load_image(io::ArrayFile& file, const io::Variable& variable) {
  const auto array = std::make_shared<const io::Array>(file.read_variable(variable));
  const bool is_complex = array->real.empty();
  const CellFormat format{is_complex ? CellType::f32 : CellType::f64, is_complex};
  const auto* cells = is_complex ? reinterpret_cast<const std::byte*>(array->complex.data())
                                 : reinterpret_cast<const std::byte*>(array->real.data());
  const ImageAxes axes = add_error_context(file.get_path(), [&] {
    return find_image_axes(variable.dimensions, format.get_cell_bytes(), array->transposed,
                           file.get_format() == io::ArrayFormat::mat);
  });
  const std::shared_ptr<raster::ArraySource> source(
      new raster::ArraySource({axes.rows.length, axes.columns.length}),
      [array](const raster::ArraySource* used) { delete used; });
  source->bands_are_times = true;
  source->blocks.is_in_memory = axes.columns.stride == format.get_cell_bytes();
  for (int layer = 0; layer < axes.layers.length; ++layer) {
    source->add_band({format}, nullptr);
    source->set_band_array(
        layer, {cells + layer * axes.layers.stride, axes.rows.stride, axes.columns.stride}, {});
  }
  return source;
}

}  // namespace

bool has_array_extension(const std::string& path) {
  return std::ranges::contains(std::array{".npy", ".npz", ".mat"}, io::get_extension(path));
}

std::shared_ptr<Source> open_array_file(const geo::InputName& name, const MemoryLimit& memory) {
  io::ArrayFile file(name.file, memory.subtract_bytes(memory.get_free_bytes() / 2));
  const io::Variable variable =
      file.select_variable(name.part, io::ArrayKind::any_array, name.file + ":NAME");
  if (file.get_format() == io::ArrayFormat::npy && variable.slice.empty() &&
      !io::is_virtual_path(name.file)) {
    const auto source = add_error_context(name.file, [&] {
      const std::optional<io::NpyLayout> layout = io::read_npy_layout(name.file);
      return layout ? std::make_shared<NpySource>(name.file, *layout) : nullptr;
    });
    if (source) return source;
  }
  return load_image(file, variable);
}

}  // namespace tessar::calc
