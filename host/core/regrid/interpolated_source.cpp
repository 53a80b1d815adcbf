// Reads the source cells of each piece of a window, and passes them to a resampling kernel.
#include "core/regrid/interpolated_source.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <ranges>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/pool.hpp"
#include "core/regrid/nan_filled_source.hpp"

namespace tessar::regrid {
namespace {

/// Returns the filter of `interpolation` for a source of `shape` cells.
resampling::Filter make_resampling_filter(const Interpolation& interpolation, Shape shape) {
  // Like gdalwarp, it does not widen for target cells that are only slightly larger.
  const auto [x, y] = interpolation.scale;
  if (x >= 0.95 && y >= 0.95) return {interpolation.method};
  const Point scale{std::min(x, 1.0), std::min(y, 1.0)};
  const auto get_radius = [&](double axis_scale, Index size) {
    const double support = get_support_radius(interpolation.method);
    return std::min(std::ceil(support / axis_scale - 1e-6), static_cast<double>(size));
  };
  const Point radius{get_radius(scale.x, shape.columns), get_radius(scale.y, shape.rows)};
  if (4 * radius.x * radius.y > 1 << 24) {
    throw UsageError("cells that are {:.0f} times as wide are too large to interpolate; use {}",
                     1 / scale.x, option_reference("resample", "average"));
  }
  return {interpolation.method, static_cast<int>(radius.x), static_cast<int>(radius.y), scale.x,
          scale.y};
}

/// Transposes each of `count` consecutive matrices of `shape` in `cells`, whose elements have
/// `bytes`. It converts between complex cells and separate planes of their parts.
void transpose_matrices(std::byte* cells, Index count, Shape shape, int bytes) {
  std::vector<std::byte> copy;
  for (Index matrix = 0; matrix < count; ++matrix, cells += copy.size()) {
    copy.assign(cells, cells + shape.count_cells() * bytes);
    for (Index row = 0; row < shape.rows; ++row) {
      for (Index column = 0; column < shape.columns; ++column) {
        std::memcpy(cells + (column * shape.rows + row) * bytes,
                    &copy[(row * shape.columns + column) * bytes], bytes);
      }
    }
  }
}

class InterpolatedSource final : public Source {
 public:
  InterpolatedSource(std::shared_ptr<Source> source, const Grid& target, CellMapper mapper,
                     Interpolation interpolation)
      : source_(fill_nodata_with_nan(std::move(source))),
        mapper_(std::move(mapper)),
        interpolation_(std::move(interpolation)),
        filter_(make_resampling_filter(interpolation_, source_->grid.shape)) {
    grid = target;
    blocks.shape = {512, 512};
    bands = source_->bands;
    bands_are_times = source_->bands_are_times;
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    // All sources share these buffers, because a job may have thousands of sources.
    static Pool<Buffers> pool;
    const auto buffers = pool.acquire_object([] { return Buffers{}; });
    const Shape halo{filter_.row_radius, filter_.column_radius};
    // A file is read in large pieces, some bands at a time. A source without storage blocks may
    // compute all its bands to return one, so it is read in small pieces, all bands at once.
    const Index band_count = std::max<Index>(1, std::ssize(requested));
    const bool reads_all_bands = source_->blocks.shape.count_cells() == 1;
    const Index max_cells = std::max(
        reads_all_bands ? std::max(batch_cells / band_count, window.shape.count_cells() / 8)
                        : batch_cells,
        8 * halo.count_cells());
    const auto have_same_format = [&](const BandCells& a, const BandCells& b) {
      return bands[a.band].format == bands[b.band].format;
    };
    mapper_.locate_pieces(window, halo, max_cells, [&](const CellPositions& positions) {
      const auto [row, column, shape] = positions.source_window;
      const Window region{row - halo.rows,
                          column - halo.columns,
                          {shape.rows + 2 * halo.rows, shape.columns + 2 * halo.columns}};
      const Index plane_cells = std::max(region.shape.count_cells(), std::ssize(positions.rows));
      const Index batch_size =
          reads_all_bands ? band_count : std::max<Index>(1, batch_cells / plane_cells);
      for (const auto run : requested | std::views::chunk_by(have_same_format)) {
        for (const auto batch : run | std::views::chunk(batch_size)) {
          interpolate_bands(positions, region, {batch.begin(), batch.end()}, window, *buffers);
        }
      }
    });
  }

 private:
  /// The number of source cells, and of results, that are held at once over all bands.
  static constexpr Index batch_cells = 1 << 20;

  struct Buffers {
    std::vector<std::byte> planes;
    std::vector<std::byte> part;  ///< The cells of a window at the source's edge.
    std::vector<std::byte> results;
  };

  /// Returns the data of `buffer`, after growing it to at least `bytes`.
  static std::byte* reserve_bytes(std::vector<std::byte>& buffer, Index bytes) {
    if (std::ssize(buffer) < bytes) buffer.resize(bytes);
    return buffer.data();
  }

  /// Reads `window` of each band of `batch` into consecutive planes in `buffer`.
  std::byte* read_planes(const Window& window, std::span<const BandCells> batch,
                         std::vector<std::byte>& buffer) {
    const Index bytes = window.shape.count_cells() * bands[batch[0].band].format.get_cell_bytes();
    std::byte* cells = reserve_bytes(buffer, bytes * std::ssize(batch));
    std::vector<BandCells> planes;
    for (const BandCells& request : batch) {
      planes.push_back({request.band, cells + std::ssize(planes) * bytes});
    }
    source_->read_window(window, planes);
    return cells;
  }

  /// Like `read_planes`, for a `region` that may extend outside the source. The cells there are
  /// NaN, except that a global source repeats to the west and the east.
  std::byte* read_region(const Window& region, std::span<const BandCells> batch, Buffers& buffers) {
    const Window extent = source_->grid.get_full_extent();
    if (region.intersect_with(extent) == region) return read_planes(region, batch, buffers.planes);
    const CellFormat format = bands[batch[0].band].format;
    const int cell_bytes = format.get_cell_bytes();
    const Index plane_bytes = region.shape.count_cells() * cell_bytes;
    std::byte* cells = reserve_bytes(buffers.planes, plane_bytes * std::ssize(batch));
    fill_cells(cells, plane_bytes * std::ssize(batch) / get_type_size(format.type), format.type,
               NAN);
    // The source's own cells come last, so that they take precedence over its copies.
    for (const Index copy : {-1, 1, 0}) {
      const Index shift = copy * interpolation_.wrap_count;
      const Window part = region.intersect_with(extent.translate_by(0, shift));
      if (part.empty() || (copy != 0 && shift == 0)) continue;
      const std::byte* from = read_planes(part.translate_by(0, -shift), batch, buffers.part);
      for (Index i = 0; i < std::ssize(batch); ++i) {
        copy_overlap(from + i * part.shape.count_cells() * cell_bytes, part,
                     cells + i * plane_bytes, region, cell_bytes);
      }
    }
    return cells;
  }

  /// Interpolates the bands of `batch`, which have one format, from their cells in `region`. Their
  /// buffers hold `window`, and receive the cells of `positions`.
  void interpolate_bands(const CellPositions& positions, const Window& region,
                         std::span<const BandCells> batch, const Window& window, Buffers& buffers) {
    const CellFormat format = bands[batch[0].band].format;
    const int part_bytes = get_type_size(format.type);
    const Index band_count = std::ssize(batch);
    const Index plane_count = band_count * (format.complex ? 2 : 1);
    const Index count = std::ssize(positions.rows);
    std::byte* results = reserve_bytes(buffers.results, plane_count * count * part_bytes);
    if (positions.source_window.empty()) {
      fill_cells(results, plane_count * count, format.type, NAN);
    } else {
      std::byte* planes = read_region(region, batch, buffers);
      if (format.complex) {
        transpose_matrices(planes, band_count, {region.shape.count_cells(), 2}, part_bytes);
      }
      interpolation_.interpolator({.filter = filter_,
                                   .is_double = format.type == CellType::f64,
                                   .plane_count = static_cast<int>(plane_count),
                                   .cell_count = static_cast<int>(count),
                                   .columns = positions.columns.data(),
                                   .rows = positions.rows.data(),
                                   .column_offsets = positions.column_offsets.data(),
                                   .row_offsets = positions.row_offsets.data(),
                                   .first_column = static_cast<int>(region.column),
                                   .first_row = static_cast<int>(region.row),
                                   .column_count = static_cast<int>(region.shape.columns),
                                   .row_count = static_cast<int>(region.shape.rows),
                                   .planes = planes,
                                   .results = results});
      if (format.complex) transpose_matrices(results, band_count, {2, count}, part_bytes);
    }
    for (Index i = 0; i < band_count; ++i) {
      copy_overlap(results + i * count * format.get_cell_bytes(), positions.window, batch[i].cells,
                   window, format.get_cell_bytes());
    }
  }

  std::shared_ptr<Source> source_;
  CellMapper mapper_;
  Interpolation interpolation_;
  resampling::Filter filter_;
};

}  // namespace

std::shared_ptr<Source> make_interpolated_source(std::shared_ptr<Source> source, const Grid& grid,
                                                 CellMapper mapper, Interpolation interpolation) {
  return std::make_shared<InterpolatedSource>(std::move(source), grid, std::move(mapper),
                                              std::move(interpolation));
}

}  // namespace tessar::regrid
