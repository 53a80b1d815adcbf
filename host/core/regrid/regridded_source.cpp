// Implements the shifted and the nearest-neighbour sources.
#include "core/regrid/regridded_source.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "core/aligned_buffer.hpp"
#include "core/regrid/longitude.hpp"

namespace tessar::regrid {
namespace {

/// Presents `source` on the grid `target`, for the classes below. Bands
/// without a mask get one that marks the cells that `source` covers.
class RegriddedSource : public Source {
 public:
  RegriddedSource(std::shared_ptr<Source> source, const Grid& target) : source_(std::move(source)) {
    grid = target;
    bands = source_->bands;
    blocks = source_->blocks;
    bands_are_times = source_->bands_are_times;
    for (Band& band : bands) band.mask = band.mask.value_or(get_coverage_band());
    bands.push_back({.role = Band::Role::mask});
  }

 protected:
  /// Returns the index of the added mask band, which is 1 where the source has cells.
  [[nodiscard]] int get_coverage_band() const { return static_cast<int>(source_->bands.size()); }

  /// The cells of a source window, with one buffer for each requested band.
  struct SourceCells {
    AlignedBuffer memory;
    std::vector<std::byte*> bands;
  };

  /// Returns the size of one cell, summed over the `requested` bands.
  [[nodiscard]] Index count_cell_bytes(std::span<const BandCells> requested) const {
    Index bytes = 0;
    for (const BandCells& request : requested) bytes += bands[request.band].format.get_cell_bytes();
    return bytes;
  }

  /// Reads `window` of the wrapped source into new buffers, one for each `requested` band.
  [[nodiscard]] SourceCells read_into_buffers(const Window& window,
                                              std::span<const BandCells> requested) const {
    const Index cells = (window.shape.count_cells() + 7) / 8 * 8;
    SourceCells buffers{AlignedBuffer(cells * count_cell_bytes(requested))};
    std::vector<BandCells> targets;
    auto* next = buffers.memory.get_pointer<std::byte>();
    for (const BandCells& request : requested) {
      buffers.bands.push_back(
          std::exchange(next, next + cells * bands[request.band].format.get_cell_bytes()));
      targets.push_back({request.band, buffers.bands.back()});
    }
    read_source(window, targets);
    return buffers;
  }

  /// Reads `window` of the wrapped source, and fills the coverage band with 1.
  void read_source(const Window& window, std::span<const BandCells> requested) const {
    std::vector<BandCells> targets;
    for (const BandCells& request : requested) {
      if (request.band == get_coverage_band()) {
        std::memset(request.cells, 1, window.shape.count_cells());
      } else {
        targets.push_back(request);
      }
    }
    if (!targets.empty()) source_->read_window(window, targets);
  }

  std::shared_ptr<Source> source_;
};

/// Presents a source on a grid of the same cell size, on which it occupies the window `extent`.
/// On a geographic grid, it repeats every 360 degrees.
class ShiftedSource final : public RegriddedSource {
 public:
  ShiftedSource(std::shared_ptr<Source> inner, const Grid& target, const Window& extent)
      : RegriddedSource(std::move(inner), target),
        extent_(extent),
        wrap_count_(MapTransform(target).count_wrap_columns()) {
    blocks.row += extent.row;
    blocks.column += extent.column;
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    const std::vector<Window> copies = list_copies(window);
    if (copies.size() == 1 && window.intersect_with(copies[0]) == window) {
      return read_source(window.make_relative_to(copies[0]), requested);
    }
    fill_with_nodata(bands, window, requested);
    for (const Window& copy : copies) {
      const Window overlap = window.intersect_with(copy);
      if (overlap.empty()) continue;
      const SourceCells buffers = read_into_buffers(overlap.make_relative_to(copy), requested);
      for (std::size_t i = 0; i < requested.size(); ++i) {
        copy_overlap(buffers.bands[i], overlap, requested[i].cells, window,
                     bands[requested[i].band].format.get_cell_bytes());
      }
    }
  }

 private:
  /// Returns the extents of the source's copies in the columns of `window`. Where a source that is
  /// wider than 360 degrees overlaps its copies, the original comes last and so takes precedence.
  [[nodiscard]] std::vector<Window> list_copies(const Window& window) const {
    if (wrap_count_ == 0) return {extent_};
    std::vector<Window> copies;
    const Index first = (window.column - extent_.get_end_column()) / wrap_count_ - 1;
    for (Window copy = extent_.translate_by(0, first * wrap_count_);
         copy.column < window.get_end_column(); copy.column += wrap_count_) {
      if (copy.get_end_column() > window.column) copies.push_back(copy);
    }
    std::ranges::stable_partition(copies, [&](const Window& copy) { return copy != extent_; });
    return copies;
  }

  Window extent_;
  Index wrap_count_;  ///< The number of columns in 360 degrees, or 0.
};

/// The most bytes of source cells that nearest-neighbour resampling reads at once.
constexpr Index max_gathered_bytes = 8 << 20;

/// Resamples a source by nearest neighbour to a grid of any georeferencing.
class NearestSource final : public RegriddedSource {
 public:
  NearestSource(std::shared_ptr<Source> inner, const Grid& target, CellMapper mapper)
      : RegriddedSource(std::move(inner), target), mapper_(std::move(mapper)) {
    blocks = {.shape = {512, 512}};
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    fill_with_nodata(bands, window, requested);
    const Index max_cells = max_gathered_bytes / std::max<Index>(1, count_cell_bytes(requested));
    mapper_.locate_pieces(window, {}, max_cells, [&](const CellPositions& positions) {
      if (positions.source_window.empty()) return;
      const SourceCells buffers = read_into_buffers(positions.source_window, requested);
      for (std::size_t i = 0; i < requested.size(); ++i) {
        visit_type_of_size(bands[requested[i].band].format.get_cell_bytes(), [&]<class T>(T) {
          gather_band(positions, reinterpret_cast<const T*>(buffers.bands[i]), window,
                      reinterpret_cast<T*>(requested[i].cells));
        });
      }
    });
  }

 private:
  /// Copies the cells at `positions` from `from`, which holds their source window, to `to`, which
  /// holds `window`.
  template <class T>
  static void gather_band(const CellPositions& positions, const T* from, const Window& window,
                          T* to) {
    const auto [top, left, shape] = positions.window.make_relative_to(window);
    const Index stride = positions.source_window.shape.columns;
    const Index origin = positions.source_window.row * stride + positions.source_window.column;
    for (Index row = 0; row < shape.rows; ++row) {
      const int* rows = &positions.rows[row * shape.columns];
      const int* columns = &positions.columns[row * shape.columns];
      T* line = to + (top + row) * window.shape.columns + left;
      for (Index i = 0; i < shape.columns; ++i) {
        if (columns[i] >= 0) line[i] = from[rows[i] * stride + columns[i] - origin];
      }
    }
  }

  CellMapper mapper_;
};

/// Resamples a source by nearest neighbour to a grid with the same axes, on which the source row
/// depends only on the row, and the source column only on the column.
class SeparableNearestSource final : public RegriddedSource {
 public:
  SeparableNearestSource(std::shared_ptr<Source> inner, const Grid& target,
                         const Periodicity& periodicity)
      : RegriddedSource(std::move(inner), target), source_transform_(source_->grid, periodicity) {
    const Point corner = to_target_cell({0, 0});
    const Point end = to_target_cell(
        {static_cast<double>(blocks.shape.columns), static_cast<double>(blocks.shape.rows)});
    const auto clamp_length = [](double cells, Index max_length) {
      return std::clamp<Index>(std::llround(std::min(std::abs(cells), 1e9)), 1, max_length);
    };
    blocks.shape = {clamp_length(end.y - corner.y, 2048),
                    clamp_length(end.x - corner.x, blocks.is_striped ? grid.shape.columns : 2048)};
    blocks.row = std::llround(corner.y);
    blocks.column = std::llround(corner.x);
    blocks.is_in_memory = false;
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    const IndexTable indices = compute_indices(window);
    if (std::ranges::min(indices.rows) < 0 || std::ranges::min(indices.columns) < 0) {
      fill_with_nodata(bands, window, requested);
    }
    for (std::vector parts{window.make_relative_to(window)}; !parts.empty();) {
      const Window part = parts.back();
      parts.pop_back();
      const Window input = indices.compute_source_window(part);
      // Downsampling needs a large source window, so `part` is split to bound the memory.
      if (input.shape.count_cells() * count_cell_bytes(requested) > max_gathered_bytes &&
          part.shape.count_cells() > 1) {
        const auto [rows, columns] = part.shape;
        const auto [first, second] =
            split_in_half(part, rows >= columns || (rows > 1 && source_->blocks.is_striped));
        parts.insert(parts.end(), {second, first});
      } else if (!input.empty()) {
        gather_cells(indices, part, input, requested);
      }
    }
  }

 private:
  /// The source row of each row of a window, and the source column of each column, or -1.
  struct IndexTable {
    std::vector<int> rows;
    std::vector<int> columns;

    /// Returns the bounding window of the source cells that `part` of the table refers to.
    [[nodiscard]] Window compute_source_window(const Window& part) const {
      const auto find_range = [](const std::vector<int>& indices, Index first, Index count) {
        int low = std::numeric_limits<int>::max();
        int high = -1;
        for (const int index : std::span(indices).subspan(first, count)) {
          low = index < 0 ? low : std::min(low, index);
          high = std::max(high, index);
        }
        return std::pair(low, high);
      };
      const auto [top, bottom] = find_range(rows, part.row, part.shape.rows);
      const auto [left, right] = find_range(columns, part.column, part.shape.columns);
      return bottom < 0 || right < 0 ? Window{}
                                     : Window{top, left, {bottom - top + 1, right - left + 1}};
    }
  };

  /// Converts a (column, row) position from the wrapped source's grid to the target grid.
  [[nodiscard]] Point to_target_cell(Point cell) const {
    return grid.transform.value_or(Transform{})
        .to_cell_coordinates(source_->grid.transform.value_or(Transform{})(cell));
  }

  /// Returns the index of the cell at `position`, or -1 outside [0, `size`). A position on the
  /// boundary between two cells selects the later cell, as in GDAL.
  static int to_cell_index(double position, Index size) {
    const double index = std::floor(position + 1e-9);
    return index >= 0 && index < static_cast<double>(size) ? static_cast<int>(index) : -1;
  }

  /// Returns the nearest source cell for each cell of `window` on the target grid.
  [[nodiscard]] IndexTable compute_indices(const Window& window) const {
    const auto [rows, columns] = source_->grid.shape;
    const auto centre = [](Index index) { return static_cast<double>(index) + 0.5; };
    IndexTable indices;
    const Transform from = grid.transform.value_or(Transform{});
    const Transform to = source_->grid.transform.value_or(Transform{});
    for (Index r = window.row; r < window.get_end_row(); ++r) {
      indices.rows.push_back(to_cell_index(to.to_cell_coordinates(from({0, centre(r)})).y, rows));
    }
    for (Index c = window.column; c < window.get_end_column(); ++c) {
      indices.columns.push_back(
          to_cell_index(source_transform_.locate_point(from({centre(c), 0})).x, columns));
    }
    return indices;
  }

  /// Copies one band's cells from `from`, which holds `input`, to their targets in `part`.
  template <class T>
  static void gather_band(const IndexTable& indices, const Window& part, const Window& input,
                          const T* from, T* to) {
    const Index width = std::ssize(indices.columns);
    const int* columns = indices.columns.data();
    for (Index r = part.row; r < part.get_end_row(); ++r) {
      T* line = to + r * width;
      if (indices.rows[r] < 0) continue;
      if (r > part.row && indices.rows[r] == indices.rows[r - 1]) {
        std::copy_n(line - width + part.column, part.shape.columns, line + part.column);
        continue;
      }
      const Index origin = (indices.rows[r] - input.row) * input.shape.columns - input.column;
      for (Index c = part.column; c < part.get_end_column(); ++c) {
        if (columns[c] >= 0) line[c] = from[origin + columns[c]];
      }
    }
  }

  /// Reads the source window `input`, and fills `part` of the `requested` buffers from it.
  void gather_cells(const IndexTable& indices, const Window& part, const Window& input,
                    std::span<const BandCells> requested) const {
    const SourceCells buffers = read_into_buffers(input, requested);
    for (std::size_t i = 0; i < requested.size(); ++i) {
      visit_type_of_size(bands[requested[i].band].format.get_cell_bytes(), [&]<class T>(T) {
        gather_band(indices, part, input, reinterpret_cast<const T*>(buffers.bands[i]),
                    reinterpret_cast<T*>(requested[i].cells));
      });
    }
  }

  MapTransform source_transform_;
};

}  // namespace

void fill_with_nodata(std::span<const Band> bands, const Window& window,
                      std::span<const BandCells> requested) {
  for (const auto& [index, cells] : requested) {
    const Band& band = bands[index];
    const ScalarValue nodata =
        try_convert_value(band.format.type, band.nodata.value_or(0)).value_or(0);
    std::memset(cells, 0, window.shape.count_cells() * band.format.get_cell_bytes());
    if (nodata == 0 || band.format.complex || band.role != Band::Role::data) continue;
    fill_cells(cells, window.shape.count_cells(), band.format.type, nodata);
  }
}

std::shared_ptr<Source> make_shifted_source(const std::shared_ptr<Source>& source, const Grid& grid,
                                            const Window& window, bool covers_area) {
  auto result = std::make_shared<ShiftedSource>(source, grid, window);
  if (covers_area) result->bands = source->bands;
  return result;
}

std::shared_ptr<Source> make_nearest_source(std::shared_ptr<Source> source, const Grid& grid,
                                            CellMapper mapper) {
  return std::make_shared<NearestSource>(std::move(source), grid, std::move(mapper));
}

std::shared_ptr<Source> make_nearest_source(std::shared_ptr<Source> source, const Grid& grid,
                                            const Periodicity& periodicity) {
  return std::make_shared<SeparableNearestSource>(std::move(source), grid, periodicity);
}

}  // namespace tessar::regrid
