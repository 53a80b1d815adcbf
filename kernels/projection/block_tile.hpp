// The GPU's kernels between a node's profiles and the pixels of its tiles. A block takes one tile.
//
// For each pulse, the bins that the tile spans become a table of polynomials in shared memory. Half
// a warp takes a patch of 4 x 4 pixels, which reads few enough entries to avoid bank conflicts.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numbers>

#include "kernels/atomics.hpp"
#include "kernels/block.hpp"
#include "kernels/projection/steps.hpp"

namespace tessar::projection {

inline constexpr int tile_threads = 256;
inline constexpr int tile_warps = tile_threads / block::warp_size;
inline constexpr int tile_cells = gpu_tile_side * gpu_tile_side / (gpu_cell_side * gpu_cell_side);

struct TileArguments {
  Model model;
  const Antennas* pulses = nullptr;
  const Node* nodes = nullptr;
  const Tile* tiles = nullptr;  ///< One for each block.
  WindowView<const SurfacePixel> surface;
  ProfileSet leaves;
  Complex* profiles = nullptr;
  WindowView<Complex> target;        ///< The image that back-projection adds to.
  WindowView<const Complex> source;  ///< The image that the adjoint reads.

  int table_bins = 0;   ///< The capacity of one table.
  int table_count = 0;  ///< The number of tables in shared memory, at most `tile_warps`.
  /// The series for the range is accurate up to this `CellDirection::half_inverse_range`.
  float max_series_curvature = 0;
  float bins_per_meter = 0;  ///< The model's constants in float32.
  float radians_per_meter = 0;
};

/// The start of a block's shared memory: the constants of each cell for some pulses.
struct alignas(16) TileConstants {
  static constexpr int pulse_count = tile_threads / tile_cells;

  struct alignas(16) Direction : CellDirection {};
  struct alignas(16) Position {
    float offset;   ///< Within the bin of the cell's centre.
    float radians;  ///< The carrier phase.
    /// The byte offset of that bin's table entry, less what `get_entry_offset` adds for a 0.
    std::uint32_t entry_base;
  };
  template <class T>
  using PerPulseAndCell = std::array<std::array<T, tile_cells>, pulse_count>;

  std::array<PerPulseAndCell<Direction>, 2> directions;
  PerPulseAndCell<Position> positions;
  std::array<IndexRange, pulse_count> table_bins;
  std::array<Point, tile_cells> cell_centers;
};

/// Returns the distance between table entries in complex numbers. It is odd, so that 16 consecutive
/// entries are in different banks.
TESSAR_INLINE constexpr int get_entry_stride(int degree) { return (degree + 1) / 2 * 2 + 1; }

/// Returns the shared memory of one table, with the copy of the bins from which it is built.
TESSAR_INLINE std::size_t count_table_bytes(int degree, int table_bins) {
  return (std::size_t{1} * table_bins * (get_entry_stride(degree) + 1) + range_tap_count) *
         sizeof(Complex);
}

TESSAR_DEVICE void add_complex_atomically(Complex* sum, Complex term) {
  block::add_atomically(&sum->re, term.re);
  block::add_atomically(&sum->im, term.im);
}

/// Returns exp(j `radians`) from the GPU's special function unit.
TESSAR_DEVICE Complex compute_fast_carrier(float radians) {
#ifdef __CUDACC__
  return {__cosf(radians), __sinf(radians)};
#else
  return compute_carrier(radians * static_cast<float>(std::numbers::inv_pi / 2));
#endif
}

/// The state of one thread. `IsAdjoint` adds to the profiles with atomic operations.
template <int Degree, bool IsFlat, bool IsAdjoint>
class TileBody {
 public:
  TESSAR_DEVICE static void run_thread(const TileArguments& job) { TileBody(job).run_pulses(); }

 private:
  static constexpr int warp_cells = tile_cells / tile_warps;
  static constexpr int cell_pixels = gpu_cell_side * gpu_cell_side / block::warp_size;
  static constexpr int entry_stride = get_entry_stride(Degree);
  static constexpr int entry_bytes = entry_stride * sizeof(Complex);

  template <class T>
  using PerPixel = std::array<T, cell_pixels>;

  TESSAR_DEVICE explicit TileBody(const TileArguments& job) : job_(job) {}

  [[nodiscard]] TESSAR_DEVICE const Tile& get_tile() const {
    return job_.tiles[block::get_block_index()];
  }
  TESSAR_DEVICE static TileConstants& get_constants() {
    return *reinterpret_cast<TileConstants*>(block::get_shared_memory());
  }
  TESSAR_DEVICE static Complex* get_tables() {
    return reinterpret_cast<Complex*>(block::get_shared_memory() + sizeof(TileConstants));
  }
  [[nodiscard]] TESSAR_DEVICE Complex* get_table(int index) const {
    return get_tables() + index * job_.table_bins * entry_stride;
  }

  /// Returns the byte offset of the entry whose index is in the low bits of `rounded`, plus a
  /// constant. The sum with `Position::entry_base` wraps around, and takes one instruction.
  TESSAR_DEVICE static std::uint32_t get_entry_offset(float rounded) {
    return std::bit_cast<std::uint32_t>(rounded) * entry_bytes;
  }

  TESSAR_DEVICE static int get_cell(int warp_cell) {
    return block::get_warp_index() * warp_cells + warp_cell;
  }
  TESSAR_DEVICE static int get_cell_row(int cell) { return cell / 4 * gpu_cell_side; }
  TESSAR_DEVICE static int get_cell_column(int cell) { return cell % 4 * gpu_cell_side; }

  /// Calls `visit(warp_cell, pixel, row, column)` for this thread's pixels in the tile.
  template <class Visit>
  TESSAR_DEVICE static void for_each_pixel(const Visit& visit) {
    const int lane = block::get_lane_index();
    TESSAR_UNROLL
    for (int index = 0; index < warp_cells * cell_pixels; ++index) {
      const int cell = get_cell(index / cell_pixels);
      const int pixel = index % cell_pixels;
      visit(index / cell_pixels, pixel, get_cell_row(cell) + pixel / 2 * 4 + lane % 16 / 4,
            get_cell_column(cell) + pixel % 2 * 8 + lane / 16 * 4 + lane % 4);
    }
  }

  TESSAR_DEVICE void run_pulses() {
    load_pixels();
    const IndexRange pulses = job_.leaves.pulses;
    for (int first = pulses.first; first < pulses.end; first += TileConstants::pulse_count) {
      const int count = std::min(pulses.end - first, int{TileConstants::pulse_count});
      compute_constants(first, count);
      block::sync_block();
      for (int index = 0; index < count; index += job_.table_count) {
        run_batch(first, {index, std::min(index + job_.table_count, count)});
      }
    }
    if constexpr (!IsAdjoint) {
      const Tile& tile = get_tile();
      for_each_pixel([&](int cell, int pixel, int row, int column) {
        if (!contains_pixel(job_.surface, tile, row, column)) return;
        Complex& target = job_.target(tile.row + row, tile.column + column);
        target = target + values_[cell][pixel];
      });
    }
  }

  TESSAR_DEVICE void load_pixels() {
    const Tile tile = get_tile();
    auto& centers = get_constants().cell_centers;
    if (const int cell = block::get_thread_index(); cell < tile_cells) {
      centers[cell] = locate_cell(job_.model, job_.surface, tile, get_cell_row(cell),
                                  get_cell_column(cell), gpu_cell_side);
    }
    block::sync_block();
    for_each_pixel([&](int cell, int pixel, int row, int column) {
      offsets_[cell][pixel] = compute_pixel_offset(
          job_.model, locate_pixel(job_.model, job_.surface, tile, row, column),
          centers[get_cell(cell)]);
      if (IsAdjoint && contains_pixel(job_.surface, tile, row, column)) {
        values_[cell][pixel] = job_.source(tile.row + row, tile.column + column);
      }
    });
    TESSAR_UNROLL
    for (int cell = 0; cell < warp_cells; ++cell) {
      has_pixels_[cell] = get_cell_row(get_cell(cell)) < tile.row_count &&
                          get_cell_column(get_cell(cell)) < tile.column_count;
    }
  }

  /// Writes the constants of `count` pulses from `first_pulse` on, one cell and pulse per thread.
  TESSAR_DEVICE void compute_constants(int first_pulse, int count) const {
    const int index = block::get_thread_index() / tile_cells;
    const int cell = block::get_thread_index() % tile_cells;
    if (index >= count) return;
    TileConstants& constants = get_constants();
    const Model& model = job_.model;
    const Antennas& antennas = job_.pulses[first_pulse + index];
    const Point& node_center = job_.nodes[get_tile().node].center;
    const Point& center = constants.cell_centers[cell];
    const IndexRange bins =
        find_table_bins(model, antennas, node_center, get_tile().bounds, job_.leaves.bin_count);
    if (cell == 0) constants.table_bins[index] = bins;
    double path = 0;
    for (int antenna = 0; antenna < model.antenna_count; ++antenna) {
      constants.directions[antenna][index][cell] = {
          compute_cell_direction(antennas[antenna], center)};
      path += compute_range_change(antennas[antenna], node_center, center);
    }
    const ProfilePosition located = locate_path(model, path, job_.leaves.bin_count / 2);
    const int entry =
        index % job_.table_count * job_.table_bins + located.position.bin - bins.first;
    constants.positions[index][cell] = {
        located.position.offset, located.cycles * static_cast<float>(2 * std::numbers::pi),
        static_cast<std::uint32_t>(entry * entry_bytes) - get_entry_offset(rounding_offset)};
  }

  /// Projects the pulses whose constants are at `indices`. Each has a table and a warp.
  TESSAR_DEVICE void run_batch(int first_pulse, IndexRange indices) {
    const int warp = block::get_warp_index();
    const bool has_table = warp < indices.size();
    const int own_index = has_table ? indices.first + warp : indices.first;
    const IndexRange bins = get_constants().table_bins[own_index];
    Complex* profile = job_.profiles + bins.first - leading_tap_count +
                       job_.leaves.get_offset(get_tile().node, first_pulse + own_index);
    if (has_table && IsAdjoint) clear_table(warp, bins.size());
    if (has_table && !IsAdjoint) build_table(warp, profile, bins.size());
    block::sync_block();
    for (int index = indices.first; index < indices.end; ++index) {
      TESSAR_UNROLL
      for (int cell = 0; cell < warp_cells; ++cell) {
        if (has_pixels_[cell]) project_cell(index, cell);
      }
    }
    block::sync_block();
    if (IsAdjoint && has_table) add_table_to_profile(warp, profile, bins.size());
  }

  /// Writes `count` entries of table `index` from the bins at `profile`, on one warp.
  TESSAR_DEVICE void build_table(int index, const Complex* profile, int count) const {
    Complex* copy = get_table(job_.table_count) + index * (job_.table_bins + range_tap_count);
    // All loads of a round are issued before the first store waits for one.
    constexpr int round_loads = 8;
    const int bin_count = count + range_tap_count - 1;
    for (int first = block::get_lane_index(); first < bin_count;
         first += round_loads * block::warp_size) {
      std::array<Complex, round_loads> bins;
      TESSAR_UNROLL
      for (int load = 0; load < round_loads; ++load) {
        bins[load] = profile[std::min(first + load * block::warp_size, bin_count - 1)];
      }
      TESSAR_UNROLL
      for (int load = 0; load < round_loads; ++load) {
        const int bin = first + load * block::warp_size;
        if (bin < bin_count) copy[bin] = bins[load];
      }
    }
    block::sync_warp();
    Complex* table = get_table(index);
    for (int bin = block::get_lane_index(); bin < count; bin += block::warp_size) {
      const Complex* bins = copy + bin;
      const auto entry = compute_table_entry<Degree>(
          job_.model, {bins[0], bins[1], bins[2], bins[3], bins[4], bins[5]});
      TESSAR_UNROLL
      for (int term = 0; term <= Degree; ++term) table[bin * entry_stride + term] = entry[term];
    }
  }

  TESSAR_DEVICE void clear_table(int index, int count) const {
    block::sync_warp();
    Complex* table = get_table(index);
    for (int cell = block::get_lane_index(); cell < count * entry_stride;
         cell += block::warp_size) {
      table[cell] = {};
    }
  }

  /// The adjoint of `build_table`.
  TESSAR_DEVICE void add_table_to_profile(int index, Complex* profile, int count) const {
    const Complex* table = get_table(index);
    for (int bin = block::get_lane_index(); bin < count + range_tap_count - 1;
         bin += block::warp_size) {
      Complex sum{};
      TESSAR_UNROLL
      for (int tap = 0; tap < range_tap_count; ++tap) {
        if (bin - tap < 0 || bin - tap >= count) continue;
        TESSAR_UNROLL
        for (int term = 0; term <= Degree; ++term) {
          sum = add_weighted(sum, table[(bin - tap) * entry_stride + term],
                             job_.model.table_taps[term][tap]);
        }
      }
      add_complex_atomically(profile + bin, sum);
    }
  }

  /// Returns the ranges of a cell's pixels from one antenna, relative to the cell's centre.
  [[nodiscard]] TESSAR_DEVICE PerPixel<float> compute_ranges(int antenna, int index,
                                                             int cell) const {
    const TileConstants::Direction direction =
        get_constants().directions[antenna][index][get_cell(cell)];
    PerPixel<float> ranges;
    if (direction.half_inverse_range <= job_.max_series_curvature) {
      TESSAR_UNROLL
      for (int pixel = 0; pixel < cell_pixels; ++pixel) {
        ranges[pixel] = compute_series_range<IsFlat>(offsets_[cell][pixel], direction);
      }
    } else {
      TESSAR_UNROLL
      for (int pixel = 0; pixel < cell_pixels; ++pixel) {
        ranges[pixel] = compute_exact_range<IsFlat>(offsets_[cell][pixel], direction);
      }
    }
    return ranges;
  }

  /// Projects between this thread's pixels of one cell and the table of the pulse at `index`.
  TESSAR_DEVICE void project_cell(int index, int cell) {
    PerPixel<float> paths = compute_ranges(0, index, cell);
    if (job_.model.antenna_count == 2) {
      const PerPixel<float> ranges = compute_ranges(1, index, cell);
      TESSAR_UNROLL
      for (int pixel = 0; pixel < cell_pixels; ++pixel) paths[pixel] += ranges[pixel];
    }
    const TileConstants::Position center = get_constants().positions[index][get_cell(cell)];
    TESSAR_UNROLL
    for (int pixel = 0; pixel < cell_pixels; ++pixel) {
      const float position = multiply_add(paths[pixel], job_.bins_per_meter, center.offset);
      const float rounded = position + rounding_offset;
      const float offset = position - (rounded - rounding_offset);
      auto* entry = reinterpret_cast<Complex*>(reinterpret_cast<std::byte*>(get_tables()) +
                                               (get_entry_offset(rounded) + center.entry_base));
      const Complex carrier =
          compute_fast_carrier(multiply_add(paths[pixel], job_.radians_per_meter, center.radians));

      if constexpr (IsAdjoint) {
        Complex moment = multiply_conjugate(carrier, values_[cell][pixel]);
        TESSAR_UNROLL
        for (int term = 0; term <= Degree; ++term, moment = moment * offset) {
          add_complex_atomically(entry + term, moment);
        }
      } else {
        Complex& value = values_[cell][pixel];
        value = add_product(
            value, evaluate_table_entry<Degree>([&](int term) { return entry[term]; }, offset),
            carrier);
      }
    }
  }

  const TileArguments& job_;
  std::array<PerPixel<PixelOffset>, warp_cells> offsets_{};
  std::array<PerPixel<Complex>, warp_cells> values_{};
  std::array<bool, warp_cells> has_pixels_{};
};

/// Projects each pixel on its own with float64 ranges, for pixels too far apart for a table.
template <bool IsAdjoint>
struct PixelBody {
  TESSAR_DEVICE static void project_pixel(const TileArguments& job, const Tile& tile, int row,
                                          int column) {
    const Point pixel = locate_pixel(job.model, job.surface, tile, row, column);
    const Point node_center = job.nodes[tile.node].center;
    // NOLINTNEXTLINE(misc-const-correctness): back-projection adds to it
    Complex value = IsAdjoint ? job.source(tile.row + row, tile.column + column)
                              : job.target(tile.row + row, tile.column + column);
    for (int pulse = job.leaves.pulses.first; pulse < job.leaves.pulses.end; ++pulse) {
      const Resampling resampling = resample_at_path(
          job.model, compute_path_change(job.model, job.pulses[pulse], node_center, pixel),
          job.leaves.bin_count / 2);
      Complex* profile = job.profiles + job.leaves.get_offset(tile.node, pulse);
      if constexpr (IsAdjoint) {
        apply_resampling_adjoint(resampling, value, [&](int bin, Complex term) {
          add_complex_atomically(profile + bin, term);
        });
      } else {
        value = value + apply_resampling(resampling, [&](int bin) { return profile[bin]; });
      }
    }
    if constexpr (!IsAdjoint) job.target(tile.row + row, tile.column + column) = value;
  }

  TESSAR_DEVICE static void run_thread(const TileArguments& job) {
    const Tile tile = job.tiles[block::get_block_index()];
    for (int index = block::get_thread_index(); index < tile.row_count * tile.column_count;
         index += tile_threads) {
      const int row = index / tile.column_count;
      const int column = index % tile.column_count;
      if (contains_pixel(job.surface, tile, row, column)) project_pixel(job, tile, row, column);
    }
  }
};

}  // namespace tessar::projection
