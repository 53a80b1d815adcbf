// Fills depressions as in Barnes, "Parallel Priority-Flood depression filling for trillion cell
// digital elevation models" (2016). Each tile is flooded from its border, and the graph of
// spillways between basins then gives each basin's level. Slopes bypass the heap as in Zhou, Sun
// and Fu (2016).
#include <algorithm>
#include <cmath>
#include <numeric>
#include <queue>

#include "core/serialization.hpp"
#include "raster/engine/tile_grid.hpp"
#include "raster/hydrology/d8_offsets.hpp"
#include "raster/hydrology/domain.hpp"

namespace tessar::hydrology {
namespace {

using raster::TileGrid;
/// The index of a drainage basin within one tile.
using Label = std::uint16_t;

/// The basin of all cells that drain over the raster's edge or into NoData.
constexpr Label ocean = 0;

/// The lowest height, `level`, at which water can cross between the adjacent basins `a` and `b`.
struct Spillway {
  double level = 0;
  std::uint32_t a = 0;
  std::uint32_t b = 0;
};

/// Keeps only the lowest spillway for each pair of basins, from index `first` on.
void compact_spillways(std::vector<Spillway>& spillways, std::size_t first = 0) {
  const auto tail = std::span(spillways).subspan(first);
  std::ranges::sort(tail, {}, [](auto& item) { return std::tuple{item.a, item.b, item.level}; });
  const auto repeats =
      std::ranges::unique(tail, {}, [](auto& item) { return std::pair{item.a, item.b}; });
  spillways.resize(spillways.size() - repeats.size());
}

/// Appends a spillway between two different basins, or lowers the last one if it joins the same
/// pair.
void add_spillway(std::vector<Spillway>& spillways, std::uint32_t a, std::uint32_t b,
                  double level) {
  if (a == b) return;
  const Spillway spillway{level, std::min(a, b), std::max(a, b)};
  if (spillways.empty() || spillways.back().a != spillway.a || spillways.back().b != spillway.b) {
    return spillways.push_back(spillway);
  }
  spillways.back().level = std::min(spillways.back().level, level);
}

/// Fills the depressions of one tile as if its border were an outlet, and labels its basins.
template <class T>
class PriorityFlood {
 public:
  /// `heights` holds a tile of `shape` with a halo of one cell.
  PriorityFlood(Shape shape, std::span<const T> heights)
      : shape_(shape),
        width_(shape.columns + 2),
        offsets_(D8Offsets{}.get_index_offsets(width_)),
        heights_(heights.begin(), heights.end()),
        labels_(heights.size(), outside),
        visited_(heights.size(), 1) {}

  /// Fills the tile. Returns four parts: heights, basin labels, spillways and the basin count.
  Payload fill_tile() && {
    initialize_queue();
    while (!heap_.empty()) {
      const int cell = heap_.top().cell;
      heap_.pop();
      if (labels_[cell] == unknown) labels_[cell] = basin_count_++;
      fill_depression(cell);
      label_slopes();
    }
    std::vector<Spillway> spillways;
    std::vector<T> heights;
    std::vector<Label> labels;
    for (Index row = 0; row < shape_.rows; ++row) {
      const int first = get_index(row, 0);
      const int end = get_index(row, shape_.columns);
      heights.insert(heights.end(), &heights_[first], &heights_[end]);
      for (int cell = first; cell < end; ++cell) find_spillways(cell, spillways);
      std::replace_copy(&labels_[first], &labels_[end], std::back_inserter(labels), outside, ocean);
    }
    compact_spillways(spillways);
    return {to_payload_part(heights), to_payload_part(labels), to_payload_part(spillways),
            serialize_values(basin_count_)};
  }

 private:
  static constexpr Label outside = 0xFFFF;
  static constexpr Label unknown = 0xFFFE;

  /// A cell's height and buffer index, ordered so that the heap pops the lowest cell first.
  struct HeapEntry {
    T height;
    int cell;
    bool operator<(const HeapEntry& other) const { return height > other.height; }
  };

  /// Converts a row and column of the tile to an index into the buffers, which include the halo.
  [[nodiscard]] int get_index(Index row, Index column) const {
    return static_cast<int>((row + 1) * width_ + column + 1);
  }

  /// Seeds the heap with the tile's border cells and the cells next to NoData.
  void initialize_queue() {
    for (Index row = 0; row < shape_.rows; ++row) {
      for (int cell = get_index(row, 0); cell < get_index(row, shape_.columns); ++cell) {
        visited_[cell] = std::isnan(heights_[cell]) ? 1 : 0;
        labels_[cell] = visited_[cell] != 0 ? outside : unknown;
      }
    }
    const auto start = [&](int cell, Label label) {
      if (visited_[cell] == 0) heap_.push({heights_[cell], cell});
      if (labels_[cell] == unknown) labels_[cell] = label;
      visited_[cell] = 1;
    };
    for (int index = 0; index < std::ssize(heights_); ++index) {
      if (!std::isnan(heights_[index])) continue;
      for (const int step : offsets_) {
        if (index + step >= 0 && index + step < std::ssize(heights_)) start(index + step, ocean);
      }
    }
    TileGrid::for_each_border_cell(
        shape_, [&](Index row, Index column) { start(get_index(row, column), unknown); });
  }

  /// Raises the connected cells that are no higher than `source` to its level, and queues the
  /// surrounding slope cells for `label_slopes`.
  void fill_depression(int source) {
    const T level = heights_[source];
    const Label label = labels_[source];
    for (pit_ = {source}; !pit_.empty();) {
      const int cell = pit_.back();
      pit_.pop_back();
      for (const int step : offsets_) {
        const int next = cell + step;
        if (labels_[next] != unknown || (visited_[next] != 0 && heights_[next] < level)) continue;
        labels_[next] = label;
        if (std::exchange(visited_[next], 1) != 0) continue;
        (heights_[next] <= level ? pit_ : slope_).push_back(next);
        heights_[next] = std::max(heights_[next], level);
      }
    }
  }

  /// Extends the basin labels uphill from the cells in `slope_`, as those cells need no filling. A
  /// cell enters the heap only if it still has an unvisited lower neighbour.
  void label_slopes() {
    for (std::size_t i = 0; i < slope_.size(); ++i) {
      const int cell = slope_[i];
      bool has_lower_neighbour = false;
      for (const int step : offsets_) {
        const int next = cell + step;
        if (visited_[next] != 0) continue;
        has_lower_neighbour = has_lower_neighbour || heights_[next] < heights_[cell];
        if (heights_[next] < heights_[cell]) continue;
        visited_[next] = 1;
        labels_[next] = labels_[cell];
        slope_.push_back(next);
      }
      if (has_lower_neighbour) pit_.push_back(cell);
    }
    for (const int cell : pit_) {
      if (std::ranges::any_of(offsets_, [&](int step) { return visited_[cell + step] == 0; })) {
        heap_.push({heights_[cell], cell});
      }
    }
    slope_.clear();
  }

  /// Adds a spillway for each east or south neighbour of `cell` that is in another basin.
  void find_spillways(int cell, std::vector<Spillway>& spillways) const {
    for (const int step : std::span(offsets_).first(4)) {
      const Label other = labels_[cell + step];
      if (other == labels_[cell] || other == outside || labels_[cell] == outside) continue;
      add_spillway(spillways, labels_[cell], other,
                   std::max(heights_[cell], heights_[cell + step]));
    }
  }

  Shape shape_;
  Index width_;
  std::array<int, 8> offsets_;
  std::vector<T> heights_;
  std::vector<Label> labels_;
  std::vector<std::uint8_t> visited_;
  std::priority_queue<HeapEntry> heap_;
  std::vector<int> pit_;
  std::vector<int> slope_;
  Label basin_count_ = 1;
};

/// Fills one tile. `input` holds its heights and its shape; the result is that of `fill_tile`.
Payload run_fill_task(std::string_view serialized_config, const Payload& input) {
  return raster::visit_floating_type(deserialize_as<CellType>(serialized_config), [&]<class T>(T) {
    return PriorityFlood<T>(deserialize_as<Shape>(input.at(1)), to_value_span<T>(input[0]))
        .fill_tile();
  });
}

/// Returns the height to which each basin fills: the level of the spillway that first connects it
/// to the ocean when the spillways are added in ascending order.
std::vector<double> compute_basin_levels(std::vector<Spillway> spillways,
                                         raster::DisjointSets basins) {
  std::ranges::sort(spillways, {}, &Spillway::level);
  std::vector<double> levels(basins.size(), -HUGE_VAL);
  // Links each set's members in a circular list.
  std::vector<std::uint32_t> next(basins.size());
  std::ranges::iota(next, 0U);
  for (const Spillway& spillway : spillways) {
    const auto [low, high] =
        std::minmax({basins.find_root(spillway.a), basins.find_root(spillway.b)});
    if (low == high) continue;
    basins.merge_sets(low, high);
    if (low != ocean) std::swap(next[low], next[high]);
    for (std::uint32_t basin = high; low == ocean && levels[basin] != spillway.level;
         basin = next[basin]) {
      levels[basin] = spillway.level;
    }
  }
  return levels;
}

/// Returns `dem` with its depressions filled: floods each tile, then joins the basins across tiles.
template <class T>
std::shared_ptr<Source> fill_depressions(ScratchRaster& dem,
                                         const GlobalOperationContext& context) {
  const TileGrid tiles(context.grid.shape);
  const auto heights = context.make_scratch(dem.get_cell_type());
  const auto labels = context.make_scratch(CellType::u16);
  raster::DisjointSets basins;
  basins.add_members(1);
  std::vector<std::uint32_t> offsets;  // Per tile, converts its labels to global basin indices.
  std::vector<Spillway> spillways;
  raster::SeamLinker<std::pair<T, std::uint32_t>> seams(tiles.get_raster_shape());

  runtime::FunctionStage stage = tiles.make_stage(fill_task, serialize_values(dem.get_cell_type()));
  stage.make_input = [&](Index tile) {
    return Payload{dem.read_cells(tiles.get_window(tile).expand_by(1)),
                   serialize_values(tiles.get_window(tile).shape)};
  };
  stage.merge = [&](Index tile, const Payload& result) {
    const Window window = tiles.get_window(tile);
    heights->write_cells(window, result.at(0).data());
    labels->write_cells(window, result.at(1).data());
    offsets.push_back(basins.add_members(deserialize_as<Label>(result.at(3)) - 1) - 1);
    const auto basin = [&](std::uint32_t label) {
      return label == ocean ? ocean : label + offsets.back();
    };
    const std::size_t first = spillways.size();
    for (const Spillway& spillway : to_value_span<Spillway>(result[2])) {
      spillways.push_back({spillway.level, basin(spillway.a), basin(spillway.b)});
    }
    const auto cell = [&](Index row, Index column) {
      const Index index = row * window.shape.columns + column;
      return std::pair{to_value_span<T>(result[0])[index],
                       basin(to_value_span<Label>(result[1])[index])};
    };
    seams.add_tile(window, true, cell, [&](const auto& a, const auto& b) {
      if (!std::isnan(a.first) && !std::isnan(b.first)) {
        add_spillway(spillways, a.second, b.second, std::max(a.first, b.first));
      }
    });
    compact_spillways(spillways, first);
    context.memory.require_bytes(
        static_cast<double>(spillways.size() * sizeof(Spillway)) + 16.0 * basins.size(),
        "the graph of the DEM's basins");
  };
  runtime::run_function_stage(context.executor, std::move(stage), context.progress);

  return raster::make_computed_layer(
      tiles.get_raster_shape(), {dem.get_cell_type()},
      [=, levels = compute_basin_levels(std::move(spillways), std::move(basins))](
          const Window& window, std::byte* bytes) {
        heights->read_window(window, std::array{BandCells{0, bytes}});
        const std::string label_bytes = labels->read_cells(window);
        const Label* label = to_value_span<Label>(label_bytes).data();
        auto* cell = reinterpret_cast<T*>(bytes);
        for (Index row = window.row; row < window.get_end_row(); ++row) {
          for (Index column = window.column; column < window.get_end_column();) {
            const double* tile_levels = levels.data() + offsets[tiles.locate_tile(row, column)];
            for (const Index end = std::min(window.get_end_column(),
                                            (column / TileGrid::side + 1) * TileGrid::side);
                 column < end; ++column, ++cell, ++label) {
              if (*label != ocean) *cell = std::max(*cell, static_cast<T>(tile_levels[*label]));
            }
          }
        }
      });
}

}  // namespace

const runtime::TaskFunction fill_task{"fill", run_fill_task};

std::shared_ptr<Source> DepressionFill::compute_raster(const GlobalOperationContext& context) {
  ScratchRaster& dem = *context.operands[0];
  context.progress.begin_stage("filling depressions");
  return raster::visit_floating_type(dem.get_cell_type(),
                                     [&]<class T>(T) { return fill_depressions<T>(dem, context); });
}

}  // namespace tessar::hydrology
