// Computes D8 flow directions: each cell drains to its steepest lower neighbour of eight. A flat, a
// region of equal heights, drains towards its outlets and away from higher ground, as in Barnes,
// Lehman and Mulla, "An efficient assignment of drainage direction over flat surfaces" (2014).
// A tile with a flat on its border is solved again once `search_flats` has found the distances to
// both at all border cells.
#include <algorithm>
#include <cmath>
#include <limits>

#include "core/serialization.hpp"
#include "raster/engine/tile_grid.hpp"
#include "raster/hydrology/d8_offsets.hpp"
#include "raster/hydrology/domain.hpp"
#include "raster/hydrology/flat_search.hpp"

namespace tessar::hydrology {
namespace {

using raster::TileGrid;

constexpr int halo = 2;
constexpr std::uint8_t nodata_code = 255;

/// The directions in ascending priority: on a tie, a straight direction wins over a diagonal.
constexpr std::array ascending_priority{7, 5, 3, 1, 6, 4, 2, 0};

/// Factors that convert a height difference to a relative slope, for a step east, south-east, south
/// and south-west. Each is the longest step's length divided by that step's.
using InverseLengths = std::array<double, 4>;

/// Returns the factors that convert height differences to comparable slopes in raster row `row`.
InverseLengths compute_inverse_lengths(const Grid& grid, Index row, bool in_metres) {
  Transform transform = in_metres ? grid.transform.value_or(Transform{}) : Transform{};
  Point scale{1, 1};
  if (const auto metrics =
          in_metres && grid.transform && grid.crs ? grid.crs->get_metrics() : Crs::Metrics{};
      metrics.is_geographic) {
    const double latitude = transform({0.5, static_cast<double>(row) + 0.5}).y * metrics.unit_size;
    const double e2 = metrics.eccentricity * metrics.eccentricity;
    scale = {std::max(1e-6, std::cos(latitude)),
             (1 - e2) / (1 - e2 * std::pow(std::sin(latitude), 2))};
  }
  transform.coefficients[0] = transform.coefficients[3] = 0;
  const D8Offsets d8 = D8Offsets::make_for_grid(grid);
  InverseLengths lengths{};
  for (int direction = 0; direction < 4; ++direction) {
    const Point step = transform({static_cast<double>(d8.get_column_offset(direction)),
                                  static_cast<double>(d8.get_row_offset(direction))});
    lengths.at(direction) = std::hypot(step.x * scale.x, step.y * scale.y);
  }
  const double longest = std::ranges::max(lengths);
  for (double& length : lengths) length = longest / length;
  return lengths;
}

constexpr auto unreached = std::numeric_limits<std::int32_t>::max();

/// Returns the D8 code towards the lowest-ranked neighbour of the cell at `rank`, or 0 if none is
/// lower. Ranks act as heights within a flat. `steps` holds the neighbours' index offsets.
int find_descent_code(const std::int32_t* rank, const std::array<int, 8>& steps) {
  std::int32_t lowest = unreached;
  int code = 0;
  for (const int direction : ascending_priority) {
    const std::int32_t next = rank[steps[direction]];
    code = next <= lowest ? 1 << direction : code;
    lowest = next <= lowest ? next : lowest;
  }
  return lowest < (*rank == unreached ? lowest : *rank) ? code : 0;
}

/// Computes the directions of one tile from its `heights`, which include a halo of two cells.
template <class T>
class DirectionSolver {
 public:
  DirectionSolver(const Window& tile, D8Offsets d8, std::span<const T> heights)
      : tile_(tile),
        width_(tile.shape.columns + 2 * halo),
        index_offsets_(d8.get_index_offsets(width_)),
        heights_(heights),
        codes_(heights.size(), nodata_code) {}

  /// Computes the tile's directions. Returns three parts: its codes, and the members of its
  /// TileFlats. `inverse_lengths` covers the tile's rows and one more on each side. `adjacent` are
  /// the bordering cells of other tiles.
  Payload solve_tile(std::span<const InverseLengths> inverse_lengths,
                     std::span<const BorderDistances> adjacent) && {
    for (Index row = -1; row <= tile_.shape.rows; ++row) {
      find_steepest_descent(row, inverse_lengths[row + 1]);
    }
    std::vector<BorderDistances> border;
    std::vector<std::uint8_t> codes = codes_;
    if (!flat_rows_.empty()) {
      for (std::vector<std::int32_t>& distances : distances_) distances.resize(heights_.size());
      is_unvisited_.fill(std::vector<std::uint8_t>(heights_.size()));
      for (const Index row : flat_rows_) seed_flat_edges(row, codes);
      for (const int side : {0, 1}) propagate_distances(side, adjacent);
      TileGrid::for_each_border_cell(tile_.shape, [&](Index row, Index column) {
        const int cell = get_index(row, column);
        if (codes_[cell] != 0) return;
        border.push_back({static_cast<int>(tile_.row + row),
                          static_cast<int>(tile_.column + column),
                          {distances_[0][cell], distances_[1][cell]}});
      });
      resolve_flats(codes);
    }
    std::string tile_codes(tile_.shape.count_cells(), '\0');
    copy_overlap(reinterpret_cast<const std::byte*>(codes.data()), tile_.expand_by(halo),
                 reinterpret_cast<std::byte*>(tile_codes.data()), tile_, 1);
    return {std::move(tile_codes), to_payload_part(border),
            to_payload_part(border.empty() || !adjacent.empty() ? TileBits{} : pack_flat_cells())};
  }

 private:
  /// Converts a row and column of the tile to an index into the buffers, which include the halo.
  [[nodiscard]] int get_index(Index row, Index column) const {
    return static_cast<int>((row + halo) * width_ + column + halo);
  }

  [[nodiscard]] TileBits pack_flat_cells() const {
    TileBits bits(TileGrid::side * TileGrid::side / 64);
    for (const Index row : flat_rows_) {
      for (Index column = 0; column < tile_.shape.columns; ++column) {
        const auto index = static_cast<std::size_t>(row * TileGrid::side + column);
        bits[index / 64] |= std::uint64_t{codes_[get_index(row, column)] == 0 ? 1U : 0U}
                            << index % 64;
      }
    }
    return bits;
  }

  /// Sets the D8 codes of one row. A cell without a descent gets 0, and its row is recorded as
  /// flat.
  void find_steepest_descent(Index row, const InverseLengths& inverse_lengths) {
    const Index count = tile_.shape.columns + 2;
    const T* heights = &heights_[get_index(row, -1)];
    const std::array steps = index_offsets_;
    std::array<T, 4> weights{};
    std::ranges::copy(inverse_lengths, weights.begin());
    std::array<T, TileGrid::side + 2> codes{};
    for (Index i = 0; i < count; ++i) {
      T code = 0;
      // A cell with no lower neighbour flows over the raster's edge or into NoData.
      for (const int direction : ascending_priority) {
        code = std::isnan(heights[i + steps[direction]]) ? static_cast<T>(1 << direction) : code;
      }
      T steepest = 0;
      for (int direction = 0; direction < 8; ++direction) {
        const T slope = (heights[i] - heights[i + steps[direction]]) * weights[direction % 4];
        code = slope > steepest ? static_cast<T>(1 << direction) : code;
        steepest = slope > steepest ? slope : steepest;
      }
      codes[i] = std::isnan(heights[i]) ? nodata_code : code;
    }
    std::uint8_t* row_codes = &codes_[get_index(row, -1)];
    for (Index i = 0; i < count; ++i) row_codes[i] = static_cast<int>(codes[i]);
    if (row >= 0 && row < tile_.shape.rows &&
        std::find(row_codes + 1, row_codes + count - 1, 0) != row_codes + count - 1) {
      flat_rows_.push_back(row);
    }
  }

  /// Starts the breadth-first searches in `row`: a flat cell next to an outlet or to higher ground
  /// gets distance 1 from it. A cell next to an outlet also gets its direction in `codes`.
  void seed_flat_edges(Index row, std::vector<std::uint8_t>& codes) {
    const int first = get_index(row, 0);
    const Index count = tile_.shape.columns;
    const T* heights = &heights_[first];
    const std::uint8_t* row_codes = &codes_[first];
    const std::array steps = index_offsets_;
    std::array<std::array<int, TileGrid::side>, 2> edges{};
    auto& [outlets, higher] = edges;
    for (Index i = 0; i < count; ++i) {
      int code = 0;
      int rises = 0;
      for (const int direction : ascending_priority) {
        const T next = heights[i + steps[direction]];
        const int next_code = row_codes[i + steps[direction]];
        code = (next == heights[i] ? next_code : 0) != 0 ? 1 << direction : code;
        rises |= next > heights[i] ? 1 : 0;
      }
      outlets[i] = code;
      higher[i] = rises;
    }
    for (int i = 0; i < count; ++i) {
      if (codes_[first + i] != 0) continue;
      codes[first + i] = outlets[i];
      for (const int side : {0, 1}) {
        if (edges[side][i] == 0) {
          is_unvisited_[side][first + i] = 1;
          continue;
        }
        distances_[side][first + i] = 1;
        queues_[side].push_back(first + i);
      }
    }
  }

  /// Computes one of the two distances of each flat cell, by a breadth-first search from the edges
  /// of the flats and from the `adjacent` cells of other tiles. `side` is 0 for the distance from
  /// outlets and 1 for the distance from higher ground.
  void propagate_distances(int side, std::span<const BorderDistances> adjacent) {
    std::int32_t* distances = distances_.at(side).data();
    std::uint8_t* is_unvisited = is_unvisited_.at(side).data();
    std::vector<int>& queue = queues_.at(side);
    std::size_t end = queue.size();
    queue.resize(tile_.shape.count_cells());
    const std::array steps = index_offsets_;
    std::vector<int> seeds;
    for (const auto& [row, column, pair] : adjacent) {
      const int cell = get_index(row - tile_.row, column - tile_.column);
      distances[cell] = pair.at(side);
      if (distances[cell] > 0) seeds.push_back(cell);
    }
    std::ranges::sort(seeds, std::greater{}, [&](int cell) { return distances[cell]; });
    for (std::size_t head = 0; head < end || !seeds.empty();) {
      const bool from_queue =
          seeds.empty() || (head < end && distances[queue[head]] <= distances[seeds.back()]);
      const int cell = from_queue ? queue[head++] : seeds.back();
      if (!from_queue) seeds.pop_back();
      for (const int step : steps) {
        if (is_unvisited[cell + step] == 0) continue;
        is_unvisited[cell + step] = 0;
        distances[cell + step] = distances[cell] + 1;
        queue[end++] = cell + step;
      }
    }
  }

  /// Sets the D8 `codes` of the remaining flat cells. Each drains to its neighbour of lowest rank,
  /// which is twice the distance from an outlet minus the distance from higher ground.
  void resolve_flats(std::vector<std::uint8_t>& codes) const {
    std::vector<std::int32_t> ranks(heights_.size());
    std::ranges::transform(distances_[0], distances_[1], ranks.begin(), [](auto low, auto high) {
      return low == 0 ? unreached : low - high + low;
    });
    const Index count = tile_.shape.columns;
    const std::array steps = index_offsets_;
    for (const Index row : flat_rows_) {
      const std::int32_t* row_ranks = &ranks[get_index(row, 0)];
      std::array<std::uint8_t, TileGrid::side> descent_codes{};
      for (Index i = 0; i < count; ++i) {
        descent_codes[i] = find_descent_code(row_ranks + i, steps);
      }
      std::uint8_t* row_codes = &codes[get_index(row, 0)];
      for (Index i = 0; i < count; ++i) row_codes[i] |= row_codes[i] != 0 ? 0 : descent_codes[i];
    }
  }

  Window tile_;
  Index width_;
  std::array<int, 8> index_offsets_;
  std::span<const T> heights_;
  std::vector<std::uint8_t> codes_;
  std::vector<Index> flat_rows_;
  /// Non-zero at flat cells that have no distance yet.
  std::array<std::vector<std::uint8_t>, 2> is_unvisited_;
  std::array<std::vector<int>, 2> queues_;
  std::array<std::vector<std::int32_t>, 2> distances_;
};

/// Computes one tile's D8 codes and border distances. The parts of `input` are the tile's window,
/// its heights, each row's InverseLengths, and the adjacent tiles' BorderDistances.
Payload run_direction_task(std::string_view serialized_config, const Payload& input) {
  CellType type{};
  D8Offsets d8;
  deserialize_into(serialized_config, type, d8);
  return raster::visit_floating_type(type, [&]<class T>(T) {
    return DirectionSolver<T>(deserialize_as<Window>(input.at(0)), d8,
                              to_value_span<T>(input.at(1)))
        .solve_tile(to_value_span<InverseLengths>(input.at(2)),
                    to_value_span<BorderDistances>(input.at(3)));
  });
}

/// Returns the flat cells of other tiles that are adjacent to `tile`.
std::vector<BorderDistances> select_adjacent(const TileGrid& tiles,
                                             std::span<const TileFlats> flats, const Window& tile) {
  std::vector<BorderDistances> adjacent;
  for (int direction = 0; direction < 8; ++direction) {
    const Index row = tile.row + D8Offsets{}.get_row_offset(direction) * TileGrid::side;
    const Index column = tile.column + D8Offsets{}.get_column_offset(direction) * TileGrid::side;
    if (!contains_cell({0, 0, tiles.get_raster_shape()}, row, column)) continue;
    for (const BorderDistances& cell : flats[tiles.locate_tile(row, column)].border) {
      if (contains_cell(tile.expand_by(1), cell.row, cell.column)) adjacent.push_back(cell);
    }
  }
  return adjacent;
}

}  // namespace

const runtime::TaskFunction direction_task{"directions", run_direction_task};

std::shared_ptr<Source> FlowDirection::compute_raster(const GlobalOperationContext& context) const {
  ScratchRaster& dem = *context.operands[0];
  const TileGrid tiles(context.grid.shape);
  auto codes = context.make_scratch(CellType::u8);
  const Grid& grid = context.grid;
  std::vector<InverseLengths> lengths;
  const bool by_row = in_metres && grid.crs && grid.crs->get_metrics().is_geographic;
  for (Index row = -1; row <= grid.shape.rows; ++row) {
    lengths.push_back(by_row || row < 0 ? compute_inverse_lengths(grid, row, in_metres)
                                        : lengths[0]);
  }
  const auto make_input = [&](const Window& tile, const std::vector<BorderDistances>& adjacent) {
    const auto rows =
        std::span<const InverseLengths>(lengths).subspan(tile.row, tile.shape.rows + 2);
    return Payload{serialize_values(tile), dem.read_cells(tile.expand_by(halo)),
                   std::string(to_byte_view(rows)), to_payload_part(adjacent)};
  };
  std::vector<TileFlats> flats(tiles.get_tile_count());
  std::vector<Index> flat_tiles;
  runtime::FunctionStage stage = tiles.make_stage(
      direction_task, serialize_values(dem.get_cell_type(), D8Offsets::make_for_grid(grid)));
  stage.make_input = [&](Index tile) { return make_input(tiles.get_window(tile), {}); };
  stage.merge = [&](Index tile, const Payload& result) {
    codes->write_cells(tiles.get_window(tile), result.at(0).data());
    if (result.at(1).empty()) return;
    flats[tile].border.assign_range(to_value_span<BorderDistances>(result[1]));
    flats[tile].cells.assign_range(to_value_span<std::uint64_t>(result.at(2)));
    flat_tiles.push_back(tile);
    context.memory.require_bytes(2.0 * static_cast<double>(flat_tiles.size() * result[2].size()),
                                 "draining the flats that span tiles");
  };
  context.progress.begin_stage("finding directions");
  runtime::run_function_stage(context.executor, stage, context.progress);
  if (flat_tiles.empty()) return codes;

  context.progress.begin_stage("draining flats");
  search_flats(tiles, flats, context.progress);
  stage.task_sizes.assign(flat_tiles.size(), 1);
  stage.make_input = [&](Index task) {
    const Window tile = tiles.get_window(flat_tiles[task]);
    return make_input(tile, select_adjacent(tiles, flats, tile));
  };
  stage.merge = [&](Index task, const Payload& result) {
    codes->write_cells(tiles.get_window(flat_tiles[task]), result.at(0).data());
  };
  runtime::run_function_stage(context.executor, stage, context.progress);
  return codes;
}

}  // namespace tessar::hydrology
