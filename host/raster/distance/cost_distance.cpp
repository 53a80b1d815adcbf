// Computes least accumulated costs by Dijkstra's algorithm in each tile. A tile is visited again
// whenever a neighbour finds a cheaper path into it, and the cheapest such tiles go first. The
// result is the minimum over all paths of their rounded sums, so it does not depend on that order.
#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>
#include <queue>
#include <ranges>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "core/error.hpp"
#include "core/parallel.hpp"
#include "core/serialization.hpp"
#include "kernels/regions/distance_transform.hpp"
#include "raster/distance/domain.hpp"
#include "raster/engine/tile_grid.hpp"

namespace tessar::distance {
namespace {

using raster::TileGrid;

/// Half the lengths, in metres, of the steps from a cell to its right and into the next row.
struct HalfSteps {
  double across = 0;
  double down = 0;
  double diagonal = 0;
};

/// A cell next to a tile that a path through the tile reaches at a lower `total` than was known.
struct Arrival {
  Index row = 0;
  Index column = 0;
  double total = 0;
};

/// Lowers the totals of one tile. All buffers include a halo of one cell.
template <class T>
class TileSearch {
 public:
  /// `costs` is NaN at barriers, and `totals` is infinite or NaN where no path is known. `steps`
  /// has one element per row.
  TileSearch(const Window& tile, std::span<const T> costs, std::span<const HalfSteps> steps,
             std::vector<double> totals)
      : tile_(tile),
        width_(static_cast<int>(tile.shape.columns) + 2),
        costs_(costs),
        steps_(steps),
        totals_(std::move(totals)),
        is_halo_(totals_.size()) {
    TileGrid::for_each_border_cell(tile.expand_by(1).shape, [&](Index row, Index column) {
      halo_.emplace_back(row * width_ + column, totals_[row * width_ + column]);
      is_halo_[halo_.back().first] = 1;
    });
  }

  /// Starts a path at each cell of the tile whose value in `sources` is not 0. Throws an Error if a
  /// cost is negative.
  template <class Flag>
  void add_sources(std::span<const Flag> sources) {
    const Index columns = tile_.shape.columns;
    for (Index row = 0; row < tile_.shape.rows; ++row) {
      for (Index column = 0; column < columns; ++column) {
        const auto cell = static_cast<int>((row + 1) * width_ + column + 1);
        if (costs_[cell] < 0) {
          throw Error("the cost {} at row {}, column {} is negative; use NoData for a barrier",
                      costs_[cell], tile_.row + row, tile_.column + column);
        }
        if (sources[row * columns + column] != 0 && std::isfinite(costs_[cell])) {
          lower_total(cell, 0);
        }
      }
    }
  }

  /// Continues the paths that end in the halo.
  void add_halo_paths() {
    for (const auto& [cell, total] : halo_) {
      if (!std::isfinite(total)) continue;
      const Index row = cell / width_;
      const Index column = cell % width_;
      const Window next =
          Window{row, column, {1, 1}}.expand_by(1).intersect_with({1, 1, tile_.shape});
      for (Index i = 0; i < next.shape.count_cells(); ++i) {
        const Index next_row = next.row + i / next.shape.columns;
        const Index next_column = next.column + i % next.shape.columns;
        const HalfSteps& steps = steps_[std::min(row, next_row)];
        const double slanted = next_column == column ? steps.down : steps.diagonal;
        relax_edge(cell, static_cast<int>(next_row * width_ + next_column),
                   next_row == row ? steps.across : slanted);
      }
    }
  }

  /// Extends all paths. Returns two parts: the tile's totals and its Arrivals.
  Payload finish_search() && {
    while (!heap_.empty()) {
      const auto [total, cell] = heap_.top();
      heap_.pop();
      if (total > totals_[cell]) continue;
      const HalfSteps& above = steps_[cell / width_ - 1];
      const HalfSteps& own = steps_[cell / width_];
      for (const int side : {-1, 1}) {
        relax_edge(cell, cell + side, own.across);
        relax_edge(cell, cell - width_ + side, above.diagonal);
        relax_edge(cell, cell + width_ + side, own.diagonal);
      }
      relax_edge(cell, cell - width_, above.down);
      relax_edge(cell, cell + width_, own.down);
    }
    std::vector<Arrival> arrivals;
    for (const auto& [cell, total] : halo_) {
      if (totals_[cell] < total) {
        arrivals.push_back(
            {tile_.row + cell / width_ - 1, tile_.column + cell % width_ - 1, totals_[cell]});
      }
    }
    Payload result{std::string(tile_.shape.count_cells() * sizeof(double), '\0'),
                   to_payload_part(arrivals)};
    copy_overlap(reinterpret_cast<const std::byte*>(totals_.data()), tile_.expand_by(1),
                 reinterpret_cast<std::byte*>(result[0].data()), tile_, sizeof(double));
    return result;
  }

 private:
  /// A cell and its total, ordered so that the heap pops the lowest total first.
  struct HeapEntry {
    double total;
    int cell;
    bool operator<(const HeapEntry& other) const { return total > other.total; }
  };

  void lower_total(int cell, double total) {
    totals_[cell] = total;
    if (is_halo_[cell] == 0) heap_.push({total, cell});
  }

  /// Lowers the total of the cell `to` if the step from its neighbour `from` is cheaper.
  void relax_edge(int from, int to, double half_length) {
    // Taking the absolute value keeps a negative cost in the halo, which its own tile reports, from
    // lowering a total.
    const double total =
        totals_[from] + std::abs(static_cast<double>(costs_[from]) + costs_[to]) * half_length;
    if (total < totals_[to]) lower_total(to, total);
  }

  Window tile_;
  int width_;
  std::span<const T> costs_;
  std::span<const HalfSteps> steps_;
  std::vector<double> totals_;
  std::vector<std::uint8_t> is_halo_;
  std::vector<std::pair<int, double>>
      halo_;  ///< The index and the initial total of each halo cell.
  std::priority_queue<HeapEntry> heap_;
};

/// The cell types of the operands, and whether a stage starts the paths.
struct CostConfig {
  CellType costs = CellType::f32;
  CellType sources = CellType::f32;
  bool is_first_visit = false;
};
TESSAR_SERIALIZABLE(CostConfig, costs, sources, is_first_visit)

/// Returns the result of `finish_search` for one tile. The parts of `input` are its window, its
/// costs, its HalfSteps, and its sources on the first visit or else its totals.
Payload run_cost_task(std::string_view serialized_config, const Payload& input) {
  const auto config = deserialize_as<CostConfig>(serialized_config);
  return raster::visit_floating_type(config.costs, [&]<class T>(T) {
    const std::span costs = to_value_span<T>(input.at(1));
    TileSearch<T> search(
        deserialize_as<Window>(input[0]), costs, to_value_span<HalfSteps>(input.at(2)),
        config.is_first_visit
            ? std::vector(costs.size(), HUGE_VAL)
            : std::vector<double>(std::from_range, to_value_span<double>(input.at(3))));
    if (config.is_first_visit) {
      raster::visit_floating_type(config.sources, [&]<class Flag>(Flag) {
        search.add_sources(to_value_span<Flag>(input.at(3)));
      });
    }
    search.add_halo_paths();
    return std::move(search).finish_search();
  });
}

/// Visits tiles until no path between them lowers a total.
class CostSolver {
 public:
  CostSolver(const GroundMetric& metric, const GlobalOperationContext& context)
      : context_(context),
        shape_(context.grid.shape),
        tiles_(shape_),
        wraps_(std::abs(metric.table[regions::period_index] - static_cast<double>(shape_.columns)) <
               0.01),
        steps_(shape_.rows + 2),
        totals_(context.make_scratch(CellType::f64)) {
    for (Index row = 0; row < shape_.rows; ++row) {
      const Index next = std::min(row + 1, shape_.rows - 1);
      steps_[row + 1] = {metric.compute_distance(row, row, 1) / 2,
                         metric.compute_distance(row, next, 0) / 2,
                         metric.compute_distance(row, next, 1) / 2};
    }
  }

  /// Returns the totals, which are infinite where no path arrives.
  std::shared_ptr<raster::ScratchRaster> compute_totals() && {
    std::vector<Index> batch(tiles_.get_tile_count());
    std::ranges::iota(batch, 0);
    for (bool is_first_visit = true; !batch.empty(); is_first_visit = false) {
      visit_tiles(batch, is_first_visit);
      batch = take_batch();
    }
    return totals_;
  }

 private:
  /// Returns the cells of `tile` with its halo, which continues across the seam of a global grid.
  [[nodiscard]] std::string read_with_halo(raster::ScratchRaster& raster,
                                           const Window& tile) const {
    const Window region = tile.expand_by(1);
    std::string cells = raster.read_cells(region);
    for (const Index column : {region.column, region.get_end_column() - 1}) {
      if (!wraps_ || wrap_column(column) == column) continue;
      const Shape shape{region.shape.rows, 1};
      const std::string other = raster.read_cells({region.row, wrap_column(column), shape});
      copy_overlap(reinterpret_cast<const std::byte*>(other.data()), {region.row, column, shape},
                   reinterpret_cast<std::byte*>(cells.data()), region,
                   get_type_size(raster.get_cell_type()));
    }
    return cells;
  }

  [[nodiscard]] Index wrap_column(Index column) const {
    return (column + shape_.columns) % shape_.columns;
  }

  [[nodiscard]] Payload make_input(Index tile, bool is_first_visit) const {
    const Window window = tiles_.get_window(tile);
    Payload input{serialize_values(window)};
    input.push_back(read_with_halo(*context_.operands[0], window));
    input.emplace_back(to_byte_view(std::span(steps_).subspan(window.row, window.shape.rows + 2)));
    input.push_back(is_first_visit ? context_.operands[1]->read_cells(window)
                                   : read_with_halo(*totals_, window));
    return input;
  }

  /// Runs the task of each tile in `batch`, and queues the tiles that their paths enter.
  void visit_tiles(const std::vector<Index>& batch, bool is_first_visit) {
    const std::string config =
        serialize_values(CostConfig{context_.operands[0]->get_cell_type(),
                                    context_.operands[1]->get_cell_type(), is_first_visit});
    // Only each neighbour's lowest arrival is kept.
    std::vector<std::map<Index, double>> arrivals(batch.size());
    const auto merge = [&](Index task, const Payload& result) {
      totals_->write_cells(tiles_.get_window(batch[task]), result.at(0).data());
      for (const auto& [row, column, total] : to_value_span<Arrival>(result.at(1))) {
        double& lowest = arrivals[task]
                             .try_emplace(tiles_.locate_tile(row, wrap_column(column)), total)
                             .first->second;
        lowest = std::min(lowest, total);
      }
    };
    // Opening a stage costs more than a few tiles do, and a maze has one tile per batch.
    constexpr std::size_t min_stage_size = 4;
    if (is_first_visit || batch.size() >= min_stage_size) {
      runtime::FunctionStage stage{cost_task, config, std::vector(batch.size(), 1.0),
                                   48.0 * TileGrid::side * TileGrid::side};
      stage.progress_fraction = 0;
      stage.make_input = [&](Index task) { return make_input(batch[task], is_first_visit); };
      stage.merge = merge;
      runtime::run_function_stage(context_.executor, std::move(stage), context_.progress);
    } else {
      for_each_index(std::ssize(batch), TileGrid::side * TileGrid::side, [&](Index task) {
        merge(task, run_cost_task(config, make_input(batch[task], false)));
      });
    }
    for (const auto& [tile, total] : std::views::join(arrivals)) queue_tile(tile, total);
    const std::size_t previous_count = visited_.size();
    if (!is_first_visit) visited_.insert_range(batch);
    context_.progress.report_progress(static_cast<double>(visited_.size() - previous_count) /
                                      static_cast<double>(tiles_.get_tile_count()));
  }

  void queue_tile(Index tile, double total) {
    const auto [entry, is_new] = priorities_.try_emplace(tile, total);
    if (!is_new && entry->second <= total) return;
    queue_.erase({entry->second, tile});
    entry->second = total;
    queue_.emplace(total, tile);
  }

  /// Removes and returns tiles of the queue's cheaper half. No two of them are adjacent, so that no
  /// task reads cells that another writes.
  std::vector<Index> take_batch() {
    std::vector<Index> batch;
    std::set<Index> blocked;
    auto entry = queue_.begin();
    for (std::size_t count = queue_.size() / 2 + 1; count > 0 && entry != queue_.end(); --count) {
      const Index tile = entry->second;
      if (blocked.contains(tile)) {
        ++entry;
        continue;
      }
      entry = queue_.erase(entry);
      priorities_.erase(tile);
      batch.push_back(tile);
      const Window window = tiles_.get_window(tile);
      for (const Index row : {window.row - 1, window.row, window.get_end_row()}) {
        for (const Index column : {window.column - 1, window.column, window.get_end_column()}) {
          if (row >= 0 && row < shape_.rows && (wraps_ || wrap_column(column) == column)) {
            blocked.insert(tiles_.locate_tile(row, wrap_column(column)));
          }
        }
      }
    }
    return batch;
  }

  const GlobalOperationContext& context_;
  Shape shape_;
  TileGrid tiles_;
  bool wraps_;                    ///< The first and the last column are adjacent.
  std::vector<HalfSteps> steps_;  ///< By row, from the row above the raster.
  std::shared_ptr<raster::ScratchRaster> totals_;
  std::map<Index, double> priorities_;        ///< The lowest arrival of each queued tile.
  std::set<std::pair<double, Index>> queue_;  ///< The same pairs, in the order of the arrivals.
  std::set<Index> visited_;
};

}  // namespace

const runtime::TaskFunction cost_task{"costs", run_cost_task};

std::shared_ptr<Source> CostDistance::compute_raster(const GlobalOperationContext& context) const {
  context.progress.begin_stage("accumulating costs");
  const auto totals = CostSolver(*metric.value, context).compute_totals();
  return raster::make_computed_layer(
      context.grid.shape, {CellType::f64}, [totals](const Window& window, std::byte* cells) {
        totals->read_window(window, std::array{BandCells{0, cells}});
        std::ranges::replace(
            std::span(reinterpret_cast<double*>(cells), window.shape.count_cells()), HUGE_VAL,
            std::numeric_limits<double>::quiet_NaN());
      });
}

}  // namespace tessar::distance
