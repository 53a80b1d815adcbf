// Percentiles, modes and distinct counts of any window, at a cost proportional to its diameter.
//
// A tile's cells are sorted once and replaced by their ranks. The window then moves over the tile
// in serpentine order, and only the cells that enter or leave it are updated (Huang, Yang and Tang
// 1979).
#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <numeric>
#include <ranges>
#include <span>
#include <utility>

#include "core/simd_dispatch.hpp"
#include "cpu/raster/filters.hpp"
#include "kernels/focal/sorting_network.hpp"

// To save compile time, an SSE4 CPU runs the baseline version, which gives the same results.
#ifdef __x86_64__
#undef HWY_DISABLED_TARGETS
#define HWY_DISABLED_TARGETS (HWY_SSE4 | HWY_SSSE3)
#endif
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/raster/order_statistics.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tessar::cpu::HWY_NAMESPACE {
namespace {

// clang-format off
namespace cell {
#include "kernels/cell/ops_inl.hpp"
#include "kernels/focal/reductions_inl.hpp"
#include "kernels/focal/order_statistics_inl.hpp"
}
// clang-format on

/// A cell's index in a tile's sorted values. NaN cells have the index after the last.
using Rank = std::uint32_t;

/// A tile's sorted `values`, and in `ids` the index into them of each cell.
template <class T>
class RankedTile {
 public:
  /// Fills `values` and `ids`. With `merge_equal`, equal cells share a rank.
  void assign_ranks(const FilterTile& tile, Shape radius, Index pitch, bool merge_equal) {
    const Index rows = tile.region.shape.rows + 2 * radius.rows;
    entries_.clear();
    for (Index row = 0; row < rows; ++row) {
      const T* cells = tile.get_input<T>(row - radius.rows, -radius.columns);
      tile.poller->add_work(pitch);
      for (Index i = 0; i < tile.region.shape.columns + 2 * radius.columns; ++i) {
        if (!std::isnan(cells[i])) {
          entries_.push_back(
              {cell::to_order_key(cells[i]), static_cast<Rank>(row * pitch + i), cells[i]});
        }
      }
    }
    sort_entries(*tile.poller);
    values.clear();
    for (Entry& entry : entries_) {
      if (!merge_equal || values.empty() || values.back() != entry.value) {
        values.push_back(entry.value);
      }
      entry.key = values.size() - 1;
    }
    tile.poller->add_work(std::ssize(entries_));
    ids.assign(rows * pitch, static_cast<Rank>(values.size()));
    for (const Entry& entry : entries_) ids[entry.index] = static_cast<Rank>(entry.key);
  }

  std::vector<T> values;
  std::vector<Rank> ids;

 private:
  /// A valid cell: its sort key, its index in `ids`, and its value.
  struct Entry {
    cell::OrderKey<T>::Key key;
    Rank index;
    T value;
  };

  /// Radix-sorts `entries_` by key, skipping the digits that all keys share.
  void sort_entries(CancellationPoller& poller) {
    constexpr unsigned digit_bits = 11;
    constexpr unsigned last_digit = (1U << digit_bits) - 1;
    sort_buffer_.resize(entries_.size());
    for (unsigned shift = 0; shift < 8 * sizeof(T); shift += digit_bits) {
      poller.add_work(std::ssize(entries_));
      std::array<Rank, last_digit + 1> starts{};
      for (const Entry& entry : entries_) ++starts[entry.key >> shift & last_digit];
      if (entries_.empty() || starts[entries_[0].key >> shift & last_digit] == entries_.size()) {
        continue;
      }
      std::exclusive_scan(starts.begin(), starts.end(), starts.begin(), Rank{0});
      for (const Entry& entry : entries_) {
        sort_buffer_[starts[entry.key >> shift & last_digit]++] = entry;
      }
      entries_.swap(sort_buffer_);
    }
  }

  std::vector<Entry> entries_;
  std::vector<Entry> sort_buffer_;
};

/// Tracks a percentile with one bit per rank, and a cursor that stays near the last queried rank.
template <class T>
class Percentile {
 public:
  using Output = T;
  static constexpr bool merge_equal = false;

  Percentile(const std::vector<T>& values, double percent)
      : values_(values), bits_(values.size() / 64 + 1), percent_(percent) {}

  /// Adds (`sign` 1) or removes (`sign` -1) the cells at `offsets` from `ids`.
  void update_cells(const Rank* ids, std::span<const int> offsets, int sign) {
    const auto nan_id = static_cast<Rank>(values_.size());
    const Rank word_start = word_ * 64;
    std::uint64_t* bits = bits_.data();
    int valid = 0;
    int before = 0;
    for (const int offset : offsets) {
      const Rank id = ids[offset];
      bits[id / 64] ^= std::uint64_t{id != nan_id} << id % 64;
      valid += id != nan_id ? 1 : 0;
      before += id < word_start ? 1 : 0;
    }
    count_ += sign * valid;
    before_ += sign * before;
  }

  T compute_result() {
    if (count_ == 0) return std::numeric_limits<T>::quiet_NaN();
    const double position = cell::compute_fractional_rank(count_, percent_);
    const auto rank = static_cast<int>(position);
    const T low = find_value(rank);
    return position == rank ? low
                            : cell::interpolate_percentile(low, find_value(rank + 1), position);
  }

 private:
  /// Returns the window's value with the zero-based `rank`.
  T find_value(int rank) {
    while (before_ > rank) before_ -= std::popcount(bits_[--word_]);
    while (before_ + std::popcount(bits_[word_]) <= rank) before_ += std::popcount(bits_[word_++]);
    std::uint64_t word = bits_[word_];
    for (int skipped = before_; skipped < rank; ++skipped) word &= word - 1;
    return values_[word_ * 64 + std::countr_zero(word)];
  }

  const std::vector<T>& values_;
  std::vector<std::uint64_t> bits_;
  double percent_;
  int count_ = 0;
  Rank word_ = 0;
  int before_ = 0;  ///< The bits that are set before `word_`.
};

/// Tracks the number of distinct values in the window.
template <class T>
class Variety {
 public:
  using Output = float;
  static constexpr bool merge_equal = true;

  Variety(const std::vector<T>& values, double /*parameter*/) : counts_(values.size() + 1) {}

  void update_cells(const Rank* ids, std::span<const int> offsets, int sign) {
    int changed = 0;
    for (const int offset : offsets) {
      changed += (counts_[ids[offset]] += sign) == (sign > 0 ? 1 : 0) ? 1 : 0;
    }
    present_ += sign * changed;
  }

  [[nodiscard]] float compute_result() const {
    const int values = present_ - (counts_.back() > 0 ? 1 : 0);
    return values > 0 ? static_cast<float>(values) : std::numeric_limits<float>::quiet_NaN();
  }

 private:
  std::vector<int> counts_;
  int present_ = 0;
};

/// Tracks the mode in a tournament tree of counts, in which the smaller value wins a tie.
template <class T>
class Mode {
 public:
  using Output = T;
  static constexpr bool merge_equal = true;

  Mode(const std::vector<T>& values, double /*parameter*/)
      : values_(values), leaves_(std::max<std::size_t>(values.size(), 2)), tree_(2 * leaves_) {
    for (std::size_t id = 0; id < leaves_; ++id) tree_[leaves_ + id] = static_cast<Rank>(~id);
    for (std::size_t node = leaves_ - 1; node > 0; --node) {
      tree_[node] = std::max(tree_[2 * node], tree_[2 * node + 1]);
    }
  }

  void update_cells(const Rank* ids, std::span<const int> offsets, int sign) {
    for (const int offset : offsets) {
      if (ids[offset] == values_.size()) continue;
      std::size_t node = leaves_ + ids[offset];
      tree_[node] += sign * one_cell;
      for (node /= 2; node > 0; node /= 2) {
        const std::int64_t winner = std::max(tree_[2 * node], tree_[2 * node + 1]);
        if (std::exchange(tree_[node], winner) == winner) break;
      }
    }
  }

  [[nodiscard]] T compute_result() const {
    return tree_[1] < one_cell ? std::numeric_limits<T>::quiet_NaN()
                               : values_[static_cast<Rank>(~tree_[1])];
  }

 private:
  static constexpr std::int64_t one_cell = std::int64_t{1} << 32;

  const std::vector<T>& values_;
  std::size_t leaves_;
  std::vector<std::int64_t> tree_;
};

/// Returns the tile offsets of the window cells whose neighbour in `direction` is outside the
/// window. A zero `direction` returns all cells.
std::vector<int> list_border(const Neighbourhood& window, Offset direction, Index pitch) {
  std::vector<int> offsets;
  for (const auto& [row, first_column, length] : window.runs) {
    int column = first_column;
    const auto append_until = [&](int end) {
      for (; column < std::min(end, first_column + length); ++column) {
        offsets.push_back(static_cast<int>(row * pitch + column));
      }
    };
    if (direction != Offset{}) {
      for (const RowRun& neighbours :
           std::ranges::equal_range(window.runs, row + direction.row, {}, &RowRun::row)) {
        append_until(neighbours.first_column - direction.column);
        column = std::max(column, neighbours.first_column + neighbours.length - direction.column);
      }
    }
    append_until(first_column + length);
  }
  return offsets;
}

/// The tile offsets of the cells that enter or leave the window when it moves by one cell.
struct WindowBorders {
  Index pitch;
  std::vector<int> all;
  std::array<std::vector<int>, 2> sides;  ///< Right, then left.
  std::vector<int> top;
  std::vector<int> bottom;

  WindowBorders(const Neighbourhood& window, Index tile_pitch)
      : pitch(tile_pitch),
        all(list_border(window, {}, pitch)),
        sides{list_border(window, {0, 1}, pitch), list_border(window, {0, -1}, pitch)},
        top(list_border(window, {-1, 0}, pitch)),
        bottom(list_border(window, {1, 0}, pitch)) {}
};

/// Computes `tile` by sliding the window along its rows in alternating directions, while `tracker`
/// maintains the statistic. `centre` points to the rank of the tile's first cell.
template <class T, class Tracker>
void scan_serpentine(const FilterTile& tile, const Rank* centre, const WindowBorders& borders,
                     bool preserve_nodata, Tracker tracker) {
  const auto [rows, columns] = tile.region.shape;
  // An update costs about as much as 16 cell operations.
  for (const std::span<const int> part :
       std::span(borders.all) | std::views::chunk(CancellationPoller::poll_interval / 16)) {
    tracker.update_cells(centre, part, 1);
    tile.poller->add_work(16 * std::ssize(part));
  }
  const Index step_operation_count = 16 * std::ssize(borders.sides[0]);
  for (Index row = 0; row < rows; ++row) {
    if (row > 0) {
      tracker.update_cells(std::exchange(centre, centre + borders.pitch), borders.top, -1);
      tracker.update_cells(centre, borders.bottom, 1);
    }
    const std::size_t is_reversed = row % 2;
    for (Index step = 0; step < columns; ++step) {
      if (step > 0) {
        tracker.update_cells(centre, borders.sides[1 - is_reversed], -1);
        centre += is_reversed == 0 ? 1 : -1;
        tracker.update_cells(centre, borders.sides[is_reversed], 1);
      }
      tile.poller->add_work(step_operation_count);
      const Index column = is_reversed == 0 ? step : columns - 1 - step;
      *tile.get_output<typename Tracker::Output>(row, column) = cell::mask_result(
          tracker.compute_result(), *tile.get_input<T>(row, column), preserve_nodata);
    }
  }
}

/// Computes `tile` in square subtiles, each of which is ranked and scanned with a `Tracker`.
template <class T, class Tracker>
void scan_subtiles(const Filter& filter, const FilterTile& tile) {
  const Shape radius = filter.window.get_radius();
  // A larger subtile sorts relatively fewer halo cells, but has more bits to scan.
  const Index side = std::clamp<Index>(6 * std::max(radius.rows, radius.columns), 64, 2048);
  const WindowBorders borders(filter.window, side + 2 * radius.columns);
  RankedTile<T> ranked;
  const Window full_extent = tile.region.make_relative_to(tile.region);
  for (Window block{0, 0, {side, side}}; block.row < full_extent.get_end_row(); block.row += side) {
    for (block.column = 0; block.column < full_extent.get_end_column(); block.column += side) {
      const FilterTile subtile = tile.get_subtile(full_extent.intersect_with(block), filter);
      ranked.assign_ranks(subtile, radius, borders.pitch, Tracker::merge_equal);
      scan_serpentine<T>(subtile, ranked.ids.data() + radius.rows * borders.pitch + radius.columns,
                         borders, filter.preserve_nodata, Tracker(ranked.values, filter.parameter));
    }
  }
}

/// Computes the mode, distinct count or percentile that `filter` specifies for each cell of `tile`.
template <class T>
void scan_tile(const Filter& filter, const FilterTile& tile) {
  if (filter.kind == Filter::Kind::mode) return scan_subtiles<T, Mode<T>>(filter, tile);
  if (filter.kind == Filter::Kind::variety) return scan_subtiles<T, Variety<T>>(filter, tile);
  scan_subtiles<T, Percentile<T>>(filter, tile);
}

}  // namespace
}  // namespace tessar::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tessar::cpu {

void compute_order_statistics(const Filter& filter, const FilterTile& tile) {
  if (filter.type == CellType::f32) return TESSAR_DISPATCH(scan_tile<float>)(filter, tile);
  TESSAR_DISPATCH(scan_tile<double>)(filter, tile);
}

}  // namespace tessar::cpu
#endif
