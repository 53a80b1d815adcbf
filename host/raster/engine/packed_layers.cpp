// Divides windows along the edges of footprints, and copies each piece from its layer.
#include "raster/engine/packed_layers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>
#include <utility>

#include "core/regrid/regridded_source.hpp"

namespace tessar::raster {
namespace {

/// The distinct positions of some windows' edges along one axis.
class EdgeList {
 public:
  explicit EdgeList(const std::set<Index>& edges) : edges_(std::from_range, edges) {}

  /// Returns the index of `edge`, which is the index of the interval that starts there.
  [[nodiscard]] Index find_index(Index edge) const {
    return std::ranges::lower_bound(edges_, edge) - edges_.begin();
  }
  [[nodiscard]] Index get_edge(Index index) const { return edges_[index]; }
  [[nodiscard]] Index size() const { return std::ssize(edges_); }

 private:
  std::vector<Index> edges_;
};

/// Appends `piece` to `pieces`, or extends the last one if `piece` continues it to the right.
void append_piece(std::vector<FootprintIndex::Piece>& pieces, const FootprintIndex::Piece& piece) {
  if (!pieces.empty() && pieces.back().layer == piece.layer &&
      pieces.back().window.row == piece.window.row &&
      pieces.back().window.get_end_column() == piece.window.column) {
    pieces.back().window.shape.columns += piece.window.shape.columns;
  } else {
    pieces.push_back(piece);
  }
}

class PackedLayer final : public Source {
 public:
  PackedLayer(std::shared_ptr<const FootprintIndex> index, int rank,
              std::shared_ptr<const std::vector<MosaicPart>> parts, bool is_complete)
      : index_(std::move(index)), rank_(rank), parts_(std::move(parts)) {
    const auto has_source = [](const MosaicPart& part) { return part.source != nullptr; };
    const auto& [first, footprint] = *std::ranges::find_if(*parts_, has_source);
    grid = first->grid;
    bands = first->bands;
    bands_are_times = first->bands_are_times;
    blocks = first->blocks;
    blocks.is_in_memory = blocks.has_file_per_block = false;
    // A file's strips span only its footprint.
    if (std::exchange(blocks.is_striped, false)) {
      blocks.shape = {256, std::clamp<Index>(footprint.shape.columns, 256, 2048)};
    }
    coverage_band_ = static_cast<int>(bands.size());
    if (!is_complete) add_coverage_mask();
  }

  void read_window(const Window& window, std::span<const BandCells> requested) override {
    bool is_filled = false;
    std::vector<std::byte> buffer;
    for (const auto& [layer, area] : index_->list_pieces(window, rank_)) {
      const auto& [source, footprint] = (*parts_)[layer];
      const Window piece = area.intersect_with(footprint);
      if (!source || piece.empty()) continue;
      if (piece == window) return read_part(*source, window, requested);
      if (!std::exchange(is_filled, true)) regrid::fill_with_nodata(bands, window, requested);
      const std::vector<BandCells> cells = allocate_bands(piece, requested, buffer);
      read_part(*source, piece, cells);
      for (std::size_t i = 0; i < cells.size(); ++i) {
        copy_overlap(cells[i].cells, piece, requested[i].cells, window,
                     bands[cells[i].band].format.get_cell_bytes());
      }
    }
    if (!is_filled) regrid::fill_with_nodata(bands, window, requested);
  }

 private:
  /// Gives each band that has no other way to mark uncovered cells a mask that does.
  void add_coverage_mask() {
    bool needs_mask = false;
    for (Band& band : bands) {
      if (band.mask || band.role == Band::Role::mask) continue;
      const bool can_have_nodata = band.role == Band::Role::data && !band.format.complex;
      if (can_have_nodata && !band.nodata && is_floating_point(band.format.type)) band.nodata = NAN;
      if (can_have_nodata && band.nodata && try_convert_value(band.format.type, *band.nodata)) {
        continue;
      }
      band.mask = coverage_band_;
      needs_mask = true;
    }
    if (needs_mask) bands.push_back({.role = Band::Role::mask});
  }

  /// Returns a buffer within `memory` for `window` of each `requested` band.
  std::vector<BandCells> allocate_bands(const Window& window, std::span<const BandCells> requested,
                                        std::vector<std::byte>& memory) const {
    const auto count_bytes = [&](const BandCells& request) {
      return ceil_div(window.shape.count_cells(), 8) * 8 *
             bands[request.band].format.get_cell_bytes();
    };
    Index bytes = 0;
    for (const BandCells& request : requested) bytes += count_bytes(request);
    if (std::ssize(memory) < bytes) memory.resize(bytes);
    std::vector<BandCells> buffers;
    for (std::byte* next = memory.data(); const BandCells& request : requested) {
      buffers.push_back({request.band, std::exchange(next, next + count_bytes(request))});
    }
    return buffers;
  }

  /// Reads `window` of `source`, which covers it, and sets the coverage mask.
  void read_part(Source& source, const Window& window, std::span<const BandCells> requested) const {
    std::vector<BandCells> stored;
    for (const BandCells& request : requested) {
      if (request.band == coverage_band_) {
        std::memset(request.cells, 1, window.shape.count_cells());
      } else {
        stored.push_back(request);
      }
    }
    if (!stored.empty()) source.read_window(window, stored);
  }

  std::shared_ptr<const FootprintIndex> index_;
  int rank_;
  std::shared_ptr<const std::vector<MosaicPart>> parts_;
  int coverage_band_ = 0;  ///< The index that the added mask has, if there is one.
};

}  // namespace

FootprintIndex::FootprintIndex(std::vector<Window> footprints, Shape shape)
    : footprints_(std::move(footprints)) {
  for (std::size_t layer = 0; layer < footprints_.size(); ++layer) {
    if (footprints_[layer].empty()) continue;
    layers_by_row_.push_back(layer);
    max_row_count_ = std::max(max_row_count_, footprints_[layer].shape.rows);
  }
  std::ranges::sort(layers_by_row_, {}, [&](std::size_t layer) { return footprints_[layer].row; });
  measure_overlap(shape);
}

void FootprintIndex::measure_overlap(Shape shape) {
  std::set<Index> rows{0};
  for (const std::size_t layer : layers_by_row_) {
    rows.insert({footprints_[layer].row, footprints_[layer].get_end_row()});
  }
  rows.erase(shape.rows);
  std::vector<Window> active;
  auto next = layers_by_row_.begin();
  for (const Index row : rows) {
    for (; next != layers_by_row_.end() && footprints_[*next].row <= row; ++next) {
      active.push_back(footprints_[*next]);
    }
    std::erase_if(active, [&](const Window& window) { return window.get_end_row() <= row; });
    std::vector<std::pair<Index, int>> changes{
        {shape.columns, 0}};  // The column and the increment.
    for (const Window& window : active) {
      changes.insert(changes.end(), {{window.column, 1}, {window.get_end_column(), -1}});
    }
    std::ranges::sort(changes);
    int overlap = 0;
    Index previous_column = 0;
    for (const auto& [column, increment] : changes) {
      covers_grid_ = covers_grid_ && (overlap > 0 || column == previous_column);
      overlap += increment;
      max_overlap_ = std::max(max_overlap_, overlap);
      previous_column = column;
    }
  }
}

std::vector<FootprintIndex::Piece> FootprintIndex::list_pieces(const Window& window,
                                                               int rank) const {
  const auto get_row = [&](std::size_t layer) { return footprints_[layer].row; };
  std::vector<Piece> overlaps;
  std::set<Index> row_edges;
  std::set<Index> column_edges;
  for (auto layer =
           std::ranges::upper_bound(layers_by_row_, window.row - max_row_count_, {}, get_row);
       layer != layers_by_row_.end() && get_row(*layer) < window.get_end_row(); ++layer) {
    const Window overlap = footprints_[*layer].intersect_with(window);
    if (overlap.empty()) continue;
    overlaps.push_back({*layer, overlap});
    row_edges.insert({overlap.row, overlap.get_end_row()});
    column_edges.insert({overlap.column, overlap.get_end_column()});
  }
  if (std::ssize(overlaps) <= rank) return {};
  std::ranges::sort(overlaps, {}, &Piece::layer);
  const EdgeList rows(row_edges);
  const EdgeList columns(column_edges);
  // The number of layers so far that cover each rectangle between adjacent edges.
  std::vector<int> counts(rows.size() * columns.size());
  std::vector<Piece> pieces;
  for (const auto& [layer, overlap] : overlaps) {
    const Index first_column = columns.find_index(overlap.column);
    const Index end_column = columns.find_index(overlap.get_end_column());
    for (Index i = rows.find_index(overlap.row); rows.get_edge(i) < overlap.get_end_row(); ++i) {
      for (Index j = first_column; j < end_column; ++j) {
        if (counts[i * columns.size() + j]++ != rank) continue;
        const Shape shape{rows.get_edge(i + 1) - rows.get_edge(i),
                          columns.get_edge(j + 1) - columns.get_edge(j)};
        append_piece(pieces, {layer, {rows.get_edge(i), columns.get_edge(j), shape}});
      }
    }
  }
  return pieces;
}

std::shared_ptr<Source> make_packed_layer(std::shared_ptr<const FootprintIndex> index, int rank,
                                          std::shared_ptr<const std::vector<MosaicPart>> parts,
                                          bool is_complete) {
  return std::make_shared<PackedLayer>(std::move(index), rank, std::move(parts), is_complete);
}

}  // namespace tessar::raster
